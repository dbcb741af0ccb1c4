//! The kernel's perf events: opening them, and counting with them.

pub mod counters;
pub mod pmu;
