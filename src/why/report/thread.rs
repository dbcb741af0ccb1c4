//! Threads as a report shows them.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::known_frames::LockKind;
use crate::model::{Activity, Call, Nanos, Priority, Serial, Stack, Thread, TimeSpent};

/// How a thread spent its time in the window.
#[derive(Debug, Serialize)]
pub struct ThreadTime {
    #[serde(flatten)]
    pub thread: Arc<Thread>,
    #[serde(rename = "running_ns")]
    pub running: Nanos,
    #[serde(rename = "runnable_ns")]
    pub runnable: Nanos,
    #[serde(rename = "throttled_ns")]
    pub throttled: Nanos,
    #[serde(rename = "blocked_ns")]
    pub blocked: Nanos,
    #[serde(rename = "unknown_ns")]
    pub unknown: Nanos,
}

impl ThreadTime {
    pub const COLUMNS: [&str; 5] = ["running", "runnable", "throttled", "blocked", "unknown"];

    pub fn new(thread: Arc<Thread>, time: &TimeSpent) -> Self {
        Self {
            thread,
            running: time[Activity::Running],
            runnable: time[Activity::Runnable],
            throttled: time[Activity::Throttled],
            blocked: time.blocked(),
            unknown: time[Activity::Unknown],
        }
    }

    pub fn columns(&self) -> [Nanos; Self::COLUMNS.len()] {
        [self.running, self.runnable, self.throttled, self.blocked, self.unknown]
    }
}

/// A thread's part in some waiting, as one who waited or as one who was waited for.
#[derive(Clone, Debug, Serialize)]
pub struct ThreadShare {
    #[serde(flatten)]
    pub thread: Arc<Thread>,
    /// This tells the thread from others that had its tid.
    #[serde(skip)]
    pub serial: Serial,
    pub priority: Option<Priority>,
    pub allowed_cpus: Option<u16>,
    pub in_target: bool,
    #[serde(rename = "wait_ns")]
    pub time: Nanos,
    /// `time` as a share of all the waiting, from 0 to 1.
    pub share: f64,
    /// What the thread did for most of `time`.
    #[serde(flatten)]
    pub mostly: ActivitySummary,
}

/// One kind of thing that threads did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ActivitySummary {
    #[serde(rename = "state")]
    pub activity: Activity,
    #[serde(skip)]
    pub blocked_in: BlockedIn,
    /// The stack that stands for most of the time, if any does.
    #[serde(serialize_with = "function_names")]
    pub stack: Option<Arc<Stack>>,
    #[serde(skip)]
    pub time: Nanos,
}

/// What a thread is blocked in.
#[derive(Clone, Debug, Default, Serialize)]
pub struct BlockedIn {
    pub call: Option<Call>,
    pub lock: Option<NamedLock>,
}

/// A lock or a signal. JSON has only its name.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct NamedLock {
    #[serde(skip)]
    pub kind: LockKind,
    pub name: String,
}

/// The way from a waiter to the thread that it was in the end waiting for.
#[derive(Clone, Debug, Serialize)]
pub struct Chain {
    /// The last of these leads to `root`.
    #[serde(rename = "chain")]
    pub links: Vec<ChainLink>,
    #[serde(flatten)]
    pub root: ThreadShare,
}

/// What one thread is blocked in, and the thread that it waits for there.
#[derive(Clone, Debug, Serialize)]
pub struct ChainLink {
    #[serde(flatten)]
    pub blocked_in: BlockedIn,
    #[serde(flatten)]
    pub thread: Arc<Thread>,
}

pub(super) fn function_names<S: Serializer>(
    stack: &Option<Arc<Stack>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match stack {
        Some(stack) => serializer.collect_seq(stack.frames.iter().map(|frame| &frame.name)),
        None => serializer.serialize_none(),
    }
}
