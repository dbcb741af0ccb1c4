//! Compares the account of an incident's victims with that of the quiet time before.

use super::report::Change;
use crate::model::Nanos;
use crate::why::report::{AccountPart, Finding, GroupAccount};

const MAX_CHANGES: usize = 3;
/// A change is told if it has this share of the largest.
const LEAST_SHARE_OF_LARGEST: f64 = 0.2;
/// A part that grows by less than this factor may only be noise.
const LEAST_GROWTH: f64 = 1.5;

/// The parts that have grown most in the groups that a finding hurts.
pub fn changes(finding: &Finding, before: &[GroupAccount], during: &[GroupAccount]) -> Vec<Change> {
    let mut grown: Vec<(Nanos, Change)> = Vec::new();
    for group in during.iter().filter(|group| is_hurt(group, finding)) {
        let earlier: Vec<&GroupAccount> = before.iter().filter(|it| are_alike(it, group)).collect();
        if earlier.is_empty() {
            continue;
        }
        for (index, part) in group.parts.iter().enumerate() {
            // One reason has a part for each place in the code.
            let is_first_of_its_kind = !group.parts[..index].iter().any(|it| is_like(it, part));
            let (share_before, share) = (share_in(&earlier, part), share_in(&[group], part));
            if is_first_of_its_kind && share > share_before * LEAST_GROWTH {
                let (name, detail) = (group.name.clone(), part.detail.clone());
                let change =
                    Change { group: name, reason: part.reason, detail, share_before, share };
                grown.push((time_of(group).scaled(share - share_before), change));
            }
        }
    }
    grown.sort_by_key(|&(growth, _)| std::cmp::Reverse(growth));
    let largest = grown.first().map_or(Nanos::ZERO, |&(growth, _)| growth);
    grown.retain(|(growth, _)| growth.share_of(largest) >= LEAST_SHARE_OF_LARGEST);
    grown.into_iter().take(MAX_CHANGES).map(|(_, change)| change).collect()
}

fn is_hurt(group: &GroupAccount, finding: &Finding) -> bool {
    finding.loss.victims.iter().any(|victim| match group.tasks {
        Some(tasks) => victim.thread.task.is_some() && victim.thread.pid == Some(tasks.pid),
        None => group.tids.contains(&victim.thread.tid),
    })
}

/// Threads may come and go, and a group's name changes with its members.
fn are_alike(one: &GroupAccount, other: &GroupAccount) -> bool {
    (one.name == other.name && one.function == other.function)
        || one.tids.iter().any(|tid| tid.is_thread() && other.tids.contains(tid))
}

fn is_like(one: &AccountPart, other: &AccountPart) -> bool {
    one.reason == other.reason && one.detail == other.detail
}

fn time_of(group: &GroupAccount) -> Nanos {
    group.working + group.idle + group.undecided
}

/// The share of these groups' time that goes to parts like this one.
fn share_in(groups: &[&GroupAccount], part: &AccountPart) -> f64 {
    let parts = groups.iter().flat_map(|group| &group.parts).filter(|other| is_like(other, part));
    let time: Nanos = parts.map(|part| part.time).sum();
    time.share_of(groups.iter().copied().map(time_of).sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Layout;
    use crate::why::report::PartReason;
    use crate::why::tests::{TraceBuilder, futex};

    #[test]
    fn only_what_has_grown_is_a_change() {
        let mut trace = TraceBuilder::new(2);
        let mut analyzer = TraceBuilder::analyzer(Default::default());
        let [before, during] = [50, 400].map(|wait| {
            trace
                .wait(2, futex(0x2000, Layout::Mutex, Some(1)))
                .pass(wait)
                .wake(2, 1)
                .pass(1_000 - wait);
            analyzer.add(&std::mem::take(&mut trace.events));
            analyzer.take_window(trace.now())
        });
        let found = changes(&during.findings[0], &before.groups, &during.groups);
        let [change] = &found[..] else { panic!("{found:?}") };
        assert_eq!(change.reason, PartReason::Lock);
        assert!((change.share / change.share_before - 8.0).abs() < 0.1, "{change:?}");
        assert!(changes(&during.findings[0], &during.groups, &during.groups).is_empty());
    }
}
