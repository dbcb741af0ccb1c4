//! Limits how often the causes of one thread's waits are looked up, as bpf/sampling.h does stacks.

use crate::model::{Nanos, Timestamp, Window};

/// Each look runs up this debt, which passing time pays off: so 64 a second.
const COST: Nanos = Nanos(1 << 24);
const BURST: Nanos = Nanos::millis(2_000);
/// The quantum is 131 µs within the burst, and doubles with each two looks beyond it.
const MIN_SHIFT: u64 = 17;
const MAX_SHIFT: u64 = 40;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    paid_off_at: Timestamp,
}

impl Pace {
    /// Samples time without bias: a window is due if it holds a multiple of the quantum, and then
    /// stands for at least a quantum. Returns by how much to scale it.
    pub fn due(&mut self, window: Window) -> Option<f64> {
        let excess = self.paid_off_at - (window.end + BURST);
        let shift = (MIN_SHIFT + excess.0 / (2 * COST.0)).min(MAX_SHIFT);
        (window.start.0 >> shift < window.end.0 >> shift).then(|| {
            self.paid_off_at = self.paid_off_at.max(window.end) + COST;
            Nanos(1 << shift).share_of(window.length()).max(1.0)
        })
    }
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
}
