//! The sums of one window, by thread, by lock and by paused process.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::blame::{Blame, blame_thread};
use super::lock_totals::LockTotals;
use super::stalls::{StallTotals, stalls_in};
use super::thread_totals::ThreadTotals;
use crate::model::{Distribution, Nanos, Pid, Window};
use crate::why::classify::{self, WaitReason};
use crate::why::stats::{Allowance, TopK};
use crate::why::timeline::{
    Absence, Lock, LockId, LoopKey, Pause, ThreadKey, ThreadState, Timeline, Wait,
};

/// A runtime has far fewer collectors and kinds of pause. Any more are left out of the details.
const MAX_PAUSE_CAUSES: usize = 128;

/// The pauses of one process.
#[derive(Clone, Debug, Default)]
pub struct PauseTotals {
    pub all: Distribution,
    /// The generation is `None` where the runtime does not tell it.
    pub by_generation: BTreeMap<Option<u8>, Distribution>,
    /// These two are of the pauses that a runtime tells afterwards. The first is without the second.
    pub by_cause: BTreeMap<PauseCause, Distribution>,
    pub time_to_stop: Distribution,
    /// The threads that collect, or that are slow to stop.
    pub culprits: TopK<Blame>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PauseCause {
    pub name: String,
    pub is_collection: bool,
}

/// What is left of the short-lived threads that were dropped to bound memory.
#[derive(Clone, Debug, Default)]
pub struct ForgottenThreads {
    pub count: usize,
    /// Their lives, added up.
    pub life: Nanos,
    pub lost: FxHashMap<WaitReason, Nanos>,
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub forgotten: ForgottenThreads,
    /// The values are boxed, as a table whose keys come and go ends up mostly empty.
    pub threads: FxHashMap<ThreadKey, Box<ThreadTotals>>,
    /// Signals are here too, as `peeka locks --idle` lists them.
    pub locks: FxHashMap<LockId, LockTotals>,
    pub pauses: BTreeMap<Pid, PauseTotals>,
    pub stalls: BTreeMap<LoopKey, StallTotals>,
    /// For waits that are not known to be in the middle of work, as most waits of a crowd are not.
    doubtful_lookups: Allowance,
}

impl Totals {
    /// Adds the time from a thread's wakeup or preemption until it had a CPU.
    pub fn add_queued_part(&mut self, timeline: &Timeline, thread: &ThreadKey, wait: &Wait) {
        let delay = wait.queued_window();
        if delay.start >= delay.end {
            return;
        }
        let totals = self.threads.entry(thread.clone()).or_default();
        let reason = classify::reason_for_delay(wait.queued_as);
        totals.add_part(reason, delay, wait);
        if reason == WaitReason::RunQueue {
            totals.blame_delay(timeline, thread, delay);
        } else if let Some(quota) = thread.cgroup.as_ref().and_then(|cgroup| cgroup.quota.as_ref())
        {
            totals.quota = Some(quota.clone());
        }
    }

    /// Adds the time from a thread's switch-out until its wakeup.
    pub fn add_blocked_part(
        &mut self,
        timeline: &Timeline,
        thread: &ThreadKey,
        wait: &Wait,
        reason: WaitReason,
    ) {
        let totals = self.threads.entry(thread.clone()).or_default();
        let mut is_allowed = || reason.is_lost_time() || self.doubtful_lookups.take_one(wait.ready);
        if let Some(lock) = timeline.locks.get(wait.state.blocked_on.lock) {
            let lock_totals = self.locks.entry(lock.id).or_default();
            let factor = waits_represented(lock, wait);
            lock_totals.add_wait(thread, wait, factor);
            lock_totals.is_awaited_within_work |= reason.is_lost_time();
            if let Some(drawn) = draw_for_holders(timeline, lock, wait, totals)
                && is_allowed()
            {
                lock_totals.blame_holders(timeline, thread.tid, wait, factor * drawn);
            }
        }
        if reason.is_lost_time()
            && !matches!(reason, WaitReason::Lock(_) | WaitReason::RuntimePause)
        {
            totals.add_part(reason, wait.blocked_window(), wait);
        }

        let paused = classify::time_in_runtime_pause(timeline, wait);
        if paused > Nanos::ZERO {
            totals.add_part(
                WaitReason::RuntimePause,
                Window::new(wait.ready - paused, wait.ready),
                wait,
            );
        }
        if reason.starts_a_chain()
            && let Some(factor) = totals.chain_lookups.draw(wait.blocked_window())
            && is_allowed()
        {
            totals.chains.add(timeline, thread.tid, wait, reason, factor);
        }
    }

