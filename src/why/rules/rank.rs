//! Puts findings in order: each cause before its symptoms, and otherwise by severity and cost.

use std::cmp::Reverse;

use crate::why::report::{Finding, Related};

/// A cause costs at least this share of what its symptom does, unless the symptom names it.
const LEAST_COST_OF_CAUSE: f64 = 0.1;

pub fn rank(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| Reverse((finding.severity, finding.loss.cost)));
    let cause_of = causes(&findings);
    for (index, cause) in cause_of.iter().enumerate() {
        findings[index].explained_by = cause.map(|cause| findings[cause].key.clone());
    }

    // A cause ranks as high as the worst of its symptoms, and they stand under it.
    let mut best_under: Vec<usize> = (0..findings.len()).collect();
    for index in 0..findings.len() {
        for above in way_up(&cause_of, index) {
            best_under[above] = best_under[above].min(index);
        }
    }
    let mut ranked: Vec<(usize, Finding)> = findings.into_iter().enumerate().collect();
    ranked.sort_by_cached_key(|&(index, _)| {
        let mut way: Vec<usize> = way_up(&cause_of, index).map(|above| best_under[above]).collect();
        way.reverse();
        way
    });
    ranked.into_iter().map(|(_, finding)| finding).collect()
}

/// A finding, its cause, that one's cause, and so on.
fn way_up(cause_of: &[Option<usize>], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(index), |&symptom| cause_of[symptom])
}

/// For each finding, the index of the first that explains it. Of two that would explain each other, the
/// one that costs more is the cause.
fn causes(findings: &[Finding]) -> Vec<Option<usize>> {
    let mut cause_of = vec![None; findings.len()];
    for symptom in (0..findings.len()).rev() {
        cause_of[symptom] = (0..findings.len()).find(|&cause| {
            explains(&findings[cause], &findings[symptom])
                && way_up(&cause_of, cause).all(|above| above != symptom)
        });
    }
    cause_of
}

fn explains(cause: &Finding, symptom: &Finding) -> bool {
    let is_among_causes = |related: &Related| {
        let mut involved = cause.loss.victims.iter().chain(&cause.culprits);
        related.kinds.contains(&cause.kind)
            && involved.any(|thread| related.threads.contains(&thread.serial))
    };
    let is_among_symptoms = |related: &Related| {
        let victims =
            symptom.loss.victims.iter().filter(|victim| related.threads.contains(&victim.serial));
        related.kinds.contains(&symptom.kind)
            && victims.map(|victim| victim.share).sum::<f64>() > 0.5
    };
    // A small fault in the same threads does not explain a large one.
    let is_large_enough = cause.loss.cost.share_of(symptom.loss.cost) >= LEAST_COST_OF_CAUSE;
    symptom.possible_causes.contains(&cause.key)
        || (is_large_enough
            && (symptom.causes.iter().any(is_among_causes)
                || cause.symptoms.iter().any(is_among_symptoms)))
}
