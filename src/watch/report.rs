//! An incident, as plain data. This is all that renderers see of `watch`.

use std::time::SystemTime;

use serde::Serialize;

use super::detector::causes;
use crate::model::Capture;
use crate::why::report::{AccountPart, Finding, FindingKey, PartReason};

pub struct Incident {
    /// When it was noticed.
    pub time: SystemTime,
    /// The window that it was found in, and what that misses.
    pub capture: Capture,
    /// There is at least one. What is new comes first, and each cause before its symptoms.
    pub findings: Vec<Finding>,
    /// The keys of the causes that are new. There is at least one.
    pub new: Vec<FindingKey>,
    /// The largest comes first. It is `None` if there was no quiet time before.
    pub changes: Option<Vec<Change>>,
}

/// A part of a group's account that has grown since the quiet time.
#[derive(Debug, Serialize)]
pub struct Change {
    /// It is printable.
    pub group: String,
    pub reason: PartReason,
    /// As in [`AccountPart`]. It is untrusted.
    pub detail: Option<String>,
    /// Its share of the group's time, from 0 to 1, in the quiet time and in the incident.
    pub share_before: f64,
    pub share: f64,
}

impl Change {
    /// The part, without its times.
    pub fn part(&self) -> AccountPart {
        let (reason, detail) = (self.reason, self.detail.clone());
        AccountPart { reason, detail, time: Default::default(), tail: None, stack: None }
    }
}

/// Moves these causes to the front, with their symptoms.
pub fn with_new_causes_first(findings: Vec<Finding>, new: &[FindingKey]) -> Vec<Finding> {
    let is_old: Vec<bool> = causes(&findings)
        .flat_map(|cause| std::iter::repeat_n(!new.contains(&cause[0].key), cause.len()))
        .collect();
    let mut marked: Vec<(bool, Finding)> = is_old.into_iter().zip(findings).collect();
    marked.sort_by_key(|&(is_old, _)| is_old);
    marked.into_iter().map(|(_, finding)| finding).collect()
}
