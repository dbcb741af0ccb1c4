//! Everything that is added up over one window of time, and the way of one wait into it.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::attribute::{Edge, Retries, Totals, WorkTotals};
use super::classify;
use super::report::HeatMap;
use super::scope::Scope;
use super::summarize::Explainer;
use super::tasks::TaskTotals;
use super::timeline::{LockId, Note, Pause, ThreadKey, ThreadLife, Timeline, Wait};
use crate::model::{Nanos, Timestamp};

#[derive(Clone, Debug)]
pub struct WindowTotals {
    pub start: Timestamp,
    pub totals: Totals,
    pub work: WorkTotals,
    pub tasks: TaskTotals,
    pub explainer: Explainer,
    pub heat: HeatMap,
    /// The targets that have exited.
    pub exited: Vec<ThreadLife>,
    /// The waiting on locks that were dropped to bound memory.
    pub forgotten_lock_time: Nanos,
    retries: Retries,
}

impl WindowTotals {
    pub fn new(start: Timestamp, scope: &Scope) -> Self {
        Self {
            start,
            totals: Totals::default(),
            work: WorkTotals::new(start),
            tasks: TaskTotals::default(),
            explainer: Explainer::new(scope.single_waits),
            heat: HeatMap::new(start),
            exited: Vec::new(),
            forgotten_lock_time: Nanos::ZERO,
            retries: Retries::default(),
        }
    }

    /// Adds the time from one switch-out of a thread to its next switch-in.
    pub fn add_wait(
        &mut self,
        timeline: &Timeline,
        scope: &Scope,
        thread: &ThreadKey,
        mut wait: Wait,
    ) {
        if !scope.covers(thread) {
            return;
        }
        wait.clip_to_start_at(self.start);
        let reason = classify::reason_for(timeline, thread.tid, &wait.state);
        self.work.add_wait(timeline, thread, &wait, reason);
        self.offer_long_runs(timeline, scope);
        self.totals.add_queued_part(timeline, thread, &wait);
        // The blocked part may go on after a timeout, so it is added once it is known to be whole.
        for whole in self.retries.join(thread, wait) {
            self.add_whole_wait(timeline, scope, thread, &whole);
        }
    }

    fn add_whole_wait(
        &mut self,
        timeline: &Timeline,
        scope: &Scope,
        thread: &ThreadKey,
        wait: &Wait,
    ) {
        let reason = classify::reason_for(timeline, thread.tid, &wait.state);
        if scope.shows(thread) {
            let lost = classify::lost_time(wait, reason);
            self.heat.add(wait.window.end, lost);
            self.explainer.offer(timeline, thread, wait, lost);
        }
        if let Some(reason) = reason
            && wait.blocked > Nanos::ZERO
            && !wait.is_handover
        {
            self.totals.add_blocked_part(timeline, thread, wait, reason);
        }
    }

    pub fn add_note(&mut self, timeline: &Timeline, scope: &Scope, thread: &ThreadKey, note: Note) {
        if !scope.covers(thread) {
            return;
        }
        match note {
            Note::Sample(sample) => self.work.add_sample(thread, &sample),
            Note::Stolen(stolen) => self.work.add_stolen(thread, &stolen),
            Note::Polls(polls, time) => {
                self.work.add_polls(timeline, thread, &polls, time);
                self.offer_long_runs(timeline, scope);
            }
            Note::Absence(mut absence) => {
                absence.window.start = absence.window.start.max(self.start);
                self.totals.add_absence(timeline, thread, &absence);
            }
        }
    }

    pub fn add_exit(&mut self, timeline: &Timeline, life: ThreadLife) {
        self.work.end_last_period(timeline, &life.thread, Edge::Life, life.until);
        // A thread that lives for one job has not stalled, however long it takes.
        self.work.long_runs.clear();
        self.exited.push(life);
    }

    fn offer_long_runs(&mut self, timeline: &Timeline, scope: &Scope) {
        while let Some(run) = self.work.long_runs.pop() {
            if scope.shows(&run.thread) {
                self.explainer.offer_run(timeline, &run);
            }
        }
    }

    pub fn add_pause(&mut self, timeline: &Timeline, mut pause: Pause) {
        // One that is told afterwards may have ended in the last window, and then counts in this one.
        if pause.window.end >= self.start {
            pause.window.start = pause.window.start.max(self.start);
        }
        self.totals.add_pause(timeline, &pause);
    }

    /// Adds what is still under way, as if it ended at `end`.
    pub fn close(&mut self, timeline: &Timeline, scope: &Scope, end: Timestamp) {
        for open in timeline.open_waits(end) {
            self.add_wait(timeline, scope, &open.thread, open.wait);
        }
        for (thread, wait) in self.retries.take_all() {
            self.add_whole_wait(timeline, scope, &thread, &wait);
        }
        for life in timeline.live_thread_times(end) {
            self.work.end_last_period(timeline, &life.thread, Edge::Window, end);
        }
        for absence in timeline.loops.open_absences(end) {
            self.add_note(timeline, scope, &timeline.key_of(absence.tid), Note::Absence(absence));
        }
        for pause in timeline.open_pauses(end) {
            self.add_pause(timeline, pause);
        }
    }

    /// Keeps the `count` that lived longest.
    pub fn forget_exited_threads(&mut self, count: usize) {
        self.exited.sort_by_key(|life| Reverse(life.time.total()));
        for life in self.exited.drain(count..) {
            self.totals.forget_thread(&life.thread, life.time.total());
            self.retries.forget(&life.thread);
            self.work.threads.remove(&life.thread);
        }
    }

    pub fn forget_locks_except(&mut self, kept: &FxHashSet<LockId>) {
        for (_, lock) in self.totals.locks.extract_if(|id, _| !kept.contains(id)) {
            self.forgotten_lock_time += lock.waits.total;
        }
    }
}
