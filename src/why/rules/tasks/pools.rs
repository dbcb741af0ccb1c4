//! Tasks that wait for room in a queue, or for a slot.

use serde_json::json;

use super::locks::{CULPRIT_SHARE, locks_of_holders};
use super::shares::{Timed, doings, shares, timed, total};
use super::waiting::Waiting;
use crate::model::text::printable;
use crate::why::report::Finding;
use crate::why::report::words::{labelled, line};
use crate::why::rules::pool::RULE;
use crate::why::tasks::ResourceKind;

pub fn finding(waiting: &Waiting, all: &[Waiting]) -> Option<Finding> {
    let queue = waiting.account.process.kind.queue();
    let (what, purpose) = match (waiting.key.kind, waiting.totals.capacity) {
        (ResourceKind::FullQueue, Some(0)) => (format!("unbuffered {queue}"), "to send"),
        (ResourceKind::FullQueue, Some(size)) => (format!("full {queue} of {size}"), "for room"),
        // Handlers may also share a queue from which each streams events for as long as it lives.
        (ResourceKind::EmptyQueue, Some(size))
            if waiting.sites.iter().any(|site| site.used.makes_progress()) =>
        {
            (format!("empty {queue} of {size}"), "for a slot")
        }
        (ResourceKind::Pool, _) => ("exhausted pool".into(), "for a slot"),
        _ => return None,
    };
    if !waiting.matters() {
        return None;
    }
    let function = waiting.function();
    let subject = format!("{what} in {}", printable(function));
    let takers = waiting.holders();
    let waited = waiting.totals.waiters.total();
    let mut holders = shares(&takers, waited);
    let culprits = holders.iter().filter(|each| each.share >= CULPRIT_SHARE).cloned().collect();
    let mut lines = labelled("taker", doings(&takers, waited, "the wait"));
    if lines.is_empty() {
        // Nothing records who has a slot. It is most likely the waiters' like that are at work.
        let work = waiting.groups.iter().flat_map(|group| timed(&group.work));
        let others: Vec<Timed> =
            work.filter(|(at, _)| at.awaits.as_ref() != Some(waiting.key)).collect();
        holders = shares(&others, total(&others));
        lines = labelled("others", doings(&others, total(&others), "the rest"));
    }
    if lines.is_empty() {
        lines = labelled("taker", [line("unknown: none was seen at work")]);
    }
    let mut finding = waiting.finding(&RULE, function.into(), subject, purpose, lines);
    finding.culprits = culprits;
    finding.details["holders"] = json!(holders);
    finding.details["queue"] = json!(null);
    finding.details["capacity"] = json!(waiting.totals.capacity);
    finding.possible_causes = locks_of_holders(waiting, all);
    Some(finding)
}
