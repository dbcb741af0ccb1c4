//! Lets each target's runtime look at its process from time to time.

use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::Remote;
use super::sample::Unwound;
use crate::model::{Contents, Nanos, Pid, Tid, Timestamp};
use crate::runtimes::{Look, Processes, Watcher};

struct Watched {
    watcher: Box<dyn Watcher>,
    due: Timestamp,
}

pub struct Watchers {
    wanted: Contents,
    /// The targets that have a runtime. A child of a target is followed, and may not be one itself.
    targets: FxHashSet<Pid>,
    watched: FxHashMap<Pid, Watched>,
}

impl Watchers {
    pub fn new(wanted: Contents) -> Self {
        Self { wanted, targets: FxHashSet::default(), watched: FxHashMap::default() }
    }

    /// Begins to watch a process that is known to be a target, if its runtime wants that.
    pub fn add_target(&mut self, pid: Pid, processes: &Processes) {
        let Some(runtime) = processes.runtime_of(pid) else { return };
        if self.targets.insert(pid)
            && let Some(watcher) = runtime.watcher(pid, &self.wanted)
        {
            self.watched.insert(pid, Watched { watcher, due: Timestamp(0) });
        }
    }

    /// The process has lost its runtime, or has another.
    pub fn forget(&mut self, pid: Pid) {
        self.targets.remove(&pid);
        self.watched.remove(&pid);
    }

    pub fn time_until_next_look(&self, now: Timestamp) -> Option<Nanos> {
        self.watched.values().map(|watched| watched.due - now).min()
    }

    /// Takes the looks that are due by some time.
    pub fn look(&mut self, due_by: Timestamp) -> Vec<Unwound> {
        let mut seen = Vec::new();
        for (pid, watched) in self.watched.iter_mut().filter(|(_, each)| each.due <= due_by) {
            let memory = Remote::new(Tid(pid.0));
            let now = crate::live::now();
            let mut look = Look { now, memory: &memory, sightings: Vec::new() };
            watched.due = now + watched.watcher.look(&mut look);
            seen.extend(look.sightings.into_iter().map(Unwound::from_sighting));
        }
        seen
    }
}
