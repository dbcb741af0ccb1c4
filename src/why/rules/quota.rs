//! Threads that are stopped because their cgroup has used up its CPU quota.

use serde_json::json;

use super::facts::{Facts, Waiter};
use super::rule::{Headline, Rule, effect, waiters};
use crate::model::Activity;
use crate::model::text::printable;
use crate::why::classify::WaitReason;
use crate::why::report::Finding;
use crate::why::stats::{Group, group_by};

pub const RULE: Rule =
    Rule { kind: "quota", meaning: "A cgroup's CPU limit stops its threads", find };

/// There is one finding for each cgroup that sets a limit.
fn find(facts: &Facts) -> Vec<Finding> {
    let victims = facts.victims_of(WaitReason::Throttled);
    let by_cgroup = group_by(victims, Waiter::time, |victim| {
        victim.totals.quota.as_ref().map(|quota| &quota.cgroup)
    });
    by_cgroup.iter().map(|victims| finding(facts, victims)).collect()
}

fn finding(facts: &Facts, victims: &Group<Waiter>) -> Finding {
    // The quota is unknown if the cgroup is gone, or is hidden from here.
    let quota = victims.heaviest().totals.quota.as_ref();
    let loss = facts.loss_of(&victims.items, Activity::Throttled);
    let headline = Headline {
        identity: quota.map(|quota| quota.cgroup.clone()).unwrap_or_default(),
        subject: match quota {
            Some(quota) => {
                format!("{} ({} per {})", printable(&quota.cgroup), quota.runtime, quota.period)
            }
            None => "of a cgroup that cannot be read".into(),
        },
        effect: effect(&loss, "throttled", "stall"),
    };
    let evidence = waiters(&loss);
    Finding { details: json!({"quota": quota}), ..RULE.finding(headline, loss, evidence) }
}
