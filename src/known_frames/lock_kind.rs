//! The kinds of thing that threads wait on, and what holds of each.

use serde::Serialize;

use super::libc::FutexCaller;
use crate::model::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LockKind {
    Mutex,
    #[serde(rename = "rwlock")]
    RwLock,
    /// The lock inside a `FILE`.
    Stdio,
    /// flock, or fcntl's record locks.
    File,
    KernelMutex,
    KernelRwsem,
    /// A program's own lock, which is known by the function that acquires it.
    Custom,
    /// An interpreter's global lock.
    Gil,
    /// `threading.Lock` or `RLock`.
    PythonLock,
    /// The lock of a `synchronized` block or method.
    Monitor,
    /// `ReentrantLock` and its like.
    JavaLock,
    /// A runtime's semaphore, which counts the free places in a pool.
    #[serde(rename = "semaphore")]
    Permits,
    /// Where a runtime keeps its threads while it has stopped them all.
    Pause,
    Semaphore,
    Condvar,
    Join,
    Barrier,
    /// A word on which one thread is parked until another has something for it.
    Park,
    /// A futex of which nothing more is known.
    Futex,
}

impl LockKind {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::RwLock => "rwlock",
            Self::Stdio => "stdio lock",
            Self::File => "file lock",
            Self::KernelMutex => "kernel mutex",
            Self::KernelRwsem => "kernel rwsem",
            Self::Custom => "the program's own lock",
            Self::Gil => "gil",
            Self::PythonLock => "Python lock",
            Self::Monitor => "monitor",
            Self::JavaLock => "Java lock",
            Self::Pause => "pause",
            Self::Semaphore | Self::Permits => "semaphore",
            Self::Condvar => "condvar",
            Self::Join => "join",
            Self::Barrier => "barrier",
            Self::Park => "park",
            Self::Futex => "futex",
        }
    }

    /// What a futex's memory tells, if the code that made the call may lay it out so.
    pub fn of_layout(layout: Layout, caller: FutexCaller) -> Option<Self> {
        let (kind, library) = match layout {
            Layout::Gil => return Some(Self::Gil),
            Layout::RuntimeLock => return Some(Self::PythonLock),
            Layout::Monitor => return Some(Self::Monitor),
            Layout::OwnedLock => return Some(Self::JavaLock),
            Layout::SharedLock => return Some(Self::RwLock),
            Layout::Permits => return Some(Self::Permits),
            Layout::Condition => return Some(Self::Condvar),
            Layout::Completion => return Some(Self::Join),
            Layout::Pause => return Some(Self::Pause),
            Layout::Mutex => (Self::Mutex, FutexCaller::Glibc),
            Layout::RwLock => (Self::RwLock, FutexCaller::Glibc),
            Layout::Join => (Self::Join, FutexCaller::Glibc),
            Layout::Semaphore => (Self::Semaphore, FutexCaller::Glibc),
            Layout::MuslMutex => (Self::Mutex, FutexCaller::Musl),
        };
        (caller == library || caller == FutexCaller::Unknown).then_some(kind)
    }

    /// Decides between what a waiter's stack tells and what the futex does. Mostly the stack wins.
    pub fn settle(by_stack: Option<Self>, by_futex: Option<Self>) -> Option<Self> {
        match (by_stack, by_futex) {
            // A condvar takes its mutex again before it returns.
            (Some(Self::Condvar | Self::Park), Some(Self::Mutex)) => by_futex,
            // These are built from the C library's primitives, which the stack shows.
            (_, Some(Self::Gil)) | (Some(Self::Semaphore), Some(Self::PythonLock)) => by_futex,
            // A runtime has told what its parked thread waits for. Python's parks are on semaphores.
            (Some(Self::Park), Some(told))
                if told != Self::Semaphore && told != Self::PythonLock =>
            {
                by_futex
            }
            (_, Some(Self::Monitor | Self::JavaLock | Self::Permits | Self::Pause)) => by_futex,
            _ => by_stack.or(by_futex),
        }
    }

    /// Whether it only ever signals, and so is never held.
    pub fn is_signal(self) -> bool {
        matches!(
            self,
            Self::Condvar | Self::Join | Self::Barrier | Self::Park | Self::Permits | Self::Pause
        )
    }

    pub fn is_in_kernel(self) -> bool {
        matches!(self, Self::KernelMutex | Self::KernelRwsem)
    }

    /// Whether every thread needs it to run at all. Its waiters then time out every few
    /// milliseconds to ask for a turn, and it may change hands without a wake.
    pub fn is_taken_in_turns(self) -> bool {
        self == Self::Gil
    }

    /// Whether its memory may say who holds it, so that no stack can tell more.
    pub fn may_name_owner(self) -> bool {
        matches!(self, Self::Mutex | Self::RwLock | Self::Gil | Self::Monitor | Self::JavaLock)
    }

    /// Where its one futex lies. musl's mutex begins with its type.
    pub fn futex_offset(self, caller: FutexCaller) -> u64 {
        if self == Self::Mutex && caller == FutexCaller::Musl { 4 } else { 0 }
    }

    /// For a kind whose futexes vary, how far from its start they may lie.
    pub fn bytes_with_futexes(self) -> u64 {
        match self {
            Self::RwLock => 16,
            Self::Condvar => 48,
            Self::Barrier => 8,
            _ => 0,
        }
    }
}
