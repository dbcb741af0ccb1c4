//! Puts perf's records in time order, holding only two rounds of them.
//!
//! perf copies each CPU's buffer in turn, and marks the end of each round. Whatever is no later
//! than the latest record of one round has been copied by the end of the next.

use crate::model::Timestamp;
use crate::trace::import::Raw;

/// For files without rounds: past this many, the older half is taken to be complete.
const MAX_HELD: usize = 1 << 22;

#[derive(Default)]
pub struct Order {
    held: Vec<Raw>,
    /// `held[taken..sorted]` is ready to leave.
    taken: usize,
    sorted: usize,
    pub latest: Timestamp,
    /// The time of the event that came last.
    pub last_pushed: Timestamp,
    latest_of_last_round: Timestamp,
}

impl Order {
    pub fn push(&mut self, raw: Raw) {
        self.latest = self.latest.max(raw.time);
        self.last_pushed = raw.time;
        self.held.push(raw);
        if self.held.len() - self.sorted >= MAX_HELD {
            self.release_older_half();
        }
    }

    pub fn release_older_half(&mut self) {
        self.release(|held| held.len().div_ceil(2));
    }

    pub fn end_round(&mut self) {
        let complete = std::mem::replace(&mut self.latest_of_last_round, self.latest);
        self.release_until(complete);
    }

    /// No event that is still to come is as early as `complete`.
    pub fn release_until(&mut self, complete: Timestamp) {
        if self.held.len() > self.sorted {
            self.release(|held| held.partition_point(|raw| raw.time <= complete));
        }
    }

    pub fn end_file(&mut self) {
        self.release(<[Raw]>::len);
    }

    pub fn ready(&self) -> &[Raw] {
        &self.held[self.taken..self.sorted]
    }

    /// The ready events, and those that are still to be sorted.
    pub fn unconsumed(&self) -> &[Raw] {
        &self.held[self.taken..]
    }

    pub fn consume(&mut self, count: usize) {
        self.taken += count;
    }

    fn release(&mut self, count: impl FnOnce(&[Raw]) -> usize) {
        self.held.drain(..std::mem::take(&mut self.taken));
        self.held.sort_by_key(|raw| raw.time);
        self.sorted = count(&self.held);
    }
}
