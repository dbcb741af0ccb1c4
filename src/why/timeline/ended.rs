//! Hears from the accounting of each run, wait and thread that ends, and holds them for the totals.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::loops::Absence;
use super::pauses::Pause;
use super::thread::{LongHistories, RunSample, ThreadHistory, ThreadKey};
use super::wait::{BlockedOn, Wait};
use crate::account::{Interval, Observer, Tracked};
use crate::known_frames::KernelCause;
use crate::model::{
    Call, Cpu, Polls, State, Stolen, Switch, Target, Tid, TimeSpent, Timestamp, Window,
};

/// This many threads are remembered after they exit, as a thread's last act may be to wake another.
const KEPT_EXITED_THREADS: usize = 256;

#[derive(Debug)]
pub struct ThreadWait {
    pub thread: ThreadKey,
    pub wait: Wait,
}

/// How a thread has spent its time in the window.
#[derive(Clone, Debug)]
pub struct ThreadLife {
    pub thread: ThreadKey,
    pub time: TimeSpent,
    /// The time of its exit, or else the end of the window.
    pub until: Timestamp,
}

/// Something that a target did while it ran.
#[derive(Debug)]
pub enum Note {
    Sample(RunSample),
    Polls(Polls, Timestamp),
    Stolen(Stolen),
    /// It has come back to an event loop's poll, or another thread has.
    Absence(Absence),
}

/// The waits, pauses and threads of the targets that have ended since they were last taken.
#[derive(Debug)]
pub struct Ended {
    pub waits: Vec<ThreadWait>,
    pub pauses: Vec<Pause>,
    pub threads: Vec<ThreadLife>,
    pub notes: Vec<(ThreadKey, Note)>,
    /// Earlier time belongs to an earlier window.
    pub(super) counted_from: Timestamp,
    target: Target,
    recently_exited: FxHashMap<Tid, Tracked<ThreadHistory>>,
    exit_order: VecDeque<Tid>,
    long_histories: LongHistories,
}

impl Ended {
    pub(super) fn new(target: &Target, start: Timestamp) -> Self {
        Self {
            waits: Vec::new(),
            pauses: Vec::new(),
            threads: Vec::new(),
            notes: Vec::new(),
            counted_from: start,
            target: target.clone(),
            recently_exited: FxHashMap::default(),
            exit_order: VecDeque::new(),
            long_histories: LongHistories::default(),
        }
    }

    pub(super) fn recently_exited(&self, tid: Tid) -> Option<&Tracked<ThreadHistory>> {
        self.recently_exited.get(&tid)
    }

    /// Whether the report is about this CPU.
    pub(super) fn counts_cpu(&self, cpu: Cpu) -> bool {
        self.target.has_cpu(cpu)
    }

    /// The time that counts toward a thread's own on this CPU. On some CPUs none does.
    pub(super) fn counted_on(&self, cpu: Cpu) -> Window {
        let end = if self.counts_cpu(cpu) { Timestamp::MAX } else { self.counted_from };
        Window::new(self.counted_from, end)
    }

    /// Adds an interval to a thread's history, and to its time.
    pub(super) fn record(&mut self, history: &mut ThreadHistory, interval: &Interval, cpu: Cpu) {
        history.record(interval, cpu, self.counted_on(cpu), &mut self.long_histories);
    }

    fn end_wait(&mut self, tracked: &mut Tracked<ThreadHistory>, interval: &Interval) {
        let wait = std::mem::take(&mut tracked.data.wait).with_times(interval, tracked.cpu);
        if tracked.thread.is_target() && self.counts_cpu(tracked.cpu) {
            self.waits.push(ThreadWait { thread: ThreadKey::of(tracked), wait });
        }
    }
}

impl Observer<ThreadHistory> for Ended {
    fn switched_in(&mut self, tracked: &mut Tracked<ThreadHistory>, wait: &Interval) {
        self.record(&mut tracked.data, wait, tracked.cpu);
        self.end_wait(tracked, wait);
    }

    fn switched_out(
        &mut self,
        tracked: &mut Tracked<ThreadHistory>,
        run: &Interval,
        switch: &Switch,
    ) {
        self.record(&mut tracked.data, run, tracked.cpu);
        if run.first.is_blocked() {
            // The switch-in reached no tracer, so the wait before it is still open.
            self.end_wait(tracked, run);
        }
        tracked.data.last_ran = run.end;
        begin_wait(&mut tracked.data, switch);
    }

    fn skipped(&mut self, tracked: &mut Tracked<ThreadHistory>, gap: &Interval) {
        self.record(&mut tracked.data, gap, tracked.cpu);
        tracked.data.wait = Wait::default();
        tracked.data.last_woken = None;
    }

    fn retired(&mut self, tracked: Tracked<ThreadHistory>) {
        self.long_histories.release(&tracked.data);
        if tracked.data.time == TimeSpent::default() {
            return;
        }
        if tracked.thread.is_target() {
            self.threads.push(ThreadLife {
                thread: ThreadKey::of(&tracked),
                time: tracked.data.time,
                until: tracked.data.recorded_until,
            });
        }
        self.exit_order.push_back(tracked.thread.tid);
        self.recently_exited.insert(tracked.thread.tid, tracked);
        if self.exit_order.len() > KEPT_EXITED_THREADS
            && let Some(oldest) = self.exit_order.pop_front()
        {
            self.recently_exited.remove(&oldest);
        }
    }
}

fn begin_wait(history: &mut ThreadHistory, switch: &Switch) {
    let call = history.next_call.take().unwrap_or_default();
    let mut wait = Wait {
        has_timeout: call.has_timeout,
        woke_last: history.last_woken.take(),
        successor: Some(switch.next),
        ..Wait::default()
    };
    if switch.state.activity().is_blocked() {
        wait.state.blocked_on = call.blocked_on;
        wait.registers = call.registers;
        wait.file = call.file;
        // The call that a stop has interrupted has no part in the wait.
        if let Some(cause) = stop_in(switch.state, call.blocked_on.call) {
            wait.state.blocked_on = BlockedOn { cause: Some(cause), ..BlockedOn::default() };
            wait.file = None;
        }
        // The waking that ends this wait may have overtaken its switch.
        let overtaken = &history.wait;
        if call.is_handover {
            wait.is_handover = overtaken.woken_in.is_some();
        } else {
            wait.state.waker = overtaken.state.waker;
            wait.woken_in = overtaken.woken_in;
        }
    }
    history.wait = wait;
    history.priority = Some(switch.prev_priority);
}

pub(super) fn stop_in(state: State, call: Option<Call>) -> Option<KernelCause> {
    match state {
        State::Stopped => Some(KernelCause::Signal),
        State::Traced => Some(KernelCause::Tracer),
        _ => (call == Some(Call::Frozen)).then_some(KernelCause::Freezer),
    }
}
