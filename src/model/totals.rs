//! What the accounting adds up for a thread.

use std::sync::Arc;

use serde::Serialize;

use super::{Distribution, Longest, Nanos, Thread, TimeSpent};

/// One of a slice's three times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    #[default]
    Delay,
    Wait,
    Run,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Adds up to the thread's time in the window.
    pub time: TimeSpent,
    pub wait: Nanos,
    pub voluntary: u64,
    pub involuntary: u64,
    /// Of the metric that was asked for, without the intervals that an edge cuts.
    pub distribution: Distribution,
    /// A delay that was under way when the window began, from then to its switch-in.
    pub clipped_delay: Option<Longest>,
    /// A delay that is still under way at the end of the window.
    pub open_delay: Option<Longest>,
}

impl Totals {
    pub fn switches(&self) -> u64 {
        self.voluntary + self.involuntary
    }

    /// What was added after `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            time: TimeSpent::from_fn(|activity| self.time[activity] - earlier.time[activity]),
            wait: self.wait - earlier.wait,
            voluntary: self.voluntary.saturating_sub(earlier.voluntary),
            involuntary: self.involuntary.saturating_sub(earlier.involuntary),
            distribution: self.distribution.since(&earlier.distribution),
            clipped_delay: self.clipped_delay.filter(|_| earlier.clipped_delay.is_none()),
            open_delay: self.open_delay,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let longer = |a: Option<Longest>, b| a.into_iter().chain(b).max_by_key(|d| d.length);
        self.time.merge(&other.time);
        self.wait += other.wait;
        self.voluntary += other.voluntary;
        self.involuntary += other.involuntary;
        self.distribution.merge(&other.distribution);
        self.clipped_delay = longer(self.clipped_delay, other.clipped_delay);
        self.open_delay = longer(self.open_delay, other.open_delay);
    }
}

/// Tells apart the threads of one capture, even those that had the same tid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serial(pub u64);

impl Serial {
    /// No thread has it, so a runtime's task that has it is taken for none.
    pub const OF_TASK: Self = Self(u64::MAX);
}

/// What a target thread added since its totals were last delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadTotals {
    pub serial: Serial,
    pub thread: Arc<Thread>,
    pub totals: Totals,
}
