//! Captures from the running kernel. Nothing else touches libbpf or perf_event_open.

mod abi;
mod calls;
mod cells;
mod cgroups;
pub mod counters;
mod courtesy;
mod distributions;
mod feed;
mod futexes;
pub mod health;
mod heap;
mod host;
mod identity;
mod kernel;
mod pmu;
mod pressure;
mod priority;
mod privilege;
mod programs;
mod remote;
mod ring_sizes;
mod rings;
mod shared;
mod stacks;
mod table;
mod targets;
#[cfg(test)]
mod twin;
mod untraced_children;

pub use feed::LiveFeed;
pub use host::now;
pub use privilege::check as check_privilege;
pub use targets::{check_process, has_exited, process_of};
pub use untraced_children::UntracedChildren;

/// How to capture, as against what.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The size of the table of tasks; rounded up to a power of two.
    pub max_tasks: u32,
    /// Shows libbpf's and the verifier's messages.
    pub verbose: bool,
    /// Peeka's own threads get a real-time priority.
    pub realtime: bool,
}

impl Options {
    pub const DEFAULT_MAX_TASKS: u32 = 32_768;
}

impl Default for Options {
    fn default() -> Self {
        Self { max_tasks: Self::DEFAULT_MAX_TASKS, verbose: false, realtime: false }
    }
}
