//! Lets each target's runtime look at its process from time to time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::time::{ClockId, clock_gettime};
use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::{Remote, Uncached};
use super::sample::Unwound;
use crate::model::{Contents, Nanos, Pid, Tid, Timestamp};
use crate::runtimes::{Look, Processes, Watcher};

/// All looks together take no more than this share of a CPU.
const CPU_SHARE: f64 = 0.04;

struct Watched {
    watcher: Box<dyn Watcher>,
    due: Timestamp,
}

pub struct Watchers {
    wanted: Contents,
    /// The targets that have a runtime. A child of a target is followed, and may not be one itself.
    targets: FxHashSet<Pid>,
    watched: FxHashMap<Pid, Watched>,
    is_paused: Arc<AtomicBool>,
}

impl Watchers {
    pub fn new(wanted: Contents, is_paused: Arc<AtomicBool>) -> Self {
        Self { wanted, targets: FxHashSet::default(), watched: FxHashMap::default(), is_paused }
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
        let next = self.watched.values().map(|watched| watched.due - now).min();
        next.filter(|_| !self.is_paused.load(Ordering::Relaxed))
    }

    /// The capture has ended at this time.
    pub fn last_look(&mut self, end: Timestamp) -> Vec<Unwound> {
        let mut seen = Vec::new();
        for (pid, watched) in &mut self.watched {
            let memory = &Remote::new(Tid(pid.0));
            let uncached = &Uncached { tid: Tid(pid.0) };
            let mut look = Look { now: end, memory, uncached, sightings: Vec::new() };
            watched.watcher.last_look(&mut look);
            seen.extend(look.sightings.into_iter().map(Unwound::from_sighting));
        }
        seen
    }

    /// Takes the looks that are due by some time.
    pub fn look(&mut self, due_by: Timestamp) -> Vec<Unwound> {
        if self.is_paused.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let mut seen = Vec::new();
        let share_each = CPU_SHARE / self.watched.len() as f64;
        for (pid, watched) in self.watched.iter_mut().filter(|(_, each)| each.due <= due_by) {
            let memory = &Remote::new(Tid(pid.0));
            let uncached = &Uncached { tid: Tid(pid.0) };
            let now = crate::live::now();
            let mut look = Look { now, memory, uncached, sightings: Vec::new() };
            let cpu_time_before = own_cpu_time();
            let wanted_pause = watched.watcher.look(&mut look);
            let affordable_pause = (own_cpu_time() - cpu_time_before).scaled(1.0 / share_each);
            // The first look reads tables, which is no sign of what the later ones will cost.
            let is_first = watched.due == Timestamp(0);
            watched.due =
                now + if is_first { wanted_pause } else { wanted_pause.max(affordable_pause) };
            seen.extend(look.sightings.into_iter().map(Unwound::from_sighting));
        }
        seen
    }
}

/// That of the calling thread.
fn own_cpu_time() -> Nanos {
    let time = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("Linux has this clock");
    std::time::Duration::from(time).into()
}
