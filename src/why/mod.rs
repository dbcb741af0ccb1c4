//! Finds out why threads wait. This is the analysis behind `peeka why` and `peeka locks`.
//!
//! Events pass through these stages, each of which uses only those before it:
//!
//! 1. [`timeline`] follows the events, and remembers what each thread, CPU and lock did.
//! 2. [`homes`] decides which waits are for work, and which are in the middle of it.
//! 3. [`classify`] gives each part of a wait that has ended its reason.
//! 4. [`attribute`] looks back over that wait for who caused it, and adds it to the totals.
//! 5. [`summarize`] turns totals into the groups, threads, stacks and locks that people read about.
//! 6. [`rules`] look for faults in the totals, one rule for each kind of finding.
//!
//! Samples of the tasks that a runtime schedules itself go through [`tasks`] in place of the first five.
//!
//! The [`Analyzer`] drives them, and returns a [`report::Report`], which is plain data.
//! docs/why.md tells users what each finding means.

mod analyzer;
mod attribute;
mod classify;
mod homes;
mod lock_use;
pub mod report;
mod rules;
mod scope;
mod silence;
mod stats;
mod summarize;
mod tasks;
#[cfg(test)]
pub mod tests;
mod timeline;
mod window;

pub use self::analyzer::Analyzer;
pub use self::rules::RULES;
pub use self::scope::{Scope, SingleWaits};
