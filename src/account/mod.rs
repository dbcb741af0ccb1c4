//! Turns switches and wakes into slices and totals, as the BPF programs do for a live capture.

mod accountant;
mod clock;
mod ledger;
mod tracker;

pub use accountant::Accountant;
pub use clock::{Clock, Interval, LISTING_LAG, Phase};
pub use ledger::Ledger;
pub use tracker::{Observer, Tracked, Tracker};
