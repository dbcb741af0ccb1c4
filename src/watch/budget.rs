//! What `watch` gives up to stay within its CPU time and its memory.

use std::fmt;

use crate::model::{Nanos, Timestamp};

/// The CPU time of this long may be spent at once, as trouble often comes with a burst of events.
const BURST: Nanos = Nanos::millis(20_000);
/// A capture is tried with all its detail again after this long.
const RETRY_AFTER: Nanos = Nanos::millis(3_600_000);

/// A share of one CPU. It is above 1 for more than one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuShare(pub f64);

impl fmt::Display for CpuShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}%", self.0 * 100.0)
    }
}

/// CPU time runs up a debt, which passing time pays off.
pub struct CpuBudget {
    share: CpuShare,
    debt: Nanos,
    reviewed_at: Timestamp,
    cpu_time_at_review: Nanos,
    must_rest: bool,
}

impl CpuBudget {
    /// `cpu_time` is what peeka has used up to `now`.
    pub fn new(share: CpuShare, now: Timestamp, cpu_time: Nanos) -> Self {
        Self {
            share,
            debt: Nanos::ZERO,
            reviewed_at: now,
            cpu_time_at_review: cpu_time,
            must_rest: false,
        }
    }

    /// A rest begins when the burst is spent, and lasts until half of it is back.
    pub fn calls_for_rest(&mut self, now: Timestamp, cpu_time: Nanos) -> bool {
        let allowed = (now - self.reviewed_at).scaled(self.share.0);
        self.debt = self.debt + (cpu_time - self.cpu_time_at_review) - allowed;
        (self.reviewed_at, self.cpu_time_at_review) = (now, cpu_time);
        let burst = BURST.scaled(self.share.0);
        self.must_rest = self.debt > if self.must_rest { burst.scaled(0.5) } else { burst };
        self.must_rest
    }
}

/// How much a capture takes in. Each step down needs less memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Stacks,
    /// Causes are found, but not the functions that they are in.
    Events,
    /// There are metrics, but no incidents.
    Totals,
}

impl Detail {
    /// What to start again with, if a capture that has this age must end.
    pub fn next(self, age: Nanos, is_over_memory: bool) -> Option<Self> {
        match self {
            // What grows so slowly is cured by a fresh start.
            Self::Stacks if age >= RETRY_AFTER => is_over_memory.then_some(Self::Stacks),
            _ if age >= RETRY_AFTER => Some(Self::Stacks),
            Self::Stacks if is_over_memory => Some(Self::Events),
            Self::Events if is_over_memory => Some(Self::Totals),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The CPU time used and the seconds of rest, in 1,000 s of work that wants this share of a CPU.
    fn simulate(wanted: f64) -> (f64, usize) {
        let mut budget = CpuBudget::new(CpuShare(0.2), Timestamp(0), Nanos::ZERO);
        let (mut used, mut is_resting, mut rests) = (Nanos::ZERO, false, 0);
        for second in 1..=1_000 {
            used += Nanos::millis(1_000).scaled(if is_resting { 0.0 } else { wanted });
            is_resting = budget.calls_for_rest(Timestamp(0) + Nanos::millis(1_000 * second), used);
            rests += usize::from(is_resting);
        }
        (used.as_secs_f64(), rests)
    }

    #[test]
    fn rests_keep_the_average_at_the_budget() {
        assert_eq!(simulate(0.19).1, 0);
        for wanted in [0.3, 1.0, 2.0] {
            let (used, _) = simulate(wanted);
            assert!((200.0..206.0).contains(&used), "{used} s for {wanted}");
        }
    }

    #[test]
    fn detail_is_shed_step_by_step_and_tried_again_later() {
        let young = Nanos::millis(5_000);
        assert_eq!(Detail::Stacks.next(young, true), Some(Detail::Events));
        assert_eq!(Detail::Events.next(young, true), Some(Detail::Totals));
        assert_eq!(Detail::Totals.next(young, true), None);
        assert_eq!(Detail::Events.next(young, false), None);
        assert_eq!(Detail::Totals.next(RETRY_AFTER, false), Some(Detail::Stacks));
        assert_eq!(Detail::Stacks.next(RETRY_AFTER, false), None);
        assert_eq!(Detail::Stacks.next(RETRY_AFTER, true), Some(Detail::Stacks));
    }
}
