//! Tasks that wait for a lock.

use serde_json::json;

use super::shares::{doings, shares, total};
use super::waiting::Waiting;
use crate::model::Nanos;
use crate::model::text::printable;
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{Finding, FindingKey};
use crate::why::rules::lock::RULE;
use crate::why::tasks::ResourceKind;

/// A holder is the culprit if it held the lock for this share of the waiting.
pub const CULPRIT_SHARE: f64 = 0.5;
/// If holders are known for less than this share of the waiting, the evidence says so.
const NEARLY_ALL: f64 = 0.75;

pub fn finding(waiting: &Waiting, all: &[Waiting]) -> Option<Finding> {
    let kind = kind_in_words(waiting)?;
    if !waiting.matters() {
        return None;
    }
    let whole = waiting.totals.waiters.total();
    let holders = waiting.holders();
    let mut lines = doings(&holders, whole, "the wait");
    let known = total(&holders).share_of(whole);
    if lines.is_empty() {
        lines.push(line("unknown: no stack was seen between its locking and its unlocking"));
    } else if known < NEARLY_ALL {
        lines
            .push(line(format!("{} of the wait has no known holder", words::percent(1.0 - known))));
    }
    let name = name(waiting)?;
    let subject = match waiting.key.name {
        Some(_) => format!("{} ({kind})", printable(&name)),
        None => printable(&name).into_owned(),
    };
    let mut finding =
        waiting.finding(&RULE, name.clone(), subject, "for it", labelled("holder", lines));
    let holders = shares(&holders, whole);
    finding.culprits = holders.iter().filter(|each| each.share >= CULPRIT_SHARE).cloned().collect();
    finding.details["holders"] = json!(holders);
    finding.details["undecided"] = json!(false);
    finding.details["inherited_from"] = json!(null);
    finding.possible_causes = locks_of_holders(waiting, all);
    finding.lock = Some(name);
    Some(finding)
}

fn kind_in_words(waiting: &Waiting) -> Option<&'static str> {
    match waiting.key.kind {
        ResourceKind::Mutex => Some("mutex"),
        ResourceKind::RwLock => Some("rwlock"),
        _ => None,
    }
}

/// A lock that is no global variable is named for the function that waits for it.
fn name(waiting: &Waiting) -> Option<String> {
    let kind = kind_in_words(waiting)?;
    Some(waiting.key.name.clone().unwrap_or_else(|| format!("{kind} in {}", waiting.function())))
}

/// The keys of the other locks for which the holders were mostly waiting themselves.
pub fn locks_of_holders(waiting: &Waiting, all: &[Waiting]) -> Vec<FindingKey> {
    let holders = waiting.holders();
    let holds_up_holders = |other: &&Waiting| {
        let held_up = holders.iter().filter(|(at, _)| at.awaits.as_ref() == Some(other.key));
        let time: Nanos = held_up.map(|(_, time)| *time).sum();
        time.share_of(waiting.totals.waiters.total()) >= CULPRIT_SHARE
    };
    let names = all.iter().filter(holds_up_holders).filter_map(name);
    names
        .filter(|other| Some(other) != name(waiting).as_ref())
        .map(|name| RULE.key(&name))
        .collect()
}
