//! Facts that no scheduler event tells, and that a live feed looks up in /proc and in cgroups.

use std::fmt;

use serde::Serialize;

use super::{Inode, Nanos, Pid};

/// Its strings are untrusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    FileHolder(FileHolder),
    AcceptQueue(AcceptQueue),
    MemoryLimit(MemoryLimit),
    Title(Title),
    Tracer(Tracer),
}

/// A process that has the lock on a file, or the other end of a pipe or socket. It is looked up
/// for the long waits that are under way at the end of a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileHolder {
    /// This is the file as the waiter has it.
    pub inode: Inode,
    pub pid: Pid,
}

/// Connections are waiting to be accepted from a socket that this process of the target has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AcceptQueue {
    pub pid: Pid,
    pub address: String,
    pub length: u32,
    /// The time since the queues were last looked at, which this sighting stands for.
    pub interval: Nanos,
}

/// The memory cgroup of a process of the target has run into its limit since it was last looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    pub pid: Pid,
    /// The cgroup that sets the limit.
    pub cgroup: String,
    /// The file that sets it, such as `memory.max`.
    pub setting: String,
    pub limit: Bytes,
    pub hits: u64,
    /// The pages that had to be read back in after they were evicted, if the kernel counts them.
    pub refaults: Option<u64>,
}

/// What a process of the target has written over its command line, as PostgreSQL and nginx do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Title {
    pub pid: Pid,
    pub text: String,
}

/// The debugger that holds a process of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tracer {
    pub pid: Pid,
    pub tracer: Pid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Bytes(pub u64);

/// `512 KiB`, `24 MiB`, `1.5 GiB`
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit_bits, unit) = match self.0 {
            ..0x10_0000 => (10, "KiB"),
            0x10_0000..0x4000_0000 => (20, "MiB"),
            _ => (30, "GiB"),
        };
        let tenths = (self.0 as f64 * 10.0 / f64::from(1 << unit_bits)).round();
        write!(f, "{} {unit}", tenths / 10.0)
    }
}
