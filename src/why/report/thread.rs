//! Threads as a report shows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::account::PartReason;
use super::stack_names::function_names;
use crate::known_frames::{KernelCause, LockKind};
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
    /// The part of `blocked` in which it waited for work.
    #[serde(rename = "idle_ns")]
    pub idle: Nanos,
    /// The part of `blocked` of which it is not known whether it had work.
    #[serde(skip)]
    pub undecided: Nanos,
    /// Its working time.
    #[serde(skip)]
    pub by_reason: BTreeMap<PartReason, Nanos>,
}

impl ThreadTime {
    pub const COLUMNS: [&str; 6] =
        ["running", "runnable", "throttled", "blocked", "idle", "unknown"];

    pub fn new(thread: Arc<Thread>, time: &TimeSpent) -> Self {
        Self {
            thread,
            running: time[Activity::Running],
            runnable: time[Activity::Runnable],
            throttled: time[Activity::Throttled],
            blocked: time.blocked(),
            unknown: time[Activity::Unknown],
            idle: Nanos::ZERO,
            undecided: Nanos::ZERO,
            by_reason: BTreeMap::new(),
        }
    }

    /// These add up to its time, so idle time does not count as blocked here.
    pub fn columns(&self) -> [Nanos; Self::COLUMNS.len()] {
        [
            self.running,
            self.runnable,
            self.throttled,
            self.blocked - self.idle,
            self.idle,
            self.unknown,
        ]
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
    /// What its process has written over its command line. It is untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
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
    /// The path of the file, or the address of the socket's other end. It is untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<KernelCause>,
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
