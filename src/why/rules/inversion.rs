//! Threads that wait for a lock whose holder is kept from its CPU.

use super::facts::{Facts, key_of};
use super::held_locks::{self, Starvation, locks_that_matter, starvation_of_holder};
use super::rule::Rule;
use crate::known_frames::LockKind;
use crate::model::{Activity, Nanos};
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{Finding, LockSummary, ThreadShare};
use crate::why::summarize::ContendedLock;

pub const RULE: Rule = Rule {
    kind: "inversion",
    meaning: "A lock's holder is kept from its CPU by other threads",
    find,
};

/// A thread is a culprit if it had the holder's CPU for this share of the waiting.
const CULPRIT_SHARE: f64 = 0.1;

fn find(facts: &Facts) -> Vec<Finding> {
    let locks = locks_that_matter(facts).filter(|lock| lock.summary.kind != LockKind::Gil);
    locks.filter_map(|lock| finding(facts, lock)).collect()
}

fn finding(facts: &Facts, lock: &ContendedLock) -> Option<Finding> {
    let Starvation::Proven(mut culprits) = starvation_of_holder(facts, lock) else { return None };
    culprits.retain(|ran| ran.share >= CULPRIT_SHARE);
    let summary = &lock.summary;
    let mut loss = held_locks::loss(facts, summary);
    // A starved holder loses its time to the same fault as the waiters do.
    loss.cost += starved_holders(summary).map(|holder| delay_of(facts, holder)).sum::<Nanos>();

    let mut evidence = held_locks::evidence(summary, &loss);
    evidence.extend(labelled("ran", words::ran_instead(&lock.preempted_holder)));
    let waiter = words::name_with_details(loss.victims.first()?);
    let holder = words::name_with_details(summary.holders.first()?);
    evidence.extend(labelled("priority", [line(format!("{waiter} waits for {holder}"))]));
    Some(Finding {
        lock: Some(summary.name.clone()),
        details: held_locks::details(summary, summary.is_undecided && culprits.is_empty()),
        culprits,
        ..RULE.finding(held_locks::headline(lock, &loss), loss, evidence)
    })
}

/// The holders that mostly waited for a CPU while they were waited for.
pub fn starved_holders(lock: &LockSummary) -> impl Iterator<Item = &ThreadShare> {
    lock.holders.iter().filter(|holder| holder.mostly.activity == Activity::Runnable)
}

/// A holder outside the target has no time of its own in the report, so its waiters' time stands in.
fn delay_of(facts: &Facts, holder: &ThreadShare) -> Nanos {
    let own = facts.time_of(&key_of(holder))[Activity::Runnable];
    own.max(holder.mostly.time.min(facts.window.length()))
}
