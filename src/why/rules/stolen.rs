//! The CPU time that the hypervisor and interrupts take from running threads. It is a `cpu` finding.

use serde_json::json;

use super::facts::Facts;
use super::faults::Line;
use super::rule::{Headline, Rule, effect, waiters};
use crate::model::Nanos;
use crate::why::report::{Finding, PartReason};
use crate::why::stats::group_by;

/// Any guest loses a little. It is a finding from this share of the time that a group is on a CPU,
const STOLEN_SHARE: f64 = 0.2;
/// if that is also this share of the window.
const WINDOW_SHARE: f64 = 0.1;

/// There is one finding for each thief.
pub fn findings(facts: &Facts, rule: &Rule) -> Vec<Finding> {
    let mut lines = Vec::new();
    for group in facts.groups {
        let time_for = |reason| -> Nanos {
            group
                .parts
                .iter()
                .filter(|part| part.shown.reason == reason)
                .map(|part| part.shown.time)
                .sum()
        };
        let on_cpu = time_for(PartReason::Running) + time_for(PartReason::Stolen);
        let stolen = group.parts.iter().filter(|part| part.shown.reason == PartReason::Stolen);
        let much = stolen.filter(|part| {
            part.shown.time.share_of(on_cpu) >= STOLEN_SHARE
                && facts.is_at_least(WINDOW_SHARE, part.shown.time, Nanos::ZERO)
        });
        lines.extend(much.map(|part| Line { group, part }));
    }
    let by_thief =
        group_by(lines, |line| line.part.shown.time, |line| line.part.shown.detail.clone());
    by_thief.iter().map(|lines| finding(facts, rule, &lines.items)).collect()
}

fn finding(facts: &Facts, rule: &Rule, lines: &[Line]) -> Finding {
    let thief = lines[0].part.shown.detail.clone().unwrap_or_default();
    let loss = facts.loss_in(lines);
    let headline = Headline {
        subject: format!("taken by {thief}"),
        effect: effect(&loss, "lost", ""),
        identity: thief.clone(),
    };
    let evidence = waiters(&loss);
    Finding {
        details: json!({"ran": [], "cpu": null, "stolen_by": thief}),
        ..rule.finding(headline, loss, evidence)
    }
}
