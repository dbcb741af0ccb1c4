//! A sum of waits of which some stand for others, and how far its parts can be trusted.

use crate::model::Nanos;

/// A share has to clear its threshold by this many standard errors.
const MARGIN: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub total: Nanos,
    /// The variance of the total, as Horvitz and Thompson estimate it. A wait that stands only for
    /// itself adds none.
    variance: f64,
}

impl Estimate {
    /// Adds a wait that was drawn with a chance of one in `factor`.
    pub fn add(&mut self, length: Nanos, factor: f64) {
        self.total += length.scaled(factor);
        self.variance += (length.0 as f64).powi(2) * factor * (factor - 1.0);
    }

    pub fn merge(&mut self, other: Self) {
        self.total += other.total;
        self.variance += other.variance;
    }

    /// The error is at least the part of the true total that the draws are known to have missed.
    pub fn with_known_total(self, total: Nanos) -> Self {
        let missed = (total - self.total).0 as f64;
        Self { variance: self.variance.max(missed.powi(2)), ..self }
    }

    /// Whether a share of the total reaches the threshold by more than the luck of the draw. It
    /// assumes the worst case, in which each wait counts wholly for the share or wholly against it.
    pub fn proves(self, share: f64, threshold: f64) -> bool {
        let error = (threshold * (1.0 - threshold) * self.variance).sqrt();
        share >= threshold && (share - threshold) * self.total.0 as f64 >= MARGIN * error
    }
}
