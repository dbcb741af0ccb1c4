//! Threads that wait for an interpreter's global lock.
//!
//! A wait for it during a garbage collection counts for the collector instead.

use std::cmp::Reverse;

use super::facts::{Facts, SIGNIFICANT_SHARE, key_of};
use super::held_locks::{self, VICTIM_SHARE, locks_that_matter, victims_among};
use super::rule::{Headline, Rule, effect};
use crate::known_frames::LockKind;
use crate::model::Nanos;
use crate::why::classify::WaitReason;
use crate::why::report::{Finding, ThreadShare};
use crate::why::summarize::ContendedLock;

pub const RULE: Rule =
    Rule { kind: "gil", meaning: "Threads wait for their interpreter's global lock", find };

fn find(facts: &Facts) -> Vec<Finding> {
    let locks = locks_that_matter(facts).filter(|lock| lock.summary.kind == LockKind::Gil);
    locks.filter_map(|gil| finding(facts, gil)).collect()
}

fn finding(facts: &Facts, lock: &ContendedLock) -> Option<Finding> {
    let gil = &lock.summary;
    let mut waiters: Vec<_> =
        gil.waiters.iter().map(|waiter| without_pauses(facts, waiter)).collect();
    waiters.sort_by_key(|waiter| Reverse(waiter.time));
    let mut loss = facts.loss(victims_among(&waiters));

    // If the collector had much of the waiting, the lengths of the waits tell only of that.
    let outside_pauses: Nanos = waiters.iter().map(|waiter| waiter.time).sum();
    if outside_pauses.share_of(gil.waiting) >= 1.0 - VICTIM_SHARE {
        loss.waits = Some(gil.waits);
        loss.worst = gil.worst;
    } else if !facts.is_at_least(
        SIGNIFICANT_SHARE,
        waiters.first()?.time,
        facts.life_of(&waiters[..1]),
    ) {
        return None;
    }

    let headline = Headline {
        identity: lock.stable_name.clone(),
        subject: gil.pid.map(|pid| format!("of process {pid}")).unwrap_or_default(),
        effect: effect(&loss, "waited for it", "wait"),
    };
    let evidence = held_locks::evidence(gil, &loss);
    Some(Finding {
        lock: Some(gil.name.clone()),
        culprits: gil.culprits.clone(),
        details: held_locks::details(gil, gil.is_undecided),
        ..RULE.finding(headline, loss, evidence)
    })
}

fn without_pauses(facts: &Facts, waiter: &ThreadShare) -> ThreadShare {
    let totals = facts.totals.threads.get(&key_of(waiter));
    let paused = totals.and_then(|totals| totals.waits_for(WaitReason::RuntimePause));
    let time = waiter.time - paused.map_or(Nanos::ZERO, |paused| paused.lengths.total);
    ThreadShare { time, ..waiter.clone() }
}
