//! Compares two captures or two profiles. This is the analysis behind `peeka diff`.
//!
//! 1. [`profile`] reads a folded or pprof file into stacks with weights.
//! 2. [`pair`] matches the stacks of the two sides, whatever their addresses.
//! 3. [`scale`] finds how much longer or busier one side is.
//! 4. [`noise`] decides which differences count, and [`blame`] names the function behind each.
//!
//! The result is a [`report::Diff`], which is plain data. docs/diff.md states the rules for users.

mod blame;
mod flame;
mod functions;
mod noise;
mod of_profiles;
mod pair;
pub mod profile;
pub mod report;
mod scale;
#[cfg(test)]
pub mod tests;

pub use self::of_profiles::compare_profiles;
pub use self::scale::Scaling;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub scaling: Scaling,
    /// By how much the larger side must exceed the smaller, such as 0.25 for a quarter.
    pub threshold: f64,
}
