//! One wait, from its switch-out to its switch-in.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::stack_names::function_names;
use super::thread::{BlockedIn, Chain, ThreadShare};
use crate::model::{Activity, Cpu, Nanos, Stack, Thread, Timestamp, WakeContext, Window};

#[derive(Debug, Serialize)]
pub struct SingleWait {
    #[serde(flatten)]
    pub thread: Arc<Thread>,
    #[serde(flatten)]
    pub window: Window,
    pub clipped: Clipped,
    #[serde(rename = "lost_ns")]
    pub lost: Nanos,
    #[serde(serialize_with = "function_names")]
    pub stack: Option<Arc<Stack>>,
    /// The thread that took its CPU.
    #[serde(skip)]
    pub successor: Option<Arc<Thread>>,
    #[serde(rename = "state")]
    pub blocked_as: Activity,
    #[serde(flatten)]
    pub blocked_in: BlockedIn,
    pub waited_for: Vec<Chain>,
    /// Where the blocked part ends and the queued part begins.
    #[serde(rename = "ready_ns")]
    pub ready: Timestamp,
    #[serde(skip)]
    pub woken_in: Option<WakeContext>,
    pub waker: Option<Arc<Thread>>,
    #[serde(skip)]
    pub queued_as: Activity,
    /// The CPUs on which it was queued, in order.
    pub cpus: Vec<Cpu>,
    #[serde(rename = "ran")]
    pub ran_instead: Vec<ThreadShare>,
    /// What ran on the CPUs that matter, from a little before the wait to its end.
    #[serde(skip)]
    pub surroundings: Vec<CpuRuns>,
}

/// Which edges of the window cut a wait. JSON says only whether one does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clipped {
    pub start: bool,
    pub end: bool,
}

impl Clipped {
    pub fn at_all(self) -> bool {
        self.start || self.end
    }
}

impl Serialize for Clipped {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bool(self.at_all())
    }
}

#[derive(Debug)]
pub struct CpuRuns {
    pub cpu: Cpu,
    pub runs: Vec<Run>,
}

/// A thread's stay on a CPU.
#[derive(Debug)]
pub struct Run {
    pub window: Window,
    pub thread: Arc<Thread>,
}
