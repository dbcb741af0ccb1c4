//! The times at which a language runtime stops its threads.

use super::{Nanos, Pid, Timestamp};

/// A pause of all of a process's threads, which is told once it is over. One that the end of the
/// capture cuts is told then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    pub pid: Pid,
    /// It may be some milliseconds later than the truth. The length is exact.
    pub end: Timestamp,
    pub length: Nanos,
    /// The first part of it, in which the runtime waited for the last thread to stop.
    pub time_to_stop: Nanos,
    /// The collector, or else what the threads were stopped for. Untrusted.
    pub cause: String,
    pub is_collection: bool,
}
