//! Threads that wait for a block device.

use super::facts::Facts;
use super::rule::{Headline, Rule, effect, waiters};
use crate::model::Activity;
use crate::why::classify::WaitReason;
use crate::why::report::Finding;

pub const RULE: Rule = Rule { kind: "disk", meaning: "Threads wait for a disk", find };

fn find(facts: &Facts) -> Vec<Finding> {
    let victims = facts.victims_of(WaitReason::Disk);
    if victims.is_empty() {
        return Vec::new();
    }
    let loss = facts.loss_of(&victims, Activity::Io);
    let headline = Headline::of_effect(effect(&loss, "waited for I/O", "wait"));
    let evidence = waiters(&loss);
    vec![RULE.finding(headline, loss, evidence)]
}
