//! A measured quantity, with what is known of its noise.

use std::ops::AddAssign;

/// It is in nanoseconds, or in a profile's own unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amount {
    pub total: f64,
    /// The variance that the total has from being a count of random samples.
    sampling_variance: f64,
}

impl Amount {
    /// A total that is made of samples, each of which stands for `sample_weight`.
    pub fn sampled(total: f64, sample_weight: f64) -> Self {
        Self { total, sampling_variance: total * sample_weight }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            total: self.total * factor,
            sampling_variance: self.sampling_variance * factor * factor,
        }
    }

    /// The square of the total's standard error.
    pub fn variance(&self) -> f64 {
        self.sampling_variance
    }
}

impl AddAssign<&Self> for Amount {
    fn add_assign(&mut self, other: &Self) {
        self.total += other.total;
        self.sampling_variance += other.sampling_variance;
    }
}