    pub fn add_pause(&mut self, timeline: &Timeline, pause: &Pause) {
        let totals = self.pauses.entry(pause.pid).or_default();
        let (length, end) = (pause.window.length(), pause.window.end);
        totals.all.record(length, end);
        let mut blamed = pause.window;
        if let Some(told) = &pause.told {
            // The start of the window may have cut off the first part.
            let at_work = (told.length - told.time_to_stop).min(length);
            blamed.end = end - at_work;
            totals.time_to_stop.record(length - at_work, end);
            let cause = PauseCause { name: told.cause.clone(), is_collection: told.is_collection };
            if totals.by_cause.len() < MAX_PAUSE_CAUSES || totals.by_cause.contains_key(&cause) {
                totals.by_cause.entry(cause).or_default().record(at_work, end);
            }
        } else {
            totals.by_generation.entry(pause.generation).or_default().record(length, end);
        }
        if let Some(thread) = &pause.thread {
            blame_thread(timeline, thread, &ThreadState::running(), blamed, |blame, time| {
                totals.culprits.add(blame, time);
            });
        }
    }

    pub fn add_absence(&mut self, timeline: &Timeline, thread: &ThreadKey, absence: &Absence) {
        for steps in stalls_in(timeline, absence) {
            self.stalls.entry(absence.key).or_default().add(timeline, thread, &steps);
        }
    }

    pub fn forget_thread(&mut self, thread: &ThreadKey, life: Nanos) {
        self.forgotten.count += 1;
        self.forgotten.life += life;
        if let Some(totals) = self.threads.remove(thread) {
            for (reason, time) in totals.time_by_reason() {
                *self.forgotten.lost.entry(reason).or_default() += time;
            }
        }
    }

    pub fn most_awaited_locks(&self, count: usize) -> Vec<LockId> {
        let mut ids: Vec<LockId> = self.locks.keys().copied().collect();
        ids.sort_by_cached_key(|id| (Reverse(self.locks[id].waits.total), *id));
        ids.truncate(count);
        ids
    }
}

/// Where a lock is seen only in the waits that got a stack, each stands for several.
fn waits_represented(lock: &Lock, wait: &Wait) -> f64 {
    if lock.is_seen_by_stacks() {
        wait.stack_weight.share_of(wait.window.length()).max(1.0)
    } else {
        1.0
    }
}

/// If the holders during this wait are to be looked up, returns how many waits it stands for.
fn draw_for_holders(
    timeline: &Timeline,
    lock: &Lock,
    wait: &Wait,
    waiter: &mut ThreadTotals,
) -> Option<f64> {
    if lock.kind().is_signal() {
        return None;
    }
    // Such a lock is seen only in waits that were drawn for a stack. Drawing again among those would
    // leave too few.
    let is_sample = lock.is_seen_by_stacks();
    // Short waits rarely hold an on-CPU sample of their releaser, so none that does is passed over.
    let blocked = wait.blocked_window();
    let holds_sample =
        wait.state.waker.is_some_and(|waker| timeline.samples_of(waker, blocked).next().is_some());
    if is_sample || holds_sample { Some(1.0) } else { waiter.holder_lookups.draw(blocked) }
}
