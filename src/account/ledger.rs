//! Adds a thread's intervals to its totals.

use std::ops::RangeInclusive;

use super::Interval;
use crate::model::{Longest, Nanos, Timestamp, Totals, Window};

/// Which part of an interval counts.
#[derive(Clone, Debug)]
pub struct Ledger {
    /// Earlier time is outside the report, or has been delivered.
    pub from: Timestamp,
    pub waits: RangeInclusive<Nanos>,
}

impl Ledger {
    /// Adds an interval that has ended.
    pub fn add(&self, totals: &mut Totals, interval: &Interval) {
        self.add_times(totals, interval);
        if !interval.has_delay && interval.second.is_queued() && interval.split < interval.end {
            totals.clipped_delay = Some(Self::queued(interval));
        }
    }

    /// Adds an interval that the end of the window cuts.
    pub fn add_open(&self, totals: &mut Totals, interval: &Interval) {
        self.add_times(totals, interval);
        if interval.second.is_queued() && interval.split < interval.end {
            totals.open_delay = Some(Self::queued(interval));
        }
    }

    fn add_times(&self, totals: &mut Totals, interval: &Interval) {
        let counted = |part: Window| part.end - part.start.max(self.from);
        if interval.is_wait {
            if !self.waits.contains(&interval.window().length()) {
                return;
            }
            totals.wait += counted(interval.window());
        }
        for (activity, part) in interval.parts() {
            totals.time[activity] += counted(part);
        }
    }

    fn queued(interval: &Interval) -> Longest {
        Longest { length: interval.end - interval.split, end: interval.end }
    }
}
