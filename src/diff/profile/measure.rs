//! What the weights of a profile stand for.

use std::fmt;

use serde::Serialize;

use crate::model::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Nanoseconds,
    Bytes,
    /// A number of samples or events, or the weights of a folded file, which names no unit.
    Count,
}

impl Unit {
    pub fn show(self, amount: f64) -> String {
        match self {
            Self::Nanoseconds => Nanos(amount.round() as u64).to_string(),
            Self::Bytes => format!("{amount:.0} B"),
            Self::Count => format!("{amount:.0}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Measure {
    /// Such as `cpu`. This is untrusted.
    #[serde(rename = "measure")]
    pub name: String,
    pub unit: Unit,
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::model::text::printable(&self.name).fmt(f)
    }
}
