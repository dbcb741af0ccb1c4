//! Limits the lookups that all threads together may have.

use crate::model::{Nanos, Timestamp};

/// The debt for one lookup, which allows 4,000 a second.
const COST: Nanos = Nanos::micros(250);
const BURST: Nanos = Nanos::millis(2_000);

/// Unlike with a [`super::LookupBudget`], no wait stands for those that are passed over. One thread
/// of a crowd has too few lookups for an estimate, and a share that is too small misleads nobody.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    paid_off_at: Timestamp,
}

impl Allowance {
    pub fn take_one(&mut self, now: Timestamp) -> bool {
        let has_one = self.paid_off_at <= now + BURST;
        if has_one {
            self.paid_off_at = self.paid_off_at.max(now) + COST;
        }
        has_one
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_a_steady_rate() {
        let mut allowance = Allowance::default();
        let mut granted_in = |second: u64| {
            let times = (0..100_000).map(|step| Timestamp(1_000_000_000 * second + 10_000 * step));
            times.filter(|&time| allowance.take_one(time)).count()
        };
        assert_eq!([0, 1].map(&mut granted_in), [12_000, 4_000]);
    }
}
