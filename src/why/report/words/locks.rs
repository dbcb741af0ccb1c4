//! Lines of evidence about locks.

use std::sync::Arc;

use super::lines::{MAX_LINES, MIN_SHARE, labelled, line, line_at, places};
use super::phrases::{did, name, name_with_title, names, on_lock, percent};
use crate::model::text::printable;
use crate::why::report::finding::EvidenceLine;
use crate::why::report::lock::{Deadlock, LockSummary};
use crate::why::report::thread::{NamedLock, ThreadShare};

/// Less than this share of something is not all of it, and the text says so.
const NEARLY_ALL: f64 = 0.75;

/// Where threads wait for a lock, without the inside of a program's own lock.
pub fn places_at_lock(lock: &LockSummary, waiters: &[ThreadShare]) -> Vec<EvidenceLine> {
    let mut lines = places(waiters);
    if let Some(acquire) = lock.acquired_in.as_deref().map(printable) {
        for line in &mut lines {
            let inside = line.calls.iter().position(|call| *call == acquire).unwrap_or(0);
            line.calls.drain(..inside);
        }
    }
    lines
}

/// The culprits, or without any, what the holders did.
pub fn holders(lock: &LockSummary) -> Vec<EvidenceLine> {
    if let Some(owner) = &lock.inherited_from {
        let text = format!(
            "none, so it is never to be released: it was inherited across fork while {} held it",
            name(owner)
        );
        return labelled("holder", [line(text)]);
    }
    if !lock.culprits.is_empty() {
        return labelled("holder", lock.culprits.iter().map(culprit));
    }
    let known: f64 = lock.holders.iter().map(|holder| holder.share).sum();
    if known < MIN_SHARE {
        let text = match lock.absent_owner {
            Some(tid) => format!(
                "gone: thread {tid} exited with the lock held, or it was inherited across fork"
            ),
            None => "unknown: no owner or release was seen".into(),
        };
        return labelled("holder", [line(text)]);
    }

    let verdict =
        if lock.is_undecided { "too few samples to name one" } else { "no single holder" };
    let mut text = format!("{verdict}: {}", names(&lock.holders));
    if known < NEARLY_ALL {
        text += &format!("; {} of the wait has no known holder", percent(1.0 - known));
    }
    let mut lines = vec![line(text)];
    let whole = lock.waiting.max(lock.holders_did.iter().map(|summary| summary.time).sum());
    for summary in lock.holders_did.iter().take(MAX_LINES) {
        let share = summary.time.share_of(whole);
        if share >= MIN_SHARE {
            lines.push(line_at(format!("{} {}", percent(share), did(summary)), &summary.stack));
        }
    }
    labelled("holders", lines)
}

fn culprit(holder: &ThreadShare) -> EvidenceLine {
    let mostly = if holder.mostly.time.share_of(holder.time) < NEARLY_ALL { "mostly " } else { "" };
    let text = format!(
        "{}, {} of the wait, {mostly}{}",
        name_with_title(holder),
        percent(holder.share),
        did(&holder.mostly)
    );
    line_at(text, &holder.mostly.stack)
}

/// Each thread of a deadlock, with what it wants and who has that.
pub fn cycle(deadlock: &Deadlock) -> Vec<EvidenceLine> {
    let holders = deadlock.threads.iter().cycle().skip(1);
    let steps = deadlock.threads.iter().zip(&deadlock.locks).zip(holders);
    let lines = steps.map(|((waiter, lock), holder)| {
        let text = format!(
            "{} wants {}, held by {}",
            name(&waiter.thread),
            printable(&lock.name),
            name(&holder.thread)
        );
        line_at(text, &waiter.mostly.stack)
    });
    labelled("cycle", lines)
}

/// Says which waits the reports leave out as idle, so that nobody looks for them.
pub fn idle_signals(locks: &[Arc<LockSummary>]) -> Option<String> {
    let mut idle = locks.iter().filter(|lock| lock.is_idle && !lock.is_awaited_within_work);
    let first = idle.next()?;
    let on = on_lock(&NamedLock { kind: first.kind, name: first.name.clone() });
    let more = match idle.count() {
        0 => String::new(),
        count => format!(", and {count} more"),
    };
    Some(format!("Idle, not ranked: {} {on}{more} (`peeka locks --idle`)", names(&first.waiters)))
}
