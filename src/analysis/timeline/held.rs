//! Holds back wakeups and migrations until it is known whether their slice passes the filter.
//!
//! A slice is known only when its run ends, long after the wakeup that began it. A slice that the
//! filter drops never arrives, so its rows are told from those of the next by their times.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Row;
use crate::model::{Cpu, Slice, Tid, Timestamp};

/// A thread's older rows belong to slices that were dropped. One slice has only a few.
const MAX_ROWS_PER_THREAD: usize = 32;

pub struct HeldRow {
    pub time: Timestamp,
    pub cpu: Cpu,
    pub row: Row<'static>,
}

#[derive(Default)]
pub struct HeldRows {
    by_thread: FxHashMap<Tid, VecDeque<HeldRow>>,
}

impl HeldRows {
    pub fn hold(&mut self, tid: Tid, row: HeldRow) {
        let rows = self.by_thread.entry(tid).or_default();
        if rows.len() == MAX_ROWS_PER_THREAD {
            rows.pop_front();
        }
        rows.push_back(row);
    }

    pub fn forget(&mut self, tid: Tid) {
        self.by_thread.remove(&tid);
    }

    /// Takes the rows of the wait in a slice that ended at `end`, and drops the earlier ones.
    pub fn release(&mut self, slice: &Slice, end: Timestamp) -> Vec<HeldRow> {
        let Some(mut rows) = self.by_thread.remove(&slice.tid) else { return Vec::new() };
        let wait_end = end - slice.run.unwrap_or_default();
        rows.retain(|held| held.time <= wait_end);
        let wait_start = match slice.wait {
            Some(wait) => wait_end - wait,
            // The wait began before the capture, or with the thread.
            None => {
                let last_wake = rows.iter().rfind(|held| matches!(held.row, Row::Wake { .. }));
                last_wake.map_or(wait_end - slice.delay.unwrap_or_default(), |wake| wake.time)
            }
        };
        rows.retain(|held| held.time >= wait_start);
        rows.into()
    }
}
