//! Turns what was counted while the probes were in into counts for the whole window.

use rustc_hash::FxHashMap;

use super::probes::Released;
use crate::model::{Address, Nanos, Timestamp, Window};

pub struct Count {
    /// This is what the kernel last told of the lock.
    pub released: Released,
    pub estimate: f64,
    in_last_burst: u64,
}

/// Each burst stands for the gap before it too, and the last one also for the gap after it.
pub struct Bursts {
    pub counts: FxHashMap<Address, Count>,
    pub has_gaps: bool,
    accounted_until: Timestamp,
    last_length: Nanos,
}

impl Bursts {
    pub fn new(start: Timestamp) -> Self {
        Self {
            counts: FxHashMap::default(),
            has_gaps: false,
            accounted_until: start,
            last_length: Nanos::ZERO,
        }
    }

    pub fn add(&mut self, burst: Window, all_released: impl Iterator<Item = Released>) {
        let factor = (burst.end - self.accounted_until).share_of(burst.length()).max(1.0);
        for released in all_released {
            let none = Released { count: 0, ..released };
            let new = Count { released: none, estimate: 0.0, in_last_burst: 0 };
            let count = self.counts.entry(released.address).or_insert(new);
            count.in_last_burst = released.count.saturating_sub(count.released.count);
            count.estimate += count.in_last_burst as f64 * factor;
            count.released = released;
        }
        self.has_gaps |= burst.start > self.accounted_until;
        self.accounted_until = burst.end;
        self.last_length = burst.length();
    }

    pub fn extend_to(&mut self, end: Timestamp) {
        if end <= self.accounted_until {
            return;
        }
        let factor = (end - self.accounted_until).share_of(self.last_length);
        for count in self.counts.values_mut() {
            count.estimate += count.in_last_burst as f64 * factor;
        }
        self.has_gaps = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CountedKind, HeldSign};

    /// Each burst has its start and its end in milliseconds, and the count so far.
    fn in_one_second(bursts: &[(u64, u64, u64)]) -> (f64, bool) {
        let at = |millis| Timestamp(0) + Nanos::millis(millis);
        let address = Address(64);
        let mut all = Bursts::new(at(0));
        for &(start, end, count) in bursts {
            let (kind, sign) = (CountedKind::Mutex, HeldSign::MutexWord);
            let (futex, caller) = (address, address);
            let released = Released { address, futex, kind, sign, count, earlier_count: 0, caller };
            all.add(Window::new(at(start), at(end)), [released].into_iter());
        }
        all.extend_to(at(1_000));
        (all.counts[&address].estimate.round(), all.has_gaps)
    }

    #[test]
    fn only_gaps_are_estimated() {
        assert_eq!(in_one_second(&[(0, 1_000, 2)]), (2.0, false));
        let quiet_then_busy = [(0, 600, 10), (700, 800, 2_010)];
        assert_eq!(in_one_second(&quiet_then_busy), (8_010.0, true));
        assert_eq!(in_one_second(&[(0, 10, 5_000)]), (500_000.0, true));
    }
}
