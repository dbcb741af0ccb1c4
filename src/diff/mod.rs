//! Compares two captures or two profiles. This is the analysis behind `peeka diff`.
//!
//! 1. [`profile`] reads a folded or pprof file into stacks with weights, and [`capture`] has
//!    all that only a capture can tell.
//! 2. [`pair`] matches the stacks of the two sides, whatever their addresses.
//! 3. [`scale`] finds how much longer or busier one side is.
//! 4. [`noise`] decides which differences count, and [`blame`] names the function behind each.
//!
//! The result is a [`report::Diff`], which is plain data. docs/diff.md states the rules for users.

mod blame;
pub mod capture;
mod flame;
mod functions;
mod noise;
mod of_profiles;
mod options;
mod pair;
pub mod profile;
pub mod report;
mod scale;
#[cfg(test)]
pub mod tests;

pub use self::of_profiles::compare_profiles;
pub use self::options::Options;
pub use self::scale::Scaling;
