//! Uninterruptible waits that are for no disk, lock or memory.

use std::sync::Arc;

use serde_json::json;

use super::facts::{Facts, Waiter};
use super::faults::culprits_among;
use super::rule::{Headline, Rule, effect, waiters};
use crate::known_frames::telling_kernel_frames;
use crate::model::text::printable;
use crate::model::{Activity, Stack};
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled};
use crate::why::report::{EvidenceLine, Finding, PartReason, Related};
use crate::why::stats::group_by;
use crate::why::summarize::usual_stack;

pub const RULE: Rule =
    Rule { kind: "kernel", meaning: "Threads wait in the kernel for something else", find };

/// There is one finding for vfork, and one for each other function of the kernel.
fn find(facts: &Facts) -> Vec<Finding> {
    // Without exact states, this may be the disk. Without stacks, there is nothing to name.
    if !facts.contents.exact_states || !facts.contents.wait_samples {
        return Vec::new();
    }
    let spawning = facts.held_up_by(WaitReason::Spawn, PartReason::Kernel);
    let by_function = group_by(
        facts.held_up_by(WaitReason::Kernel, PartReason::Kernel),
        Waiter::time,
        function_of,
    );
    let others = by_function.iter().filter_map(|victims| {
        let function = function_of(victims.heaviest())?;
        Some(finding(facts, &function, &victims.items))
    });
    (!spawning.is_empty())
        .then(|| finding(facts, "vfork", &spawning))
        .into_iter()
        .chain(others)
        .collect()
}

fn stack_of(waiter: &Waiter) -> Option<Arc<Stack>> {
    usual_stack(waiter.waits.stacks.iter())
}

fn function_of(waiter: &Waiter) -> Option<String> {
    Some(telling_kernel_frames(&*stack_of(waiter)?).first()?.name.clone())
}

fn finding(facts: &Facts, function: &str, victims: &[Waiter]) -> Finding {
    let loss = facts.loss_of(victims, Activity::Uninterruptible);
    let mut lines = facts.lines_of(PartReason::Kernel, victims);
    lines.retain(|line| line.part.shown.detail.as_deref() == Some(function));
    let children = facts.wakers_in(&facts.totals_in(&lines));

    let frames = stack_of(&victims[0])
        .map(|stack| telling_kernel_frames(&stack).to_vec())
        .unwrap_or_default();
    let calls = frames.iter().map(|frame| printable(&frame.name).into_owned()).collect();
    let mut evidence = waiters(&loss);
    if children.is_empty() {
        evidence.extend(labelled("kernel", [EvidenceLine { calls, ..EvidenceLine::default() }]));
    }
    evidence.extend(labelled("child", words::doings(&children)));
    let headline = Headline {
        identity: function.to_owned(),
        subject: printable(function).into_owned(),
        effect: effect(&loss, "waited", "wait"),
    };
    Finding {
        culprits: culprits_among(&children),
        details: json!({"function": function, "children": children}),
        causes: vec![Related::to(&["disk", "memory", "lock", "stopped"], &children)],
        symptoms: vec![Related::to(&["sleep"], &children)],
        ..RULE.finding(headline, loss, evidence)
    }
}
