//! The decisions of `peeka watch`: what is an incident, what has changed, and when to shed load.
//!
//! `why` reports on one short window after another. The [`Detector`] picks from those reports the
//! trouble that is new, [`changes`] compares it with the window before, and the result is a
//! [`report::Incident`]. Nothing here reads a clock or a file. docs/watch.md is the users' page.

mod budget;
mod changes;
mod detector;
pub mod report;

pub use self::budget::{CpuBudget, CpuShare, Detail};
pub use self::changes::changes;
pub use self::detector::Detector;
