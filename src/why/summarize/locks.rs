//! Sums up each lock: its name, its waiters and its holders.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::culprits::{Culprits, culprits_among};
use super::shares::{activities, process_share, shares};
use super::usual_stack::usual_stack;
use crate::known_frames::function_that_locks;
use crate::model::{Nanos, Serial, Window};
use crate::why::attribute::{Blame, LockTotals};
use crate::why::classify;
use crate::why::lock_use::is_lock;
use crate::why::report::{LockSummary, ThreadShare};
use crate::why::stats::{Estimate, Tally, TopK};
use crate::why::timeline::{Lock, LockId, Timeline};

/// A lock's summary, with what only the rules need of it.
#[derive(Debug)]
pub struct ContendedLock {
    pub id: LockId,
    pub summary: Arc<LockSummary>,
    /// Its variable, or else where it is taken. This is the same in another run.
    pub stable_name: String,
    /// The part of the waiting for which holders were looked up.
    pub examined: Estimate,
    /// Who had the CPU while a holder wanted it, apart from the lock's own users.
    pub preempted_holder: Vec<ThreadShare>,
}

/// Returns the longest waited for first.
pub fn locks(
    timeline: &Timeline,
    totals: FxHashMap<LockId, LockTotals>,
    window: Window,
) -> Vec<ContendedLock> {
    let mut locks = Vec::new();
    for (id, totals) in merge_words(timeline, totals) {
        if let Some(lock) = timeline.locks.get(id).filter(|lock| !lock.is_beneath_custom) {
            locks.push(contended_lock(timeline, lock, &totals, window));
        }
    }
    locks.sort_by_key(|lock| (Reverse(lock.summary.waiting), lock.id));
    locks
}

/// Makes one of the two futexes of an rwlock or a condvar.
fn merge_words(
    timeline: &Timeline,
    mut totals: FxHashMap<LockId, LockTotals>,
) -> FxHashMap<LockId, LockTotals> {
    let second_words: Vec<_> =
        totals.extract_if(|&id, _| timeline.locks.first_word_of(id) != id).collect();
    for (id, second) in second_words {
        totals.entry(timeline.locks.first_word_of(id)).or_default().merge(second);
    }
    totals
}

fn contended_lock(
    timeline: &Timeline,
    lock: &Lock,
    totals: &LockTotals,
    window: Window,
) -> ContendedLock {
    let waiting = totals.waits.total;
    let waiters = shares(timeline, totals.waiters.iter(), waiting);
    let mut held = scaled_to_all_waits(&totals.holders, totals);
    let whole = waiting.max(held.iter().map(|tally| tally.time).sum());
    let mut holders_did = activities(timeline, held.iter().copied());
    let is_idle =
        !is_lock(lock) || classify::only_hands_out_work(timeline, lock, &holders_did, whole);
    if is_idle {
        held.clear();
        holders_did.clear();
    }
    let mut holders = shares(timeline, held, whole);
    let stuck_behind = holders_of_file(timeline, lock, &holders, waiting, window);
    holders.splice(..0, stuck_behind);

    let examined = totals.examined.with_known_total(waiting);
    let Culprits { culprits, is_undecided } = culprits_among(lock, &holders, &waiters, examined);

    let users: FxHashSet<Serial> = waiters.iter().chain(&holders).map(|user| user.serial).collect();
    let mut preempted_holder = scaled_to_all_waits(&totals.preempted_holder, totals);
    preempted_holder
        .retain(|ran| ran.key.thread.tid.is_thread() && !users.contains(&ran.key.thread.serial));

    let Names { shown, stable } = names_of(lock, totals);
    let [p50, p99] = totals.waits.quantiles([0.5, 0.99]);
    let summary = LockSummary {
        name: shown,
        address: lock.address,
        pid: lock.pid,
        kind: lock.kind(),
        is_idle,
        is_awaited_within_work: totals.is_awaited_within_work,
        waits: totals.waits.count,
        waiting,
        p50,
        p99,
        worst: totals.waits.max(),
        is_estimated: totals.is_estimated,
        waiters,
        holders,
        inherited_from: timeline.inherited_from(lock),
        absent_owner: timeline.absent_owner_of(lock),
        is_undecided,
        culprits,
        holders_did,
        acquired_in: lock.acquired_in.clone(),
    };
    ContendedLock {
        id: lock.id,
        summary: Arc::new(summary),
        stable_name: stable,
        examined,
        preempted_holder: shares(timeline, preempted_holder, whole),
    }
}

/// The processes that have a file's lock at the end, if releases explain little of the waiting. They
/// share the rest. Several have it if they share an open file, or are readers.
fn holders_of_file(
    timeline: &Timeline,
    lock: &Lock,
    releasers: &[ThreadShare],
    waiting: Nanos,
    window: Window,
) -> Vec<ThreadShare> {
    let unexplained = 1.0 - releasers.iter().map(|releaser| releaser.share).sum::<f64>();
    let found = lock
        .file
        .filter(|_| unexplained > 0.5)
        .and_then(|file| timeline.observed.holders.get(&file));
    let pids = found.map_or(&[][..], Vec::as_slice);
    let share = unexplained / pids.len() as f64;
    let holder = |&pid| {
        let mut holder = ThreadShare {
            share,
            time: waiting.scaled(share),
            ..process_share(timeline, pid, window)
        };
        holder.mostly.time = holder.time.scaled(holder.mostly.time.share_of(window.length()));
        holder
    };
    pids.iter().map(holder).collect()
}

/// The examined waits add up to the whole only on average, so what they show is scaled to fit it.
fn scaled_to_all_waits<'a, const LIMIT: usize>(
    blames: &'a TopK<Blame, LIMIT>,
    totals: &LockTotals,
) -> Vec<Tally<'a, Blame>> {
    let factor = totals.waits.total.share_of(totals.examined.total);
    blames.iter().map(|tally| Tally { time: tally.time.scaled(factor), ..tally }).collect()
}

struct Names {
    shown: String,
    stable: String,
}

/// A lock without a name of its own is told by its address or its class, and by the function in which it is awaited most.
fn names_of(lock: &Lock, totals: &LockTotals) -> Names {
    let short = lock.short_name();
    if lock.name.is_some() && !lock.is_named_by_class() {
        return Names { stable: short.clone(), shown: short };
    }
    let stack =
        usual_stack(totals.waiters.iter().map(|tally| tally.narrowed(|blame| &blame.stack)));
    match stack.as_deref().and_then(|stack| function_that_locks(stack, lock.kind())) {
        Some(function) if lock.is_named_by_class() => {
            let shown = format!("{short} in {function}");
            Names { stable: shown.clone(), shown }
        }
        None if lock.is_named_by_class() => Names { stable: short.clone(), shown: short },
        Some(function) => {
            Names { shown: format!("{short} in {function}"), stable: format!("in {function}") }
        }
        None => Names { shown: short, stable: String::new() },
    }
}
