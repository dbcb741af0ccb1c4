//! Tests through the real binary, one module per topic. docs/development.md explains them.

mod support;

mod architecture;
mod bad_input;
mod containers;
mod counts;
mod diff;
mod doctor;
mod files;
mod go;
mod guest;
mod hooks;
mod hostile;
mod identity;
mod java;
mod lifecycle;
mod limits;
mod live_reports;
mod load;
mod node;
mod owners;
mod perf_live;
mod pods;
mod privileges;
mod profiles;
mod python;
mod serve;
mod stacks;
mod stress;
mod targets;
mod terminal;
mod watch;
mod why;
mod workloads;
