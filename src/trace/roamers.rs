//! Tells the threads that move between CPUs from those that stay on one.
//!
//! A CPU that is missing from a file can take a queued thread, run it and give it back, all without
//! an event. So there, only a thread that stays on its CPU has delays that can be trusted.

use rustc_hash::{FxHashMap, FxHashSet};

use super::import::{Raw, RawKind};
use crate::model::{Cpu, Event, EventKind, Tid};

#[derive(Clone, Debug, Default)]
pub struct Roamers {
    /// Where each thread first ran.
    homes: FxHashMap<Tid, Cpu>,
    roamers: FxHashSet<Tid>,
}

impl Roamers {
    /// For a file that can be looked through beforehand.
    pub fn among(events: impl Iterator<Item = Raw>) -> Self {
        let mut roamers = Self::default();
        for raw in events {
            let tid = raw.subject.tid;
            match raw.kind {
                RawKind::Switch(_) => roamers.see_running([raw.current.tid, tid], raw.cpu),
                RawKind::Wake(_, target, _) => roamers.see(tid, &[target]),
                RawKind::Migration(from, to) => roamers.see(tid, &[from, to]),
                _ => {}
            }
        }
        roamers
    }

    pub fn learn(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Switch(switch) => self.see_running([switch.prev, switch.next], event.cpu),
            EventKind::Wake(wake) => self.see(wake.tid, &[wake.target_cpu]),
            EventKind::Migration(moved) => self.see(moved.tid, &[moved.from, moved.to]),
            _ => {}
        }
    }

    pub fn contains(&self, tid: Tid) -> bool {
        self.roamers.contains(&tid)
    }

    fn see_running(&mut self, tids: [Tid; 2], cpu: Cpu) {
        for tid in tids {
            self.homes.entry(tid).or_insert(cpu);
            self.see(tid, &[cpu]);
        }
    }

    fn see(&mut self, tid: Tid, cpus: &[Cpu]) {
        if self.homes.get(&tid).is_some_and(|home| cpus.iter().any(|cpu| cpu != home)) {
            self.roamers.insert(tid);
        }
    }
}
