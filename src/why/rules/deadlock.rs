//! Threads that wait for each other's locks in a circle.

use std::cmp::Reverse;

use serde_json::json;

use super::facts::Facts;
use super::rule::{Headline, Rule, effect};
use crate::model::text::printable;
use crate::why::report::words::{self, labelled};
use crate::why::report::{Deadlock, Finding, Severity, ThreadShare};

pub const RULE: Rule =
    Rule { kind: "deadlock", meaning: "Threads wait for each other's locks in a circle", find };

fn find(facts: &Facts) -> Vec<Finding> {
    facts.deadlocks.iter().map(|deadlock| finding(facts, deadlock)).collect()
}

fn finding(facts: &Facts, deadlock: &Deadlock) -> Finding {
    let loss = facts.loss(everyone_stuck(deadlock));
    let names: Vec<_> = deadlock.locks.iter().map(|lock| printable(&lock.name)).collect();
    let headline = Headline {
        identity: identity(facts, deadlock),
        subject: names.join(", "),
        effect: effect(&loss, "blocked", "wait"),
    };

    let is_in_cycle =
        |victim: &ThreadShare| deadlock.threads.iter().any(|own| own.serial == victim.serial);
    let mut evidence = words::cycle(deadlock);
    let behind = loss.victims.iter().filter(|victim| !is_in_cycle(victim));
    evidence.extend(labelled("behind", words::places(behind)));

    let share = 1.0 / deadlock.threads.len() as f64;
    Finding {
        severity: Severity::Hang,
        lock: deadlock.locks.first().map(|lock| lock.name.clone()),
        culprits: deadlock.threads.iter().map(|own| ThreadShare { share, ..own.clone() }).collect(),
        details: json!({"cycle": deadlock}),
        ..RULE.finding(headline, loss, evidence)
    }
}

fn everyone_stuck(deadlock: &Deadlock) -> Vec<ThreadShare> {
    let mut stuck: Vec<ThreadShare> =
        deadlock.locks.iter().flat_map(|lock| lock.waiters.clone()).collect();
    // A thread may have waited for several of the locks in turn. Its longest waiting counts.
    stuck.sort_by_key(|waiter| (waiter.thread.tid, waiter.serial, Reverse(waiter.time)));
    stuck.dedup_by_key(|waiter| waiter.serial);
    stuck
}

/// The locks' names are sorted, since a cycle begins at its lowest tid, which differs between runs.
fn identity(facts: &Facts, deadlock: &Deadlock) -> String {
    let locks = facts.locks.iter().filter(|lock| deadlock.involves(&lock.summary));
    let mut names: Vec<&str> = locks.map(|lock| &*lock.stable_name).collect();
    names.sort_unstable();
    names.join(",")
}
