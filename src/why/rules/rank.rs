//! Puts findings in order: by severity, then each cause before its symptoms, then by cost.

use std::cmp::Reverse;

use crate::why::report::{Finding, Severity};

pub fn rank(mut findings: Vec<Finding>) -> Vec<Finding> {
    // What may be no fault at all would only distract from what certainly is one.
    if findings.iter().any(|finding| finding.severity > Severity::Doubtful) {
        findings.retain(|finding| finding.severity > Severity::Doubtful);
    }
    findings.sort_by_key(|finding| Reverse((finding.severity, finding.loss.cost)));
    for index in 0..findings.len() {
        let is_its_cause = |other: &&Finding| findings[index].possible_causes.contains(&other.key);
        findings[index].explained_by =
            findings.iter().find(is_its_cause).map(|cause| cause.key.clone());
    }

    let mut ranked = Vec::with_capacity(findings.len());
    while !findings.is_empty() {
        let root = findings.iter().position(|finding| finding.explained_by.is_none());
        // Findings that explain each other in a circle have no root, and the worst then leads.
        let root = findings.remove(root.unwrap_or(0));
        push_with_symptoms(root, &mut findings, &mut ranked);
    }
    ranked
}

fn push_with_symptoms(cause: Finding, rest: &mut Vec<Finding>, ranked: &mut Vec<Finding>) {
    let is_symptom = |finding: &mut Finding| finding.explained_by.as_ref() == Some(&cause.key);
    let symptoms: Vec<Finding> = rest.extract_if(.., is_symptom).collect();
    ranked.push(cause);
    for symptom in symptoms {
        push_with_symptoms(symptom, rest, ranked);
    }
}
