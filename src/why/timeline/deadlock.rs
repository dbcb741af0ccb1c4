//! Finds threads that wait in a circle, each for a lock that the next one owns.

use super::lock::Lock;
use super::queries::open_wait;
use super::state::{Cycle, Timeline};
use crate::model::{Nanos, Tid, Timestamp};

/// Owners are read at different instants, so only a circle that has lasted this long is real.
pub const MIN_DEADLOCK_AGE: Nanos = Nanos::millis(50);
const MAX_CYCLE_LENGTH: usize = 64;

impl Timeline {
    /// The cycles that hold now, and those that held until something broke in.
    pub fn cycles(&self, now: Timestamp) -> Vec<Cycle> {
        let mut cycles = self.broken_cycles.clone();
        // The stacks that came after a cycle broke may have shown its owners to be other data.
        let names_owner = |id| self.locks.get(id).is_some_and(Lock::has_owner_field);
        cycles.retain(|cycle| cycle.iter().all(|&(_, id)| names_owner(id)));
        let threads = self.threads.threads();
        cycles.extend(threads.filter_map(|tracked| self.cycle_through(tracked.thread.tid, now)));
        cycles.sort();
        cycles.dedup();
        cycles
    }

    /// Keeps the cycle that this thread is in, if any, as it is about to be woken out of it.
    pub(super) fn remember_cycle_through(&mut self, tid: Tid, now: Timestamp) {
        if let Some(cycle) = self.cycle_through(tid, now)
            && !self.broken_cycles.contains(&cycle)
        {
            self.broken_cycles.push(cycle);
        }
    }

    fn cycle_through(&self, first: Tid, now: Timestamp) -> Option<Cycle> {
        let mut cycle = Cycle::new();
        let mut tid = first;
        while cycle.len() < MAX_CYCLE_LENGTH {
            let wait = open_wait(self.threads.get(tid)?, now)?;
            let is_stuck =
                wait.ready == now && wait.blocked >= MIN_DEADLOCK_AGE && !wait.has_timeout;
            let lock = self.locks.get(wait.state.blocked_on.lock).filter(|_| is_stuck)?;
            cycle.push((self.key_of(tid), lock.id));
            tid = self.owner_of(lock)?.tid;
            if tid == first {
                let lowest = (0..cycle.len()).min_by_key(|&index| &cycle[index])?;
                cycle.rotate_left(lowest);
                return Some(cycle);
            }
        }
        None
    }
}
