//! Joins the timeline's cycles with the summaries of their locks.

use std::sync::Arc;

use super::locks::ContendedLock;
use crate::model::Timestamp;
use crate::why::report::Deadlock;
use crate::why::timeline::{Cycle, Timeline};

/// The deadlocks among the threads that are studied.
pub fn deadlocks(timeline: &Timeline, locks: &[ContendedLock], end: Timestamp) -> Vec<Deadlock> {
    timeline.cycles(end).iter().filter_map(|cycle| deadlock(timeline, cycle, locks)).collect()
}

fn deadlock(timeline: &Timeline, cycle: &Cycle, locks: &[ContendedLock]) -> Option<Deadlock> {
    let mut deadlock = Deadlock { threads: Vec::new(), locks: Vec::new() };
    for (thread, wanted) in cycle {
        let id = timeline.locks.first_word_of(*wanted);
        let lock = &locks.iter().find(|lock| lock.id == id && !lock.summary.is_idle)?.summary;
        let waiter = lock.waiters.iter().find(|waiter| waiter.serial == thread.serial)?;
        deadlock.threads.push(waiter.clone());
        deadlock.locks.push(Arc::clone(lock));
    }
    Some(deadlock)
}
