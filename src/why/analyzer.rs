//! Drives the stages: takes in events, and gives out reports.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::report::{Finding, GroupAccount, IdlePlaces, Report, ThreadTime};
use super::rules::{self, Facts};
use super::scope::Scope;
use super::summarize::{self, PartReader, ThreadGroup, TimeDivision};
use super::tasks::{self, Purpose, TaskAccount};
use super::timeline::{LockId, ThreadKey, Timeline, Wait};
use super::window::WindowTotals;
use super::{homes, silence};
use crate::model::{Activity, Contents, Event, EventKind, Header, Nanos, Serial, TimeSpent};
use crate::model::{Timestamp, Window};

/// Past this many locks, the half with the least waiting is forgotten.
pub(super) const MAX_LOCKS: usize = 32_768;
/// Past this many threads that have exited, the shorter-lived half is forgotten.
const MAX_EXITED_THREADS: usize = 4096;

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
            self.add_to_tasks(event);
        }
    }

    fn add_to_tasks(&mut self, event: &Event) {
        let tasks = &mut self.window.tasks;
        match &event.kind {
            // Tasks move from thread to thread, so a report on some threads has none.
            EventKind::Tasks(sweep) if self.scope.tids.is_empty() => {
                tasks.add_sweep(event.time, sweep)
            }
            EventKind::CpuSample(sample) if !tasks.processes.is_empty() => {
                let pid = self.timeline.find(sample.tid).and_then(|thread| thread.pid);
                if let Some((pid, stack)) = pid.zip(sample.stack.as_ref()) {
                    tasks.add_cpu_sample(pid, stack);
                }
            }
            _ => {}
        }
    }

    /// Reports on the window so far, and leaves it open. The events must have reached `end`.
    pub fn report(&mut self, end: Timestamp) -> Report {
        self.prepare_to_conclude(end);
        self.conclude(self.window.clone(), end)
    }

    /// Reports on the window, and starts the next at `end`. A wait that is under way counts in both
    /// for its part. What the window had no use for is forgotten, so memory does not grow.
    ///
    /// Some locks are known only by their waiters' stacks. So add the feed's samples of the open
    /// waits first, unless the feed has ended and has sent them itself.
    pub fn take_window(&mut self, end: Timestamp) -> Report {
        self.prepare_to_conclude(end);
        let recent_locks = self.recent_locks();
        let window = std::mem::replace(&mut self.window, WindowTotals::new(end, &self.scope));
        let report = self.conclude(window, end);
        self.timeline.start_window(end, recent_locks);
        report
    }

    /// Drops the window without a report, and starts the next at `start`.
    pub fn start_window(&mut self, start: Timestamp) {
        self.add_what_has_ended();
        self.timeline.start_window(start, self.recent_locks());
        self.window = WindowTotals::new(start, &self.scope);
    }

    /// Whether a thread is still in a run, or a wait within its work, that began in some window. It
    /// goes by the sites that the report up to `now` has found.
    pub fn has_step_under_way(&self, now: Timestamp, began: Window) -> bool {
        let mut steps = self.timeline.steps_under_way(now);
        steps.any(|(thread, start)| {
            began.start < start && start <= began.end && self.scope.covers(thread)
        })
    }

    fn recent_locks(&self) -> FxHashSet<LockId> {
        let mut locks = self.timeline.awaited_locks();
        locks.extend(self.window.totals.locks.keys());
        locks
    }

    fn prepare_to_conclude(&mut self, end: Timestamp) {
        self.add_what_has_ended();
        self.timeline.place_open_waits(end);
        homes::settle_all(&mut self.timeline, end - self.window.start);
    }

    fn add_wait(&mut self, thread: &ThreadKey, mut wait: Wait) {
        if self.scope.covers(thread) {
            self.timeline.place(thread, &mut wait);
            homes::settle(&mut self.timeline);
            self.window.add_wait(&self.timeline, &self.scope, thread, wait);
        }
    }

    fn add_what_has_ended(&mut self) {
        while let Some(ended) = self.timeline.ended.waits.pop() {
            let mut wait = ended.wait;
            if let Some(before) = wait.split_off_before_freeze() {
                self.add_wait(&ended.thread, before);
            }
            self.add_wait(&ended.thread, wait);
        }
        for (thread, note) in std::mem::take(&mut self.timeline.ended.notes) {
            self.window.add_note(&self.timeline, &self.scope, &thread, note);
        }
        while let Some(pause) = self.timeline.ended.pauses.pop() {
            self.window.add_pause(&self.timeline, pause);
        }
        while let Some(life) = self.timeline.ended.threads.pop() {
            self.window.add_exit(&self.timeline, life);
        }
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
        let locks = summarize::locks(timeline, std::mem::take(&mut window.totals.locks), span);
        let deadlocks = summarize::deadlocks(timeline, &locks, end);
        let groups =
            summarize::groups(&PartReader::new(timeline, &window.work, &locks), &times, span);
        let task_totals = std::mem::take(&mut window.tasks);
        let tasks = task_totals.accounts();
        let findings = rules::findings(&Facts {
            timeline,
            scope,
            window: span,
            contents: self.contents,
            totals: &window.totals,
            work: &window.work,
            groups: &groups,
            tasks: &tasks,
            times: &times,
            locks: &locks,
            deadlocks: &deadlocks,
        });

        let shown =
            groups.iter().filter(|group| group.threads.iter().any(|thread| scope.shows(thread)));
        let mut accounts: Vec<GroupAccount> = shown.map(|group| group.account.clone()).collect();
        accounts.extend(tasks.iter().flat_map(tasks::group_accounts));
        accounts.sort_by_key(|account| Reverse(account.working));
        let mut report = Report {
            window: span,
            without_finding: self.without_finding(&times, &groups, &accounts),
            threads: self.thread_table(times, &groups, &findings),
            idle_places: self.idle_places(&tasks),
            groups: accounts,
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
        groups: &[ThreadGroup],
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
        let divisions: FxHashMap<&ThreadKey, &TimeDivision> =
            groups.iter().flat_map(|group| group.threads.iter().zip(&group.divisions)).collect();
        let row = |(key, time): (ThreadKey, TimeSpent)| {
            let division = divisions[&key];
            let mut row = ThreadTime {
                idle: division.idle,
                undecided: division.undecided,
                ..ThreadTime::new(key.thread, &time)
            };
            for working in &division.working {
                *row.by_reason.entry(working.reason).or_default() += working.time;
            }
            row
        };
        shown.into_iter().map(row).collect()
    }

    fn idle_places(&self, tasks: &[TaskAccount]) -> IdlePlaces {
        let mut places = IdlePlaces::default();
        let homes = self.timeline.sites.all().filter(|site| site.purpose.is_idle());
        homes.filter_map(|site| site.stack.as_deref()).for_each(|stack| places.add(stack));
        let sites = tasks.iter().flat_map(|account| &account.groups).flat_map(|group| &group.sites);
        let homes = sites.filter(|site| site.purpose == Purpose::Idle);
        homes
            .filter_map(|home| home.used.site.stack.as_deref())
            .for_each(|stack| places.add(stack));
        places
    }

    fn without_finding(
        &self,
        times: &FxHashMap<ThreadKey, TimeSpent>,
        groups: &[ThreadGroup],
        accounts: &[GroupAccount],
    ) -> String {
        let lacks_processes = !times.is_empty() && times.keys().all(|thread| thread.pid.is_none());
        if lacks_processes && !self.scope.target.pids.is_empty() {
            "No verdict: this file has no process ids, so only the main thread was looked at. \
             Name the threads with --tid or --comm."
                .into()
        } else {
            silence::no_finding(&self.timeline, groups, accounts, &self.contents)
        }
    }

    fn notices(&self, window: &WindowTotals) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.contents.calls {
            let lacks = if self.contents.wait_samples { "locks" } else { "locks or stacks" };
            notices.push(format!("This file has no {lacks}; `peeka sched record -g` saves them."));
        } else if !self.contents.files {
            notices
                .push("This file does not say which sockets, pipes and files were awaited.".into());
        } else if !self.contents.polls {
            notices.push("This kernel did not show an event loop's polls, so a loop that stalls in its own code counts as busy.".into());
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
