//! What only a look at a running process tells of its locks: how often they are taken, and how
//! much of the time they are held.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Address, Pid};

/// An address in one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LockPlace {
    pub pid: Pid,
    pub address: Address,
}

/// How the memory around a lock's futex shows that the lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HeldSign {
    /// The word is not zero.
    MutexWord,
    /// The word counts permits, and none is left.
    NoPermit,
    /// The lowest bit of its byte is set.
    LockedBit,
    /// The flag in an interpreter's global lock is set.
    GlobalLockFlag,
    /// glibc's rwlock has a writer or counts a reader.
    GlibcRwLock,
    /// musl's rwlock counts its holders in the word.
    MuslRwLock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountedKind {
    Mutex,
    RwLock,
    /// A lock object of a language's runtime.
    RuntimeLock,
}

/// The most exact comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    Exact,
    /// It is scaled up from bursts.
    Estimate,
    /// Counting began late, or slowed the process too much to tell its usual rate.
    AtLeast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acquisitions {
    pub count: u64,
    pub precision: Precision,
}

#[derive(Clone, Debug)]
pub struct CountedLock {
    /// This is where its first futex is. A lock in shared memory has a place in each process.
    pub places: Vec<LockPlace>,
    pub kind: CountedKind,
    pub sign: HeldSign,
    /// This is untrusted.
    pub name: String,
    pub acquisitions: Acquisitions,
    /// This is the part of that count which is of locks that were freed before this one was made.
    pub of_earlier_locks: u64,
}

#[derive(Debug, Default)]
pub struct LockReadings {
    /// For each sign that made sense at a place, the share of the time for which it showed.
    pub held_shares: FxHashMap<(LockPlace, HeldSign), f64>,
    /// This is empty unless acquisitions were counted.
    pub counted: Vec<CountedLock>,
    pub notices: Vec<String>,
}
