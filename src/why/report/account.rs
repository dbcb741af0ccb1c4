//! Where each group of threads spent its working time.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::stack_names::function_names;
use crate::known_frames::place_of;
use crate::model::{Nanos, Pid, Stack, TaskKind, Tid};

/// Threads that do the same job.
#[derive(Clone, Debug, Serialize)]
pub struct GroupAccount {
    /// Such as `worker-*`. It is printable.
    pub name: String,
    /// The function that tells the group from others of its name, if there are any. It is printable.
    pub function: Option<String>,
    pub threads: usize,
    pub tids: Vec<Tid>,
    /// Set if it consists of a runtime's tasks. Then `threads` is their average number, and all its
    /// figures come from samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<SampledTasks>,
    #[serde(rename = "idle_ns")]
    pub idle: Nanos,
    #[serde(rename = "working_ns")]
    pub working: Nanos,
    /// Blocked time of which it is not known whether it is idle or working.
    #[serde(rename = "undecided_ns")]
    pub undecided: Nanos,
    /// The share of the window in which none of the threads was idle, from 0 to 1.
    pub saturated: f64,
    pub periods: PeriodSummary,
    /// They add up to the working time. The largest comes first.
    pub parts: Vec<AccountPart>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SampledTasks {
    pub kind: TaskKind,
    pub pid: Pid,
}

/// The lengths of the times from a wakeup for work until the next wait for work.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct PeriodSummary {
    pub count: u64,
    #[serde(rename = "p50_ns")]
    pub p50: Option<Nanos>,
    #[serde(rename = "p99_ns")]
    pub p99: Option<Nanos>,
    #[serde(rename = "max_ns")]
    pub worst: Option<Nanos>,
}

#[derive(Clone, Debug, Serialize)]
pub struct AccountPart {
    pub reason: PartReason,
    /// The lock, the peer, the file or the kernel function. It is untrusted.
    pub detail: Option<String>,
    #[serde(rename = "time_ns")]
    pub time: Nanos,
    /// What it adds to the slowest periods, over typical ones. It is `None` without periods.
    #[serde(rename = "tail_ns")]
    pub tail: Option<Nanos>,
    #[serde(serialize_with = "function_names")]
    pub stack: Option<Arc<Stack>>,
}

/// What working time goes to. Most are named for the kind of finding that they can become.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&'static str")]
pub enum PartReason {
    Running,
    Stolen,
    Cpu,
    Quota,
    Lock,
    Gc,
    Peer,
    Pool,
    /// Another thread's result or end.
    Thread,
    Sleep,
    Disk,
    Memory,
    Stopped,
    Kernel,
    Other,
}

impl PartReason {
    pub const ALL: [Self; 15] = [
        Self::Running,
        Self::Stolen,
        Self::Cpu,
        Self::Quota,
        Self::Lock,
        Self::Gc,
        Self::Peer,
        Self::Pool,
        Self::Thread,
        Self::Sleep,
        Self::Disk,
        Self::Memory,
        Self::Stopped,
        Self::Kernel,
        Self::Other,
    ];
}

impl From<PartReason> for &'static str {
    fn from(reason: PartReason) -> Self {
        match reason {
            PartReason::Running => "running",
            PartReason::Stolen => "stolen",
            PartReason::Cpu => "cpu",
            PartReason::Quota => "quota",
            PartReason::Lock => "lock",
            PartReason::Gc => "gc",
            PartReason::Peer => "peer",
            PartReason::Pool => "pool",
            PartReason::Thread => "thread",
            PartReason::Sleep => "sleep",
            PartReason::Disk => "disk",
            PartReason::Memory => "memory",
            PartReason::Stopped => "stopped",
            PartReason::Kernel => "kernel",
            PartReason::Other => "other",
        }
    }
}

/// The places at which threads wait for work.
#[derive(Clone, Debug, Default)]
pub struct IdlePlaces(FxHashSet<u64>);

impl IdlePlaces {
    pub fn add(&mut self, stack: &Stack) {
        self.0.insert(place_of(stack));
    }

    pub fn contains(&self, stack: &Stack) -> bool {
        self.0.contains(&place_of(stack))
    }
}
