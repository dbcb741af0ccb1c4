//! Time in each block of a window. How the blocks differ tells how noisy their sum is.

use crate::diff::profile::Amount;
use crate::model::{Nanos, Timestamp, Window};

/// A window's length is not known until its end, so blocks double in length to stay this few.
const MAX_BLOCKS: u64 = 32;
const SHORTEST_BLOCK: Nanos = Nanos::millis(10);

/// The length of the blocks of a window of this length.
pub fn block_length(window: Nanos) -> Nanos {
    let shortest_blocks = window.0 / SHORTEST_BLOCK.0 / MAX_BLOCKS + 1;
    Nanos(SHORTEST_BLOCK.0.saturating_mul(shortest_blocks.next_power_of_two()))
}

#[derive(Clone, Debug, Default)]
pub struct Blocks {
    length: Nanos,
    times: Vec<f32>,
    total: Nanos,
}

impl Blocks {
    /// Spreads some time evenly over a span of the window that begins at `origin`.
    pub fn add(&mut self, origin: Timestamp, span: Window, time: Nanos) {
        let (start, end) = (span.start - origin, span.end - origin);
        self.lengthen_to(block_length(end));
        let (first, last) = (start.0 / self.length.0, end.0 / self.length.0);
        if self.times.len() <= last as usize {
            self.times.resize(last as usize + 1, 0.0);
        }
        for index in first..=last {
            let block_start = Nanos(index * self.length.0);
            let overlap = end.min(block_start + self.length) - start.max(block_start);
            let share = if first == last { 1.0 } else { overlap.share_of(end - start) };
            self.times[index as usize] += (time.0 as f64 * share) as f32;
        }
        self.total += time;
    }

    /// Each sample of it stands for `sample_weight`, which is zero for an exact time.
    pub fn amount(&self, window: Nanos, sample_weight: Nanos) -> Amount {
        let mut blocks = self.clone();
        blocks.lengthen_to(block_length(window));
        // The last block is cut short, so it would look like a fall.
        blocks.times.resize((window.0 / blocks.length.0) as usize, 0.0);
        Amount::sampled(self.total.0 as f64, sample_weight.0 as f64).with_blocks(blocks.times)
    }

    fn lengthen_to(&mut self, length: Nanos) {
        self.length = self.length.max(SHORTEST_BLOCK);
        while self.length < length {
            self.times = self.times.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.length += self.length;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The standard errors in the total of these spans of a window of 3 s.
    fn certainty(spans: &[(u64, u64)]) -> f64 {
        let at = |millis| Timestamp(0) + Nanos::millis(millis);
        let mut blocks = Blocks::default();
        for &(start, end) in spans {
            blocks.add(at(0), Window::new(at(start), at(end)), Nanos::millis(end - start));
        }
        let amount = blocks.amount(Nanos::millis(3_000), Nanos::ZERO);
        amount.total / amount.variance().sqrt()
    }

    #[test]
    fn one_hiccup_is_noise_and_a_lasting_or_recurring_time_is_not() {
        assert!(certainty(&[(1_000, 1_100)]) < 2.0);
        assert!(certainty(&[(2_000, 3_000)]) > 6.0);
        let recurring: Vec<_> = (0..60).map(|index| (index * 50, index * 50 + 2)).collect();
        assert!(certainty(&recurring) > 10.0);
    }
}
