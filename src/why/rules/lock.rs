//! Threads that wait for a lock.

use serde_json::json;

use super::facts::Facts;
use super::held_locks::{self, Starvation, VICTIM_SHARE, locks_that_matter, starvation_of_holder};
use super::rule::Rule;
use super::{herd, suspects};
use crate::known_frames::{KernelCause, LockKind, wants_to_write};
use crate::model::{Call, Stack};
use crate::why::report::words::{self, labelled, line, line_at};
use crate::why::report::{Finding, Related, ThreadShare};
use crate::why::summarize::ContendedLock;

pub const RULE: Rule =
    Rule { kind: "lock", meaning: "Threads wait for a lock that another holds", find };

fn find(facts: &Facts) -> Vec<Finding> {
    let locks = locks_that_matter(facts).filter(|lock| lock.summary.kind != LockKind::Gil);
    locks
        .filter_map(|lock| finding(facts, lock))
        .map(|finding| herd::add_to(facts, finding))
        .collect()
}

fn finding(facts: &Facts, lock: &ContendedLock) -> Option<Finding> {
    let summary = &lock.summary;
    let loss = held_locks::loss(facts, summary);
    let mut evidence = held_locks::evidence(summary, &loss);
    let (culprits, is_undecided) = match starvation_of_holder(facts, lock) {
        Starvation::None => (summary.culprits.clone(), summary.is_undecided),
        // The holder may be a victim itself, so it is not blamed.
        Starvation::Suspected(ran) => {
            let doubt =
                format!("too few samples to tell if {} starved the holder", words::names(&ran));
            evidence.extend(labelled("ran", [line(doubt)]));
            (Vec::new(), true)
        }
        // That is an inversion.
        Starvation::Proven(_) => return None,
    };
    let suspects = suspects::of(facts, summary);
    for suspect in &suspects {
        let (who, did) = (words::name_with_title(&suspect.thread), &suspect.thread.mostly);
        let lines =
            [line_at(format!("{who}, {}", words::did(did)), &did.stack), line(suspect.evidence)];
        evidence.extend(labelled("suspect", lines));
    }
    let mut headline = held_locks::headline(lock, &loss);
    if is_starved_by_readers(facts, lock) {
        headline.effect += "; a writer starved by readers";
    }
    if summary.kind.is_in_kernel()
        && stack_shows(&loss.victims[0], |stack| KernelCause::of(stack).is_some())
    {
        headline.effect += "; in page faults";
    }

    let holders = || summary.holders.iter().chain(suspects.iter().map(|suspect| &suspect.thread));
    // A full pipe or socket holds up whichever thread writes next, so that is no fault of the lock's.
    let is_writing = |holder: &&ThreadShare| holder.mostly.blocked_in.call == Some(Call::Write);
    let (writers, others): (Vec<_>, Vec<_>) = holders().partition(is_writing);
    // A database queues its sessions on several locks, behind one suspect.
    let own_locks = facts
        .locks
        .iter()
        .map(|other| &other.summary)
        .filter(|other| other.kind == LockKind::Custom && other.holders.is_empty());
    let same_queue = own_locks
        .filter(|_| summary.kind == LockKind::Custom && !suspects.is_empty())
        .flat_map(|other| &other.waiters);
    let mut details = held_locks::details(summary, is_undecided);
    details["suspects"] = json!(suspects);
    Some(Finding {
        lock: Some(summary.name.clone()),
        culprits,
        details,
        causes: vec![Related::to(&["peer"], writers)],
        symptoms: vec![
            Related::to(&["peer", "sleep", "pool"], others),
            Related::to(&["lock"], same_queue),
        ],
        ..RULE.finding(headline, loss, evidence)
    })
}

fn stack_shows(thread: &ThreadShare, test: impl Fn(&Stack) -> bool) -> bool {
    thread.mostly.stack.as_deref().is_some_and(test)
}

/// Readers would wait too if another writer had it. With several writers, only the lock's memory tells.
fn is_starved_by_readers(facts: &Facts, lock: &ContendedLock) -> bool {
    let summary = &lock.summary;
    let Some(seen) = facts.timeline.locks.get(lock.id).filter(|seen| !seen.has_had_owner) else {
        return false;
    };
    summary.kind == LockKind::RwLock
        && summary
            .waiters
            .iter()
            .all(|waiter| stack_shows(waiter, wants_to_write) || waiter.share < VICTIM_SHARE)
        && (summary.waiters.len() == 1 || seen.would_name_writer())
}
