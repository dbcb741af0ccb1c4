//! Threads that wait for a block device, or that the kernel holds back until it has caught up.

use serde_json::json;

use super::facts::{Facts, Waiter};
use super::faults::MOST;
use super::rule::{Headline, Rule, effect, waiters};
use crate::model::text::printable;
use crate::model::{Activity, FileName};
use crate::why::classify::WaitReason;
use crate::why::report::words::{labelled, line};
use crate::why::report::{Finding, PartReason};
use crate::why::stats::group_by;

pub const RULE: Rule = Rule { kind: "disk", meaning: "Threads wait for a disk", find };

fn find(facts: &Facts) -> Vec<Finding> {
    [WaitReason::Disk, WaitReason::DirtyPages]
        .into_iter()
        .filter_map(|reason| finding(facts, reason))
        .collect()
}

fn finding(facts: &Facts, reason: WaitReason) -> Option<Finding> {
    let victims = facts.held_up_by(reason, PartReason::Disk);
    if victims.is_empty() {
        return None;
    }
    let loss = facts.loss_of(&victims, Activity::Io);
    let path = of_most_files(facts, &victims, |file| Some(&file.name));
    let device = of_most_files(facts, &victims, |file| file.device.as_ref());
    let subject = match (path.map(printable), device.map(printable)) {
        (Some(path), Some(device)) => format!("{device} ({path})"),
        (path, device) => path.or(device).unwrap_or_default().into_owned(),
    };

    let is_dirty = reason == WaitReason::DirtyPages;
    let suffered = if is_dirty { "throttled for dirty pages" } else { "waited for I/O" };
    let identity = if is_dirty { "dirty pages" } else { "" };
    let headline =
        Headline { identity: identity.into(), subject, effect: effect(&loss, suffered, "wait") };
    let mut evidence = waiters(&loss);
    let cause = is_dirty
        .then(|| line("pages are dirtied faster than they are written; see vm.dirty_bytes"));
    evidence.extend(labelled("cause", cause));
    Some(Finding {
        details: json!({"file": path, "device": device, "dirty_throttling": is_dirty}),
        ..RULE.finding(headline, loss, evidence)
    })
}

/// What the files have in common for which most of the waiting was.
fn of_most_files<'a>(
    facts: &Facts<'a>,
    victims: &[Waiter],
    trait_of: fn(&FileName) -> Option<&String>,
) -> Option<&'a str> {
    let totals = facts.totals_in(&facts.lines_of(PartReason::Disk, victims));
    let whole = totals.iter().map(|totals| totals.lengths.total).sum();
    let files = totals.iter().flat_map(|totals| totals.files.iter());
    let traits = files
        .filter_map(|file| Some((trait_of(facts.timeline.objects.get(*file.key)?)?, file.time)));
    let most = group_by(traits, |&(_, time)| time, |&(value, _)| value).into_iter().next()?;
    let &(value, _) = most.heaviest();
    (most.time.share_of(whole) > MOST).then_some(value)
}
