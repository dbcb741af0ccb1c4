//! Drives the stages: takes in events, and gives out reports.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::report::{Finding, Report, ThreadTime};
use super::rules::{self, Facts};
use super::scope::Scope;
use super::summarize;
use super::timeline::{ThreadKey, Timeline};
use super::window::WindowTotals;
use crate::model::{Activity, Contents, Event, Header, Nanos, Serial, TimeSpent};
use crate::model::{Timestamp, Window};

/// Past this many locks, the half with the least waiting is forgotten.
pub(super) const MAX_LOCKS: usize = 32_768;
/// Past this many threads that have exited, the shorter-lived half is forgotten.
const MAX_EXITED_THREADS: usize = 4096;
/// This must name all that the rules look for.
const NO_FINDING: &str =
    "No finding: no lock, busy CPU, quota or disk cost these threads much of their time.";

#[derive(Debug)]
pub struct Analyzer {
    scope: Scope,
    contents: Contents,
    timeline: Timeline,
    window: WindowTotals,
    /// The time of the latest event.
    now: Timestamp,
    /// Locks are next forgotten when there are more than this.
    lock_limit: usize,
}

impl Analyzer {
    pub fn new(header: &Header, mut scope: Scope) -> Self {
        scope.target = scope.target.or_recorded(&header.target);
        Self {
            contents: header.contents,
            timeline: Timeline::new(header, &scope.target, scope.native),
            window: WindowTotals::new(header.start, &scope),
            now: header.start,
            lock_limit: MAX_LOCKS,
            scope,
        }
    }

    pub fn add(&mut self, events: &[Event]) {
        for event in events {
            // A wait's stack follows its end and has the same time, so a wait is complete only once
            // time has moved on.
            if event.time > self.now {
                self.now = event.time;
                self.add_what_has_ended();
            }
            self.timeline.apply(event);
        }
    }

    /// Reports on the window so far, and leaves it open. The events must have reached `end`.
    pub fn report(&mut self, end: Timestamp) -> Report {
        self.add_what_has_ended();
        self.conclude(self.window.clone(), end)
    }

    /// Reports on the window, and starts the next at `end`. A wait that is under way counts in both
    /// for its part. What the window had no use for is forgotten, so memory does not grow.
    ///
    /// Some locks are known only by their waiters' stacks. So add the feed's samples of the open
    /// waits first, unless the feed has ended and has sent them itself.
    pub fn take_window(&mut self, end: Timestamp) -> Report {
        self.add_what_has_ended();
        let window = std::mem::replace(&mut self.window, WindowTotals::new(end, &self.scope));
        let mut recent_locks = self.timeline.awaited_locks();
        recent_locks.extend(window.totals.locks.keys());
        let report = self.conclude(window, end);
        self.timeline.start_window(end, recent_locks);
        report
    }

    fn add_what_has_ended(&mut self) {
        while let Some(ended) = self.timeline.ended.waits.pop() {
            self.window.add_wait(&self.timeline, &self.scope, &ended.thread, ended.wait);
        }
        while let Some(pause) = self.timeline.ended.pauses.pop() {
            self.window.add_pause(&self.timeline, pause);
        }
        self.window.exited.append(&mut self.timeline.ended.threads);
        if self.window.exited.len() > MAX_EXITED_THREADS {
            self.window.forget_exited_threads(MAX_EXITED_THREADS / 2);
        }
        if self.timeline.locks.count() > self.lock_limit {
            let mut kept: FxHashSet<_> = self.timeline.awaited_locks();
            kept.extend(self.window.totals.most_awaited_locks(MAX_LOCKS / 2));
            self.window.forget_locks_except(&kept);
            self.timeline.locks.forget_except(&kept);
            self.lock_limit = kept.len() + MAX_LOCKS / 2;
        }
    }

    fn conclude(&self, mut window: WindowTotals, end: Timestamp) -> Report {
        let (timeline, scope) = (&self.timeline, &self.scope);
        window.close(timeline, scope, end);
        let span = Window::new(window.start, end);
        let times = self.time_of_each_thread(&window, end);
        let locks = summarize::locks(timeline, std::mem::take(&mut window.totals.locks));
        let deadlocks = summarize::deadlocks(timeline, &locks, end);
        let findings = rules::findings(&Facts {
            timeline,
            scope,
            window: span,
            totals: &window.totals,
            times: &times,
            locks: &locks,
            deadlocks: &deadlocks,
        });

        let mut report = Report {
            window: span,
            without_finding: self.without_finding(&times),
            threads: self.thread_table(times, &findings),
            locks: locks.into_iter().map(|lock| lock.summary).collect(),
            deadlocks,
            findings,
            notices: self.notices(&window),
            single_waits: window.explainer.into_waits(),
            heat: window.heat,
        };
        report.keep_locks_of(|thread| scope.shows(thread));
        report
    }

    fn time_of_each_thread(
        &self,
        window: &WindowTotals,
        end: Timestamp,
    ) -> FxHashMap<ThreadKey, TimeSpent> {
        let all = window.exited.iter().cloned().chain(self.timeline.live_thread_times(end));
        all.filter(|life| self.scope.covers(&life.thread) && life.time.total() > Nanos::ZERO)
            .map(|life| (life.thread, life.time))
            .collect()
    }

    /// Victims come first, by the most that they lose to one finding. Then those that sleep least.
    fn thread_table(
        &self,
        times: FxHashMap<ThreadKey, TimeSpent>,
        findings: &[Finding],
    ) -> Vec<ThreadTime> {
        let mut losses = FxHashMap::<Serial, Nanos>::default();
        for victim in findings.iter().flat_map(|finding| &finding.loss.victims) {
            let loss = losses.entry(victim.serial).or_default();
            *loss = victim.time.max(*loss);
        }
        let mut shown: Vec<_> =
            times.into_iter().filter(|(key, _)| self.scope.shows(key)).collect();
        shown.sort_by_cached_key(|(key, time)| {
            // The bits of numbers that are not negative are in the order of those numbers.
            let asleep = time[Activity::Sleep].share_of(time.total()).to_bits();
            (Reverse(losses.get(&key.serial).copied()), asleep, key.clone())
        });
        shown.into_iter().map(|(key, time)| ThreadTime::new(key.thread, &time)).collect()
    }

    fn without_finding(&self, times: &FxHashMap<ThreadKey, TimeSpent>) -> &'static str {
        let lacks_processes = !times.is_empty() && times.keys().all(|thread| thread.pid.is_none());
        if lacks_processes && !self.scope.target.pids.is_empty() {
            "No verdict: this file has no process ids, so only the main thread was looked at. \
             Name the threads with --tid or --comm."
        } else {
            NO_FINDING
        }
    }

    fn notices(&self, window: &WindowTotals) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.contents.calls {
            notices.push(
                "This file has no locks or stacks; `peeka sched record -g` saves them.".into(),
            );
        }
        if !self.contents.exact_states {
            notices.push(
                "It tells neither disk waits from other D states, nor quotas from busy CPUs."
                    .into(),
            );
        }
        if window.forgotten_lock_time > Nanos::ZERO {
            notices.push(format!(
                "Past {MAX_LOCKS} locks, the least waited for were dropped, with {} of waiting.",
                window.forgotten_lock_time
            ));
        }
        if window.totals.forgotten.count > 0 {
            notices.push(format!(
                "{} short-lived threads were dropped, apart from their waits on locks.",
                window.totals.forgotten.count
            ));
        }
        notices
    }
}

#[cfg(test)]
impl Analyzer {
    pub(super) fn remembered_locks(&self) -> usize {
        self.timeline.locks.count()
    }
}
