//! What a thread blocks in.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{FileUse, Pid, Tid};

/// An address in a process, or in the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// As text, since many JSON readers round numbers this large.
impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A family of system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Other,
    Futex,
    /// For a set time.
    Sleep,
    /// poll, select, epoll and io_uring.
    Poll,
    Read,
    Write,
    Accept,
    /// fsync and its kin.
    Sync,
    FileLock,
    /// For a child to exit, or to call exec after vfork.
    Child,
    Signal,
    /// Any call or fault, in which the thread waits for one of the kernel's own locks.
    KernelLock,
    Connect,
    /// No call, but a page fault in the program's own code.
    Fault,
    /// Any call or none, in which a freezer holds the thread.
    Frozen,
}

/// Comes just before the switch at which a thread blocks in a system call, and after
/// [`super::EventKind::Listed`] for one that is blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocking {
    pub tid: Tid,
    pub call: Call,
    pub futex: Option<Futex>,
    pub kernel_lock: Option<KernelLock>,
    pub site: Site,
    /// The file that the call is about, or whose inode the kernel lock guards. Only a target's is read.
    pub file: Option<FileUse>,
    /// The kernel lock is the one that guards the thread's own address space.
    pub is_mmap_lock: bool,
}

impl Blocking {
    /// A call of which nothing more is known.
    pub fn new(tid: Tid, call: Call) -> Self {
        let site = Site::default();
        Self { tid, call, futex: None, kernel_lock: None, site, file: None, is_mmap_lock: false }
    }
}

/// A hash of the stack pointer and the instruction at which a target blocks. It tells most of one
/// thread's places apart without a stack. It is 0 where the source does not tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelLock {
    pub address: Address,
    /// It is for readers and writers, rather than a mutex.
    pub has_readers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Futex {
    pub pid: Pid,
    pub address: Address,
    pub operation: FutexOperation,
    /// What the waiter expects the word to hold.
    pub value: u32,
    /// Other processes may wait on it too.
    pub shared: bool,
    /// The wait has a timeout.
    pub timed: bool,
    /// What the memory around the word looks like. It is read only in targets.
    pub layout: Option<Layout>,
    /// The thread that the layout names as the owner. It may not exist.
    pub owner: Option<Tid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FutexOperation {
    Wait,
    /// With a bit set, as everything with an absolute timeout waits.
    WaitBitset,
    /// For a priority-inheriting lock.
    LockPi,
}

/// What the memory around a futex looks like. Any data may look so by chance, so a C library's
/// layout holds only if that library made the call. The first four are glibc's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Mutex,
    RwLock,
    Join,
    Semaphore,
    /// An interpreter's global lock. Its timed waits are for the holder, and the others are steps in
    /// passing it on.
    Gil,
    /// A runtime's own lock. The address is the lock's, and not that of the semaphore on which this
    /// waiter is parked.
    RuntimeLock,
    /// Only its recursive, error-checking and robust types name their owner.
    MuslMutex,
    /// The rest are told by a runtime, and have the address of its object in place of the futex's.
    /// This one is the lock that every object has.
    Monitor,
    /// A lock that one thread holds.
    OwnedLock,
    /// A lock for readers and writers. Only a writer is named as its owner.
    SharedLock,
    /// A number of permits, which threads take and give back.
    Permits,
    Condition,
    /// The end of another thread.
    Completion,
    /// The end of a pause of the whole runtime.
    Pause,
}

impl Layout {
    /// Whether a lock of this layout is named by its class, which other locks may have too.
    pub fn is_of_object(self) -> bool {
        matches!(
            self,
            Self::Monitor
                | Self::OwnedLock
                | Self::SharedLock
                | Self::Permits
                | Self::Condition
                | Self::Completion
        )
    }
}

/// A byte of a file or of shared memory: the same in every process that maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SharedPlace {
    pub device: u32,
    pub inode: u64,
    pub offset: u64,
}

/// What is known of a futex's address. It comes before the first wait there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FutexName {
    pub pid: Pid,
    pub address: Address,
    /// The variable that holds it, as `name` or `name+offset`. Untrusted.
    pub variable: Option<String>,
    pub shared: Option<SharedPlace>,
}
