//! Threads that sleep for a set time in the middle of their work.

use super::facts::Facts;
use super::faults::Line;
use super::rule::{Headline, Rule, effect, waiters};
use crate::why::report::{Finding, PartReason};

pub const RULE: Rule =
    Rule { kind: "sleep", meaning: "Threads sleep in the middle of their work", find };

/// There is one finding for each function that sleeps.
fn find(facts: &Facts) -> Vec<Finding> {
    let faults = facts.faults(PartReason::Sleep, Line::function);
    faults.iter().map(|lines| finding(facts, lines)).collect()
}

fn finding(facts: &Facts, lines: &[Line]) -> Finding {
    let loss = facts.loss_in(lines);
    let headline = Headline::in_function(lines[0].function(), effect(&loss, "slept", "sleep"));
    let evidence = waiters(&loss);
    RULE.finding(headline, loss, evidence)
}
