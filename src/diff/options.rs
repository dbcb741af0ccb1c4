//! What the user chooses of a comparison.

use super::scale::Scaling;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub scaling: Scaling,
    /// By how much the larger side must exceed the smaller, such as 0.25 for a quarter.
    pub threshold: f64,
}
