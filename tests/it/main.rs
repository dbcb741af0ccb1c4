//! Tests through the real binary, one module per topic. docs/development.md explains them.

mod support;

mod workloads;
