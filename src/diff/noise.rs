//! Decides which differences are more than noise.

use std::ops::AddAssign;

use super::profile::Amount;

/// The same thing, measured on both sides.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    pub before: Amount,
    pub after: Amount,
}

impl Difference {
    /// It is positive if the thing has grown.
    pub fn change(&self) -> f64 {
        self.after.total - self.before.total
    }

    pub fn larger(&self) -> f64 {
        self.before.total.max(self.after.total)
    }

    /// The share of the larger side that the smaller has too. It is 0 for what is new or gone.
    pub fn unchanged_share(&self) -> f64 {
        self.before.total.min(self.after.total) / self.larger()
    }

    pub fn standard_error(&self) -> f64 {
        (self.before.variance() + self.after.variance()).sqrt()
    }
}

impl AddAssign<&Self> for Difference {
    fn add_assign(&mut self, other: &Self) {
        self.before += &other.before;
        self.after += &other.after;
    }
}

/// What a difference must exceed to count. Two runs of one program differ by more than the noise
/// within each would suggest, so it must be large as well as certain.
#[derive(Clone, Copy, Debug)]
pub struct Bar {
    /// What has grown must be more than this many times what it was.
    pub rise: f64,
    /// What has shrunk must have been more than this many times what it is.
    pub fall: f64,
    pub smallest_change: f64,
    pub standard_errors: f64,
}

impl Bar {
    /// Among hundreds of functions, one often differs by three standard errors.
    const STANDARD_ERRORS_FOR_FUNCTIONS: f64 = 4.0;

    pub fn for_functions(threshold: f64, smallest_change: f64) -> Self {
        Self {
            rise: 1.0 + threshold,
            fall: 1.0 + threshold,
            smallest_change,
            standard_errors: Self::STANDARD_ERRORS_FOR_FUNCTIONS,
        }
    }

    pub fn is_cleared_by(&self, difference: &Difference) -> bool {
        let is_certain =
            difference.change().abs() > self.standard_errors * difference.standard_error();
        is_certain && self.is_large(difference)
    }

    pub fn is_large(&self, difference: &Difference) -> bool {
        let (before, after) = (difference.before.total, difference.after.total);
        let is_large_in_proportion = after > before * self.rise || before > after * self.fall;
        is_large_in_proportion && difference.change().abs() >= self.smallest_change
    }
}
