//! What the rules about locks share: which locks matter, and what a finding says of one.

use serde_json::{Value, json};

use super::facts::{Facts, LONG_WAIT, SIGNIFICANT_SHARE};
use super::rule::{Headline, effect, estimated_effect, waiters_label};
use crate::model::Nanos;
use crate::model::text::printable;
use crate::why::report::words::{self, labelled};
use crate::why::report::{EvidenceLine, LockSummary, Loss, ThreadShare};
use crate::why::summarize::ContendedLock;

/// A waiter is a victim from this share of the longest waiter's time.
pub const VICTIM_SHARE: f64 = 0.05;
/// Any lock that threads share causes some waits of about the time that a wakeup takes. So if its waits
/// are shorter than this on average,
const BRIEF_WAIT: Nanos = Nanos::micros(250);
/// they matter only from this share of a thread's time.
const SHARE_IN_BRIEF_WAITS: f64 = 0.05;
/// A holder was starved if others kept it from its CPU for this share of the waiting.
const STARVED_SHARE: f64 = 0.5;

/// The locks whose waiting matters, apart from those in a deadlock.
pub fn locks_that_matter<'a>(facts: &'a Facts) -> impl Iterator<Item = &'a ContendedLock> + Clone {
    facts.locks.iter().filter(|lock| {
        let lock = &lock.summary;
        !lock.is_idle
            && !facts.deadlocks.iter().any(|deadlock| deadlock.involves(lock))
            && waiting_matters(facts, lock)
    })
}

fn waiting_matters(facts: &Facts, lock: &LockSummary) -> bool {
    let are_brief = lock.waiting < BRIEF_WAIT.scaled(lock.waits as f64);
    let share = if are_brief { SHARE_IN_BRIEF_WAITS } else { SIGNIFICANT_SHARE };
    // One thread's loss is not excused by many that wait little.
    let hurts_one = lock.waiters.first().is_some_and(|worst_hit| {
        let life = facts.life_of(std::slice::from_ref(worst_hit));
        facts.is_at_least(share, worst_hit.time, life)
    });
    hurts_one
        || facts.is_at_least(share, lock.waiting, facts.life_of(&lock.waiters))
        || lock.worst >= Some(LONG_WAIT)
}

/// The waiters that lose more than a little. They must be in order, the worst hit first.
pub fn victims_among(waiters: &[ThreadShare]) -> Vec<ThreadShare> {
    let is_hurt = |waiter: &&ThreadShare| waiter.time.share_of(waiters[0].time) >= VICTIM_SHARE;
    waiters.iter().filter(is_hurt).cloned().collect()
}

/// Whether threads that do not use a lock kept its holder from a CPU.
pub enum Starvation {
    None,
    /// These threads seem to have, but too few waits were examined to tell.
    Suspected(Vec<ThreadShare>),
    Proven(Vec<ThreadShare>),
}

pub fn starvation_of_holder(facts: &Facts, lock: &ContendedLock) -> Starvation {
    let mut ran = lock.preempted_holder.clone();
    ran.retain(|ran| !facts.scope.is_own(&ran.thread));
    let share: f64 = ran.iter().map(|ran| ran.share).sum();
    if share < STARVED_SHARE {
        Starvation::None
    } else if lock.examined.proves(share, STARVED_SHARE) {
        Starvation::Proven(ran)
    } else {
        Starvation::Suspected(ran)
    }
}

pub fn loss(facts: &Facts, lock: &LockSummary) -> Loss {
    Loss { waits: Some(lock.waits), worst: lock.worst, ..facts.loss(victims_among(&lock.waiters)) }
}

pub fn headline(lock: &ContendedLock, loss: &Loss) -> Headline {
    let summary = &lock.summary;
    let origin = if summary.inherited_from.is_some() { ", inherited across fork" } else { "" };
    let effect = if summary.is_estimated { estimated_effect } else { effect };
    Headline {
        identity: lock.stable_name.clone(),
        subject: format!("{} ({}{origin})", printable(&summary.name), summary.kind.in_words()),
        effect: effect(loss, "blocked", "wait"),
    }
}

/// The waiters, and then the holders.
pub fn evidence(lock: &LockSummary, loss: &Loss) -> Vec<EvidenceLine> {
    let mut lines = labelled(waiters_label(loss), words::places_at_lock(lock, &loss.victims));
    lines.extend(words::holders(lock));
    lines
}

/// `is_undecided` says that the finding has no culprit only for lack of samples.
pub fn details(lock: &LockSummary, is_undecided: bool) -> Value {
    json!({
        "holders": lock.holders,
        "undecided": is_undecided,
        "estimated": lock.is_estimated,
        "inherited_from": lock.inherited_from,
    })
}
