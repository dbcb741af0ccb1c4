//! Tests through the real binary, one module per topic. docs/development.md explains them.

mod support;

mod bad_input;
mod containers;
mod counts;
mod files;
mod lifecycle;
mod limits;
mod perf_live;
mod python;
mod serve;
mod stacks;
mod targets;
mod terminal;
mod why;
mod workloads;
