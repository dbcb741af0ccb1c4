//! Captures from the running kernel. Nothing else touches libbpf or perf_event_open.

mod bpf;
mod events;
mod feed;
pub mod health;
mod host;
mod inspect;
mod lock_meter;
mod pacing;
mod perf;
mod stacks;
mod totals;

pub use feed::LiveFeed;
pub use host::heap::trim as give_back_memory;
pub use host::now;
pub use host::privilege::check as check_privilege;
pub use host::targets::{TargetCgroup, check_process, has_exited, process_of, without_exited};
pub use host::untraced_children::UntracedChildren;
pub use host::usage::{own_cpu_time, own_memory};
pub use lock_meter::LockMeter;
pub use perf::counters;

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
