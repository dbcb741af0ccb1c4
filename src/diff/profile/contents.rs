//! What has been read from a profile.

use super::measure::Measure;
use super::stacks::Stacks;
use crate::model::Nanos;

#[derive(Debug)]
pub struct Profile {
    pub measure: Measure,
    /// A folded file does not tell its length.
    pub length: Option<Nanos>,
    pub stacks: Stacks,
    pub unread_lines: u64,
}
