//! Puts findings in order: by severity, then each cause before its symptoms, then by cost.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::why::report::{Finding, Severity};

/// A symptom is followed up through this many causes, so that a circle of them ends.
const MAX_CAUSES: usize = 8;

pub fn rank(mut findings: Vec<Finding>) -> Vec<Finding> {
    // What may be no fault at all would only distract from what certainly is one.
    if findings.iter().any(|finding| finding.severity > Severity::Doubtful) {
        findings.retain(|finding| finding.severity > Severity::Doubtful);
    }
    findings.sort_by_key(|finding| Reverse((finding.severity, finding.loss.cost)));
    let cause_of = causes(&findings);
    for (index, cause) in cause_of.iter().enumerate() {
        findings[index].explained_by = cause.map(|cause| findings[cause].key.clone());
    }

    // Sorted by its way down from its root cause, each finding comes to stand under that.
    let mut ranked: Vec<(usize, Finding)> = findings.into_iter().enumerate().collect();
    ranked.sort_by_cached_key(|&(index, _)| {
        let upward = std::iter::successors(Some(index), |&symptom| cause_of[symptom]);
        let mut way: Vec<usize> = upward.take(MAX_CAUSES).collect();
        way.reverse();
        way
    });
    ranked.into_iter().map(|(_, finding)| finding).collect()
}

/// For each finding, the index of the first one that is among its possible causes.
fn causes(findings: &[Finding]) -> Vec<Option<usize>> {
    let mut first_with_key = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate() {
        first_with_key.entry(&finding.key).or_insert(index);
    }
    let cause_of = |finding: &Finding| {
        finding.possible_causes.iter().filter_map(|key| first_with_key.get(key)).min().copied()
    };
    findings.iter().map(cause_of).collect()
}
