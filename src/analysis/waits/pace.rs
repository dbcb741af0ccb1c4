//! Limits how often the causes of one thread's waits are looked up, as bpf/sampling.h does stacks.

use crate::model::{Nanos, Timestamp, Window};

/// Each look runs up this debt, which passing time pays off: so 64 a second.
const COST: Nanos = Nanos(1 << 24);
const BURST: Nanos = Nanos::millis(2_000);
/// The quantum is 131 µs within the burst, and doubles with each two looks beyond it.
const MIN_SHIFT: u64 = 17;
const MAX_SHIFT: u64 = 40;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    paid_off_at: Timestamp,
}

impl Pace {
    /// Samples time without bias: a window's chance is the share of a quantum that it lasts, and
    /// it then stands for at least a quantum. Returns by how much to scale it.
    pub fn due(&mut self, window: Window) -> Option<f64> {
        let excess = self.paid_off_at - (window.end + BURST);
        let shift = (MIN_SHIFT + excess.0 / (2 * COST.0)).min(MAX_SHIFT);
        (scatter(window.start.0) >> (64 - shift) < window.length().0).then(|| {
            self.paid_off_at = self.paid_off_at.max(window.end) + COST;
            Nanos(1 << shift).share_of(window.length()).max(1.0)
        })
    }
}

/// A number whose high bits show no pattern from one value to the next.
fn scatter(value: u64) -> u64 {
    let mixed = value.wrapping_mul(GOLDEN_RATIO);
    (mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_of_many_short_waits_stand_for_them_all() {
        let (mut pace, length) = (Pace::default(), Nanos::micros(40));
        let starts = (0..100_000).map(|index| Timestamp(0) + Nanos::micros(100 * index));
        let due: Vec<f64> =
            starts.filter_map(|start| pace.due(Window::new(start, start + length))).collect();
        assert!(due.len() < 800, "{}", due.len());
        assert!((90_000.0..110_000.0).contains(&due.iter().sum::<f64>()));
    }

    #[test]
    fn waits_in_step_with_the_quantum_count_the_same_at_any_phase() {
        for phase in [0, 300_000, 1_000_000] {
            let mut pace = Pace::default();
            let starts = (0..60_000).map(|index| Timestamp(phase + (index << 20)));
            let windows = starts.map(|start| Window::new(start, start + Nanos::micros(100)));
            let waits: f64 = windows.filter_map(|window| pace.due(window)).sum();
            assert!((54_000.0..66_000.0).contains(&waits), "{waits} at {phase}");
        }
    }
}
