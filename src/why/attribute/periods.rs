//! Busy periods, and what makes the slow ones slow.
//!
//! A busy period runs from a thread's wakeup at home to its next block there. Periods are sorted into
//! bins by their length, and each bin adds up their parts. That is enough to say afterwards how the
//! slowest periods differ from typical ones, without keeping any.

use std::collections::BTreeMap;

use super::parts::{Part, PartTimes};
use crate::model::{Bucket, Distribution, Longest, Nanos, Serial, Timestamp, Window};
use crate::why::timeline::SiteId;

/// Each power of two has four bins.
const BUCKETS_PER_BIN: u16 = 4;
/// The tail is this share of the periods.
const TAIL_SHARE: f64 = 0.01;
/// Typical periods lie between these two shares of all, by length.
const TYPICAL_FROM: f64 = 0.4;
const TYPICAL_TO: f64 = 0.6;

/// What begins or ends a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    /// A wait at a site that seemed to be a home then.
    Home(SiteId),
    /// A call of an event loop's poll.
    Poll,
    /// The start or the end of the thread.
    Life,
    /// The start or the end of the window, which cuts the period.
    Window,
}

/// Leads to the group whose period it is, which is known only at the end of the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PeriodOwner {
    /// The threads that block at this site.
    Site(SiteId),
    /// A thread that has never blocked.
    Thread(Serial),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeriodKey {
    pub owner: PeriodOwner,
    pub start: Edge,
    pub end: Edge,
}

#[derive(Clone, Debug, Default)]
struct Bin {
    count: u64,
    total: Nanos,
    parts: PartTimes,
}

impl Bin {
    fn mean(&self) -> Nanos {
        Nanos(self.total.0 / self.count.max(1))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Periods {
    pub lengths: Distribution,
    bins: BTreeMap<u16, Bin>,
}

impl Periods {
    /// Adds `count` equal periods that fill a window.
    pub fn add(&mut self, window: Window, count: u64, parts: &PartTimes) {
        let length = Nanos(window.length().0 / count);
        let bucket = Bucket::of(length);
        self.lengths.count += count;
        self.lengths.total += window.length();
        self.lengths.add_to_bucket(bucket, count);
        self.lengths.offer_longest(Longest { length, end: window.end });
        let bin = self.bins.entry(bucket.0 / BUCKETS_PER_BIN).or_default();
        bin.count += count;
        bin.total += window.length();
        parts.iter().for_each(|(part, time)| bin.parts.add(part, time));
    }

    pub fn merge(&mut self, other: &Self) {
        self.lengths.merge(&other.lengths);
        for (&index, added) in &other.bins {
            let bin = self.bins.entry(index).or_default();
            bin.count += added.count;
            bin.total += added.total;
            bin.parts.add_scaled(&added.parts, 1.0);
        }
    }

    /// The parts of the periods that last at least this long, added up.
    pub fn parts_of_those_over(&self, length: Nanos) -> PartTimes {
        let mut parts = PartTimes::default();
        for bin in self.bins.values().filter(|bin| bin.mean() >= length) {
            parts.add_scaled(&bin.parts, 1.0);
        }
        parts
    }

    /// The mean parts of the periods in the middle fifth.
    pub fn typical(&self) -> PartTimes {
        let count = self.lengths.count as f64;
        mean_of(&self.ranked(count * TYPICAL_FROM, count * TYPICAL_TO))
    }

    /// The mean parts of the slowest 1%. Where slow periods are a little rarer than that, ordinary
    /// ones would water them down. So those under half of the mean length are left out.
    pub fn tail(&self) -> PartTimes {
        let count = self.lengths.count as f64;
        let mut slowest = self.ranked(count - (count * TAIL_SHARE).floor().max(1.0), count);
        let mean: Nanos = mean_of(&slowest).iter().map(|(_, time)| time).sum();
        slowest.retain(|(bin, _)| bin.mean().share_of(mean) >= 0.5);
        mean_of(&slowest)
    }

    /// The bins that hold the periods between two ranks, each with how many of those it holds.
    fn ranked(&self, from: f64, to: f64) -> Vec<(&Bin, f64)> {
        let mut below = 0.0;
        let mut found = Vec::new();
        for bin in self.bins.values() {
            let above = below + bin.count as f64;
            let taken = above.min(to) - below.max(from);
            if taken > 0.0 {
                found.push((bin, taken));
            }
            below = above;
        }
        found
    }
}

fn mean_of(bins: &[(&Bin, f64)]) -> PartTimes {
    let count: f64 = bins.iter().map(|&(_, taken)| taken).sum();
    let mut mean = PartTimes::default();
    for &(bin, taken) in bins {
        mean.add_scaled(&bin.parts, taken / count / bin.count as f64);
    }
    mean
}

/// The period that a thread is in.
#[derive(Clone, Debug)]
pub(super) struct OpenPeriod {
    pub start: Edge,
    /// Its end is the time up to which the parts have been added.
    pub window: Window,
    pub parts: PartTimes,
    /// What was taken from the run that is under way, by thief.
    pub stolen: PartTimes,
}

impl OpenPeriod {
    /// The thread has run from the last part up to `time`.
    pub fn run_until(&mut self, time: Timestamp) {
        self.parts.add(Part::Running, time - self.window.end);
        self.window.end = self.window.end.max(time);
        for (thief, time) in self.stolen.iter() {
            let taken = self.parts.remove(Part::Running, time);
            self.parts.add(thief, taken);
        }
        self.stolen.clear();
    }

    pub fn add(&mut self, part: Part, time: Nanos) {
        self.parts.add(part, time);
        self.window.end = self.window.end + time;
    }

    /// Begins the next period, and keeps the memory.
    pub fn restart(&mut self, start: Edge, time: Timestamp) {
        self.start = start;
        self.window = Window::new(time, time);
        self.parts.clear();
    }
}
