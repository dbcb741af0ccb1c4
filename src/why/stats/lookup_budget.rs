//! Limits how often the causes of one thread's waits are looked up.
//!
//! Each lookup runs up a debt, which passing time pays off. A wait is drawn for a lookup with a
//! chance in proportion to its length, and is certain to be drawn if it lasts a quantum. The
//! quantum grows with the debt. bpf/sampling.h limits stacks in the same way.

use crate::model::{Nanos, Timestamp, Window};

/// The debt for one lookup, which allows about 64 a second.
const COST: Nanos = Nanos(1 << 24);
/// Up to this debt, the quantum stays at its least.
const BURST: Nanos = Nanos::millis(2_000);
/// The quantum is a power of two of nanoseconds, from 131 µs to 18 minutes.
const MIN_QUANTUM_BITS: u64 = 17;
const MAX_QUANTUM_BITS: u64 = 40;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Debug, Default)]
pub struct LookupBudget {
    paid_off_at: Timestamp,
}

impl LookupBudget {
    /// If the wait in this window is drawn, returns how many waits of its length it stands for.
    pub fn draw(&mut self, window: Window) -> Option<f64> {
        // The quantum doubles with each two lookups beyond the burst.
        let excess = self.paid_off_at - (window.end + BURST);
        let bits = (MIN_QUANTUM_BITS + excess.0 / (2 * COST.0)).min(MAX_QUANTUM_BITS);
        let lot = Nanos(scatter(window.start.0) >> (64 - bits));
        if lot >= window.length() {
            return None;
        }
        self.paid_off_at = self.paid_off_at.max(window.end) + COST;
        Some(Nanos(1 << bits).share_of(window.length()).max(1.0))
    }
}

/// A number whose high bits show no pattern from one value to the next.
pub(super) fn scatter(value: u64) -> u64 {
    let mixed = value.wrapping_mul(GOLDEN_RATIO);
    (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_of_many_short_waits_stand_for_them_all() {
        let (mut budget, length) = (LookupBudget::default(), Nanos::micros(40));
        let starts = (0..100_000).map(|index| Timestamp(0) + Nanos::micros(100 * index));
        let drawn: Vec<f64> =
            starts.filter_map(|start| budget.draw(Window::new(start, start + length))).collect();
        assert!(drawn.len() < 800, "{}", drawn.len());
        assert!((90_000.0..110_000.0).contains(&drawn.iter().sum::<f64>()));
    }

    #[test]
    fn waits_in_step_with_the_quantum_count_the_same_at_any_phase() {
        for phase in [0, 300_000, 1_000_000] {
            let mut budget = LookupBudget::default();
            let starts = (0..60_000).map(|index| Timestamp(phase + (index << 20)));
            let windows = starts.map(|start| Window::new(start, start + Nanos::micros(100)));
            let waits: f64 = windows.filter_map(|window| budget.draw(window)).sum();
            assert!((54_000.0..66_000.0).contains(&waits), "{waits} at {phase}");
        }
    }
}
