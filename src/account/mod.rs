//! Turns switches and wakes into slices and totals, as the BPF programs do for a live capture.

mod clock;
mod ledger;
mod tracker;

pub use clock::{Clock, Interval};
pub use ledger::Ledger;
pub use tracker::{Observer, Tracked, Tracker};

mod accountant;
pub use accountant::Accountant;
