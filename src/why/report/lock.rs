//! Locks and deadlocks as a report shows them.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::thread::{ActivitySummary, ThreadShare};
use crate::known_frames::LockKind;
use crate::model::{Address, Nanos, Pid, Thread, Tid};

/// A lock or a signal, with those who waited for it and those who held it.
#[derive(Debug, Serialize)]
pub struct LockSummary {
    pub name: String,
    pub address: Option<Address>,
    pub pid: Option<Pid>,
    pub kind: LockKind,
    /// It is a signal that idle threads await, rather than a lock.
    #[serde(rename = "idle")]
    pub is_idle: bool,
    /// Some of its waiters had work to do, even if it is a signal.
    #[serde(skip)]
    pub is_awaited_within_work: bool,
    pub waits: u64,
    #[serde(rename = "wait_ns")]
    pub waiting: Nanos,
    #[serde(rename = "p50_ns")]
    pub p50: Option<Nanos>,
    #[serde(rename = "p99_ns")]
    pub p99: Option<Nanos>,
    #[serde(rename = "max_ns")]
    pub worst: Option<Nanos>,
    /// The count and the time are scaled up from samples.
    #[serde(rename = "estimated")]
    pub is_estimated: bool,
    /// The thread that waited longest comes first.
    pub waiters: Vec<ThreadShare>,
    /// The thread that was waited for longest comes first.
    pub holders: Vec<ThreadShare>,
    /// A fork copied the lock while this thread held it, so nobody is there to release it.
    pub inherited_from: Option<Arc<Thread>>,
    /// The owner that the lock names, if its process has no such thread.
    #[serde(skip)]
    pub absent_owner: Option<Tid>,
    /// The holders that stand out as the cause of the waiting.
    #[serde(skip)]
    pub culprits: Vec<ThreadShare>,
    /// Some holders look like culprits, but so few waits were examined that it may be chance.
    #[serde(skip)]
    pub is_undecided: bool,
    /// What the holders did, whoever they were.
    #[serde(skip)]
    pub holders_did: Vec<ActivitySummary>,
    /// For a program's own lock, the function that acquires it. What that calls is the lock's inside.
    #[serde(skip)]
    pub acquired_in: Option<Arc<str>>,
}

/// `threads[i]` waits for `locks[i]`, which the next thread holds.
#[derive(Clone, Debug, Serialize)]
pub struct Deadlock {
    pub threads: Vec<ThreadShare>,
    #[serde(serialize_with = "lock_names")]
    pub locks: Vec<Arc<LockSummary>>,
}

impl Deadlock {
    pub fn involves(&self, lock: &Arc<LockSummary>) -> bool {
        self.locks.iter().any(|own| Arc::ptr_eq(own, lock))
    }
}

fn lock_names<S: Serializer>(locks: &[Arc<LockSummary>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(locks.iter().map(|lock| &lock.name))
}
