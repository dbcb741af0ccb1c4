//! A measured quantity, with what is known of its noise.

use std::ops::AddAssign;

/// It is in nanoseconds, or in a profile's own unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amount {
    pub total: f64,
    /// The variance that the total has from being a count of random samples.
    sampling_variance: f64,
    /// This is its part in each of the equal blocks of a capture. A profile has no blocks.
    blocks: Vec<f32>,
}

impl Amount {
    /// A total that is made of samples, each of which stands for `sample_weight`.
    pub fn sampled(total: f64, sample_weight: f64) -> Self {
        Self { total, sampling_variance: total * sample_weight, blocks: Vec::new() }
    }

    pub fn with_blocks(self, blocks: Vec<f32>) -> Self {
        Self { blocks, ..self }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            total: self.total * factor,
            sampling_variance: self.sampling_variance * factor * factor,
            blocks: self.blocks.iter().map(|&block| block * factor as f32).collect(),
        }
    }

    /// The square of the total's standard error.
    pub fn variance(&self) -> f64 {
        self.sampling_variance.max(self.variance_across_blocks())
    }

    /// It goes by the steps from block to block, so that a fault which begins in the middle of a
    /// capture does not pass for noise.
    fn variance_across_blocks(&self) -> f64 {
        let count = self.blocks.len() as f64;
        let steps = self.blocks.windows(2).map(|pair| f64::from(pair[1] - pair[0]));
        let of_one_block =
            steps.map(|step| step * step).sum::<f64>() / (2.0 * (count - 1.0).max(1.0));
        count * of_one_block
    }
}

impl AddAssign<&Self> for Amount {
    fn add_assign(&mut self, other: &Self) {
        self.total += other.total;
        self.sampling_variance += other.sampling_variance;
        if self.blocks.len() < other.blocks.len() {
            self.blocks.resize(other.blocks.len(), 0.0);
        }
        for (own, added) in self.blocks.iter_mut().zip(&other.blocks) {
            *own += added;
        }
    }
}
