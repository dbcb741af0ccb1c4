//! Decides when a process's probes must come out, and when they may go back in.

use crate::model::Nanos;

/// Probes may cost a process this share of its time.
const ALLOWED_SHARE: f64 = 0.04;
/// This lets a program that takes many locks as it starts still be counted exactly.
const FIRST_ALLOWANCE: Nanos = Nanos::millis(20);
/// A quiet spell must not save up for a long stall.
const LARGEST_SAVINGS: Nanos = Nanos::millis(25);
/// Putting probes in disturbs every process that maps the file, so bursts must not be frequent.
const SMALLEST_BURST: Nanos = Nanos::millis(10);

pub struct Budget {
    /// This much more time may be lost to probes. It is negative after an overdraft.
    balance_seconds: f64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { balance_seconds: FIRST_ALLOWANCE.as_secs_f64() }
    }
}

impl Budget {
    /// Threads pay for probes side by side, but a process cannot lose more than all of its time.
    pub fn spend(&mut self, elapsed: Nanos, cost: Nanos) {
        let gain = ALLOWED_SHARE * elapsed.as_secs_f64() - cost.min(elapsed).as_secs_f64();
        self.balance_seconds = (self.balance_seconds + gain).min(LARGEST_SAVINGS.as_secs_f64());
    }

    pub fn is_used_up(&self) -> bool {
        self.balance_seconds < 0.0
    }

    pub fn allows_a_burst(&self) -> bool {
        self.balance_seconds >= SMALLEST_BURST.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of 10 s for which probes of 5 µs are in.
    fn probed_share(hits_per_second: u64) -> f64 {
        let mut budget = Budget::default();
        let (mut is_probed, mut probed_steps) = (true, 0);
        for _ in 0..1_000 {
            let hits = if is_probed { hits_per_second / 100 } else { 0 };
            budget.spend(Nanos::millis(10), Nanos::micros(5 * hits));
            probed_steps += u32::from(is_probed);
            is_probed = if is_probed { !budget.is_used_up() } else { budget.allows_a_burst() };
        }
        f64::from(probed_steps) / 1_000.0
    }

    #[test]
    fn a_rare_lock_is_always_probed_and_a_hot_one_in_bursts() {
        assert_eq!(probed_share(7_000), 1.0);
        assert!((0.19..0.22).contains(&probed_share(40_000)));
        assert!((0.03..0.05).contains(&probed_share(100_000_000)));
    }
}
