//! Threads that wait for a lock.

use super::facts::Facts;
use super::held_locks::{self, Starvation, locks_that_matter, starvation_of_holder};
use super::rule::Rule;
use crate::known_frames::LockKind;
use crate::why::report::Finding;
use crate::why::report::words::{self, labelled, line};
use crate::why::summarize::ContendedLock;

pub const RULE: Rule =
    Rule { kind: "lock", meaning: "Threads wait for a lock that another holds", find };

fn find(facts: &Facts) -> Vec<Finding> {
    let locks = locks_that_matter(facts).filter(|lock| lock.summary.kind != LockKind::Gil);
    locks.filter_map(|lock| finding(facts, lock)).collect()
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
    Some(Finding {
        lock: Some(summary.name.clone()),
        culprits,
        details: held_locks::details(summary, is_undecided),
        ..RULE.finding(held_locks::headline(lock, &loss), loss, evidence)
    })
}
