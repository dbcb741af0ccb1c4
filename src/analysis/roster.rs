//! Each thread's totals since the start, over any number of checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::exited::{Exited, Sum};
use crate::model::{Batch, EventKind, Serial, Thread, ThreadTotals, Tid};

#[derive(Debug, Default)]
pub struct Roster {
    threads: BTreeMap<Serial, ThreadTotals>,
    /// Their last totals may be still to come.
    exits: FxHashSet<Tid>,
    exited: Exited<ThreadTotals>,
}

impl Roster {
    /// Takes the batch's totals.
    pub fn add(&mut self, batch: &mut Batch) {
        for event in &batch.events {
            if let EventKind::Exit(tid) = event.kind {
                self.exits.insert(tid);
            }
        }
        for mut latest in batch.threads.drain(..) {
            if let Some(mut earlier) = self.threads.remove(&latest.serial) {
                earlier.totals.open_delay = None;
                latest.totals.merge(&earlier.totals);
            }
            self.threads.insert(latest.serial, latest);
        }
    }

    /// Call it right after a checkpoint, when the totals of exited threads are complete.
    pub fn merge_exited(&mut self) {
        // Of two threads with one tid, the earlier comes first.
        let exited = self.threads.extract_if(.., |_, row| self.exits.remove(&row.thread.tid));
        exited.for_each(|(_, row)| self.exited.push(row));
        self.exits.clear();
    }

    pub fn rows(&self) -> impl Iterator<Item = &ThreadTotals> {
        self.threads.values().chain(self.exited.iter())
    }

    pub fn thread_count(&self) -> u64 {
        let apart = self.rows().filter(|row| row.thread.tid.is_thread());
        apart.count() as u64 + self.exited.merged_threads()
    }
}

impl Sum for ThreadTotals {
    fn thread_mut(&mut self) -> &mut Arc<Thread> {
        &mut self.thread
    }

    fn merge(&mut self, other: Self) {
        self.totals.merge(&other.totals);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::profile::fixtures::Script;
    use crate::model::{Activity, Nanos};

    #[test]
    fn exited_threads_take_bounded_room_whatever_their_names() {
        let mut script = Script::default();
        for tid in 1..=10_000 {
            script.thread(tid, &format!("job-{tid}"));
            script.unsampled(tid, Activity::Sleep, 1);
        }
        (2..=10_000).for_each(|tid| script.exit(tid));
        let mut roster = Roster::default();
        roster.add(&mut script.batch);
        roster.merge_exited();

        assert_eq!((roster.rows().count(), roster.thread_count()), (1 + 4096 + 1024 + 1, 10_000));
        assert_eq!(roster.rows().next().unwrap().thread.comm, "job-1");
        let slept: Nanos = roster.rows().map(|row| row.totals.time.total()).sum();
        assert_eq!(slept, Nanos::millis(10_000));
    }
}
