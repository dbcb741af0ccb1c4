//! Recognises a broadcast that wakes many threads for one job.
//!
//! The woken threads then queue for a mutex and for the CPUs, so the herd is told as part of those
//! findings.

use serde_json::json;

use super::facts::{Facts, key_of};
use super::faults::MOST;
use crate::known_frames::{LockKind, wakes_waiters};
use crate::model::{Activity, Nanos};
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled, line_at};
use crate::why::report::{ActivitySummary, Finding, Related, ThreadShare};
use crate::why::summarize::{ContendedLock, thread_share, usual_stack};
use crate::why::timeline::ThreadKey;

const MIN_BROADCASTS: u64 = 10;
/// Threads that run for less than this after a wake, on average, have mostly found nothing to do.
const FUTILE_RUN: Nanos = Nanos::micros(50);

/// Adds the herd to a finding, if its victims are one.
pub fn add_to(facts: &Facts, mut finding: Finding) -> Finding {
    let victims = &finding.loss.victims;
    let Some((caller, woken)) =
        facts.locks.iter().find_map(|signal| herd_at(facts, signal, victims))
    else {
        return finding;
    };
    finding.summary.effect += "; a thundering herd";
    let text = format!(
        "{} wakes about {woken} threads at once, and most find no work",
        words::name(&caller.thread)
    );
    finding.evidence.extend(labelled("herd", [line_at(text, &caller.mostly.stack)]));
    finding.symptoms.push(Related::to(&["cpu"], &finding.loss.victims));
    finding.details["herd"] = json!({"caller": caller, "woken": woken});
    finding
}

/// The thread that broadcasts, and how many it wakes each time.
fn herd_at(
    facts: &Facts,
    signal: &ContendedLock,
    victims: &[ThreadShare],
) -> Option<(ThreadShare, u64)> {
    let summary = &signal.summary;
    let usage = &facts.timeline.locks.get(signal.id)?.usage;
    let broadcasts = usage.broadcasts;
    let is_broadcast = summary.is_idle
        && summary.kind != LockKind::Barrier
        && broadcasts.count >= MIN_BROADCASTS
        && broadcasts.wakes * 2 >= usage.wakes;
    if !is_broadcast {
        return None;
    }
    let is_waiter =
        |victim: &&ThreadShare| summary.waiters.iter().any(|waiter| waiter.serial == victim.serial);
    let in_herd: f64 = victims.iter().filter(is_waiter).map(|victim| victim.share).sum();
    let running: Nanos = summary
        .waiters
        .iter()
        .map(|waiter| facts.time_of(&key_of(waiter))[Activity::Running])
        .sum();
    let is_futile = running.scaled(1.0 / summary.waits as f64) < FUTILE_RUN;
    let caller = facts.timeline.find(broadcasts.waker?).filter(|_| in_herd >= MOST && is_futile)?;
    Some((at_its_broadcast(facts, &caller), broadcasts.wakes / broadcasts.count))
}

/// Its stack is from its samples, or from the times when a woken thread took its CPU.
fn at_its_broadcast(facts: &Facts, caller: &ThreadKey) -> ThreadShare {
    facts.running_where(caller, |stack| wakes_waiters(stack)).unwrap_or_else(|| {
        let delays = facts
            .totals
            .threads
            .get(caller)
            .and_then(|totals| totals.waits_for(WaitReason::RunQueue));
        let stacks = delays.into_iter().flat_map(|delays| delays.stacks.iter());
        let stack =
            usual_stack(stacks.filter(|tally| tally.key.as_deref().is_some_and(wakes_waiters)));
        let mostly =
            ActivitySummary { activity: Activity::Running, stack, ..ActivitySummary::default() };
        thread_share(facts.timeline, caller, Nanos::ZERO, Nanos::ZERO, mostly)
    })
}
