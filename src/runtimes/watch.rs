//! Looks at a running process from time to time, for what no event of the kernel tells.

use crate::model::{Event, Nanos, Timestamp};
use crate::symbols::{Memory, UserStack};

/// Watches one process that is a target, until it exits or calls exec.
///
/// All watchers run on the thread that unwinds samples, so a look must be brief.
pub trait Watcher: Send {
    /// Returns the time until the next look. A look comes later than that if looks are costly.
    fn look(&mut self, look: &mut Look<'_>) -> Nanos;

    /// Tells what would otherwise be left untold. The time of this look is the end of the capture.
    fn last_look(&mut self, _look: &mut Look<'_>) {}
}

/// One look at a process.
pub struct Look<'a> {
    pub now: Timestamp,
    /// The process's memory. Each page is read once in a look.
    pub memory: &'a dyn Memory,
    /// The same memory, read anew each time, for what must be read twice to be believed.
    pub uncached: &'a dyn Memory,
    /// What the watcher has seen. These events must bear the time `now`.
    pub sightings: Vec<Sighting>,
}

/// An event that a watcher adds to the capture.
pub struct Sighting {
    pub event: Event,
    /// They are named later, and put into the event if that is a sample or a sweep of tasks.
    pub stacks: Vec<UserStack>,
}
