//! Compares two captures: their findings, their working time by reason, and their functions.
//!
//! [`analysed`] takes each file through `why`, while [`tally`] keeps its times in [`blocks`].
//! [`matched`] pairs the [`group`]s of the two sides. [`findings`], [`reasons`] and [`stacks`] each
//! find one kind of change, and [`compare`] puts those in order.

mod analysed;
mod blocks;
mod compare;
mod findings;
mod group;
mod matched;
mod reasons;
mod stacks;
mod tally;

pub use self::analysed::{Analysed, request, request_for_samples};
pub use self::compare::compare_captures;
