//! What each kind of event does to the timeline.

use std::sync::Arc;

use super::cpu::CpuHistory;
use super::deadlock::MIN_DEADLOCK_AGE;
use super::ended::{Note, stop_in};
use super::lock::LockId;
use super::loops::{Absence, LoopKey};
use super::pauses::Pause;
use super::state::{Thaw, Timeline};
use super::thread::{NextCall, RunSample};
use super::wait::{BlockedOn, Wait};
use crate::known_frames::is_runtime_at_rest;
use crate::model::{self, FileKind, Layer, Nanos, Polls, Readiness, State};
use crate::model::{Activity, Blocking, Collection, Cpu, CpuSample, Event, EventKind, Migration};
use crate::model::{
    Pid, Recovery, Switch, Tid, Timestamp, WaitSample, Wake, WakeContext, WakeStage, Window,
};

/// A runtime that takes this long to stop its threads has waited for one of them.
const SLOW_STOP: Nanos = Nanos::millis(10);
/// One thaw wakes all its threads within this time.
const THAW_TIME: Nanos = Nanos::millis(10);

impl Timeline {
    pub fn apply(&mut self, event: &Event) {
        let now = event.time;
        // These need the threads as they were before the event.
        match &event.kind {
            EventKind::Switch(switch) => self.switch(now, event.cpu, switch),
            EventKind::Wake(wake) if wake.stage == self.waker_stage => self.wake(now, wake),
            EventKind::Wake(wake) if wake.stage == WakeStage::New => {
                self.locks.forget_process(Pid(wake.tid.0));
            }
            EventKind::Migration(migration) => self.migrate(now, migration),
            EventKind::Blocking(blocking) => self.block(now, blocking),
            EventKind::Collection(collection) => self.collect(now, collection),
            EventKind::Pause(pause) => self.add_pause(now, pause),
            EventKind::Loss { .. } => {
                self.cpu_mut(event.cpu).lose_track(now);
                self.loops.lose_track();
            }
            EventKind::FileName(name) => self.objects.learn_name(name),
            EventKind::Readiness(readiness) => self.become_ready(readiness),
            EventKind::Polls(polls) => self.poll(now, polls),
            EventKind::Stolen(stolen) => self.note(stolen.tid, Note::Stolen(*stolen)),
            EventKind::Observation(observation) => self.observed.add(observation),
            EventKind::FutexName(name) => self.locks.learn_name(name),
            EventKind::WaitSample(sample) => self.add_wait_stack(now, sample),
            EventKind::CpuSample(sample) => self.add_run_stack(now, sample),
            _ => {}
        }
        self.threads.apply(event, &mut self.ended);
        if let EventKind::Wake(Wake { stage: WakeStage::New, tid, .. }) = event.kind
            && let Some(new) = self.threads.get_mut(tid)
        {
            new.data.wait.is_birth = true;
        }
        if let EventKind::Recovery(recovery) = &event.kind {
            self.recover(now, event.cpu, recovery);
        }
        if let EventKind::Listed { tid, activity } = event.kind {
            if let Some(listed) = self.threads.get_mut(tid) {
                listed.data.listed_at = Some(now);
            }
            if activity == Activity::Running {
                self.cpu_mut(event.cpu).listed(tid);
            }
        }
    }

    /// The call that the thread is blocked in follows, as after a listing.
    fn recover(&mut self, now: Timestamp, cpu: Cpu, recovery: &Recovery) {
        let Some(tracked) = self.threads.get_mut(recovery.tid) else { return };
        tracked.data.listed_at = Some(now);
        // The lock may have changed hands among the lost events. The call names its present owner.
        if let Some(lock) = self.locks.get_mut(tracked.data.wait.state.blocked_on.lock) {
            lock.seeming_owner = None;
        }
        if recovery.activity == Activity::Running {
            self.cpu_mut(cpu).recover(recovery.tid, recovery.since);
        }
    }

    fn cpu_mut(&mut self, cpu: Cpu) -> &mut CpuHistory {
        let index = usize::from(cpu.0);
        if index >= self.cpus.len() {
            self.cpus.resize_with(index + 1, || CpuHistory::new(self.capture_start));
        }
        &mut self.cpus[index]
    }

    fn switch(&mut self, now: Timestamp, cpu: Cpu, switch: &Switch) {
        self.cpu_mut(cpu).switch(now, switch);
        let Some(next) = self.threads.get_mut(switch.next) else { return };
        next.data.priority = Some(switch.next_priority);
        // A waiter that was woken may now take the lock, and no event would tell of that.
        let waited = &next.data.wait.state;
        if waited.waker.is_some()
            && let Some(lock) = self.locks.get_mut(waited.blocked_on.lock)
        {
            lock.seeming_owner = None;
        }
    }

    /// Records the delay so far, so that each part of it is laid to the CPU on which it was spent.
    fn migrate(&mut self, now: Timestamp, migration: &Migration) {
        let Some(moved) = self.threads.get_mut(migration.tid) else { return };
        let open = moved.clock.open(now);
        if open.split < open.end {
            self.ended.record(&mut moved.data, &open, migration.from);
        }
    }

    fn wake(&mut self, now: Timestamp, wake: &Wake) {
        let Some(woken) = self.threads.get_mut(wake.tid) else { return };
        let is_blocked = woken.clock.open(now).first.is_blocked();
        let awaited = woken.data.wait.state.blocked_on.lock.filter(|_| is_blocked);
        if self.locks.get(awaited).is_some_and(|lock| lock.is_handover(woken.data.wait.has_timeout))
        {
            // This wake releases nothing.
            woken.data.wait.is_handover = true;
            return;
        }

        if wake.context == WakeContext::Thaw {
            return self.thaw(now, wake);
        }

        let is_by_thread = wake.context == WakeContext::Task
            && wake.current.is_thread()
            && wake.current != wake.tid;
        let mut waker = is_by_thread.then_some(wake.current);
        if self.is_still_held(awaited, waker, now) {
            self.remember_cycle_through(wake.tid, now);
            waker = None;
        }
        if let Some(woken) = self.threads.get_mut(wake.tid) {
            woken.data.wait.state.waker = waker;
            woken.data.wait.woken_in = Some(wake.context);
        }

        let Some(waker) = waker else { return };
        let mut wakers_run = Window::new(now, now);
        if let Some(tracked) = self.threads.get_mut(waker) {
            tracked.data.last_woken = Some(wake.tid);
            wakers_run.start = tracked.clock.open(now).start;
        }
        if let Some(lock) = self.locks.get_mut(awaited) {
            lock.wake(wake.tid, waker, wakers_run);
        }
    }

    /// The freezer of cgroup v1 takes a sleeping thread without waking it. All that is known of the
    /// start of the freeze is that no thread of the process has run since.
    fn thaw(&mut self, now: Timestamp, wake: &Wake) {
        let pid = self.key_of(wake.tid).pid;
        let same =
            self.last_thaw.filter(|thaw| thaw.pid == pid && now - thaw.frozen.end < THAW_TIME);
        let since = same.map(|thaw| thaw.frozen.start).or_else(|| {
            let siblings = self.threads.threads().filter(|tracked| tracked.thread.pid == pid);
            siblings.map(|tracked| tracked.data.last_ran).max()
        });
        self.last_thaw = since.map(|since| Thaw { pid, frozen: Window::new(since, now) });
        if let Some(woken) = self.threads.get_mut(wake.tid) {
            let wait = &mut woken.data.wait;
            wait.state.waker = Some(wake.current);
            wait.woken_in = Some(wake.context);
            wait.frozen_since = since.filter(|_| wait.state.blocked_on.cause.is_none());
        }
    }

    /// Only its owner can release a lock. So a wake from elsewhere, when the owner has long been
    /// the same, is a signal, a timeout or the end of the process.
    fn is_still_held(&self, lock: Option<LockId>, waker: Option<Tid>, now: Timestamp) -> bool {
        let lock = self.locks.get(lock).filter(|lock| !lock.kind().is_taken_in_turns());
        let owner = lock.and_then(|lock| self.owner_of(lock));
        owner.is_some_and(|owner| waker != Some(owner.tid) && now - owner.since >= MIN_DEADLOCK_AGE)
    }

    fn block(&mut self, now: Timestamp, blocking: &Blocking) {
        let Some(tracked) = self.threads.get_mut(blocking.tid) else { return };
        let history = &mut tracked.data;
        // A listing tells of a wait that is under way. Otherwise the switch is about to follow.
        let is_listed = history.listed_at.take() == Some(now);
        let is_new = !is_listed || history.wait.state.blocked_on.call.is_none();
        let mut blocked_on = BlockedOn { call: Some(blocking.call), ..BlockedOn::default() };
        if tracked.thread.is_target() {
            blocked_on.object =
                blocking.file.and_then(|file| self.objects.id_of(file.inode, file.kind));
            let file_name = self.objects.get(blocked_on.object).map(|file| &*file.name);
            blocked_on.lock = self.locks.add_wait(blocking, file_name, now, is_new);
        }
        let has_timeout = blocking.futex.is_some_and(|futex| futex.timed);
        let (registers, file) = (blocking.site, blocking.file);
        if !is_listed {
            let lock = self.locks.get(blocked_on.lock);
            let is_handover = lock.is_some_and(|lock| lock.is_handover(has_timeout));
            history.next_call =
                Some(NextCall { blocked_on, has_timeout, is_handover, registers, file });
        } else if is_new && history.wait.state.blocked_on.cause.is_none() {
            blocked_on.cause = stop_in(State::Sleeping, blocked_on.call);
            history.wait.state.blocked_on = blocked_on;
            history.wait.has_timeout = has_timeout;
            history.wait.registers = registers;
            history.wait.file = file;
        }
        if let Some(key) = LoopKey::of(&tracked.thread, file) {
            let absence = self.loops.enter(key, blocking.tid, now);
            self.note_absence(absence);
        }
    }

    /// A socket is about to wake a thread.
    fn become_ready(&mut self, readiness: &Readiness) {
        let Some(tracked) = self.threads.get_mut(readiness.tid) else { return };
        let wait = &mut tracked.data.wait;
        wait.arrival = readiness.arrival;
        if let Some(key @ LoopKey::Epoll(..)) = LoopKey::of(&tracked.thread, wait.file) {
            self.loops.note_socket(key, readiness.inode);
            wait.is_ended_by_client = readiness.kind.is_inbound();
            if readiness.kind == FileKind::Connected {
                wait.state.blocked_on.object = self.objects.id_of(readiness.inode, readiness.kind);
            }
        }
    }

    fn poll(&mut self, now: Timestamp, polls: &Polls) {
        let Some(pid) = self.key_of(polls.tid).pid else { return };
        let key = LoopKey::Epoll(pid, polls.descriptor);
        let absence = self.loops.poll(key, polls.tid, polls.previous, now);
        self.note_absence(absence);
        self.note(polls.tid, Note::Polls(*polls, now));
    }

    fn note_absence(&mut self, absence: Option<Absence>) {
        if let Some(absence) = absence {
            self.note(absence.tid, Note::Absence(absence));
        }
    }

    fn note(&mut self, tid: Tid, note: Note) {
        if let Some(thread) = self.find(tid).filter(|thread| thread.is_target()) {
            self.ended.notes.push((thread, note));
        }
    }

    fn collect(&mut self, now: Timestamp, collection: &Collection) {
        let thread = self.key_of(collection.tid);
        let Some(pid) = thread.pid else { return };
        let pauses = self.pauses.entry(pid).or_default();
        if collection.starts {
            let window = Window::new(now, Timestamp::MAX);
            pauses.under_way = Some(Pause {
                pid,
                thread: Some(thread),
                window,
                generation: collection.generation,
                told: None,
            });
        } else {
            self.ended.pauses.extend(pauses.end(&thread, now));
        }
    }

    fn add_pause(&mut self, now: Timestamp, told: &Arc<model::Pause>) {
        let threads = || {
            let all = self.threads.threads().map(|tracked| &tracked.thread);
            all.filter(|thread| thread.pid == Some(told.pid) && thread.is_target())
        };
        if threads().next().is_none() {
            return;
        }
        let end = told.end.min(now);
        let window = Window::new(end - told.length, end);
        // The others have stopped by the second half of a long wait for the last thread.
        let stopped = (window.start + told.time_to_stop.min(window.length())).min(end);
        let late = Window::new(stopped - told.time_to_stop.scaled(0.5), stopped);
        let runs_program = |sample: &&RunSample| {
            sample.stack.frames.iter().any(|frame| frame.layer == Layer::Managed)
        };
        let last_sample = |tid| {
            Some((
                self.samples_of(tid, late).filter(runs_program).map(|sample| sample.time).max()?,
                tid,
            ))
        };
        let candidates = threads().take_while(|_| told.time_to_stop >= SLOW_STOP);
        let latest = candidates.filter_map(|thread| last_sample(thread.tid)).max();
        let thread = latest.map(|(_, tid)| self.key_of(tid));

        self.pauses.entry(told.pid).or_default().add(window);
        let told = Arc::clone(told);
        self.ended.pauses.push(Pause {
            pid: told.pid,
            thread,
            window,
            generation: None,
            told: Some(told),
        });
    }

    fn add_run_stack(&mut self, now: Timestamp, sample: &CpuSample) {
        if let Some(tracked) = self.threads.get_mut(sample.tid)
            && let Some(stack) = &sample.stack
        {
            let run = RunSample { time: now, stack: self.frame_filter.apply(stack) };
            self.sites.add_sample(&tracked.data.sites, &run.stack);
            tracked.data.add_sample(run.clone());
            self.note(sample.tid, Note::Sample(run));
        }
    }

    /// The stack comes just after its wait has ended, or at the end of the capture.
    fn add_wait_stack(&mut self, now: Timestamp, sample: &WaitSample) {
        let Some(tracked) = self.threads.get_mut(sample.tid) else { return };
        let Some(whole_stack) = &sample.stack else { return };
        let history = &mut tracked.data;
        let open = tracked.clock.open(now);
        let ended = self.ended.waits.iter_mut().find(|ended| ended.thread.tid == sample.tid);
        let (start, wait) = match ended {
            Some(ended) => (ended.wait.window.start, &mut ended.wait),
            None if open.first != Activity::Running => (open.start, &mut history.wait),
            // The thread is no target, but a recording has its stack.
            None => (now - sample.length(), &mut Wait::default()),
        };

        let stack = self.frame_filter.apply(whole_stack);
        wait.state.blocked_on.lock = self.locks.add_stack(whole_stack, sample, &wait.state);
        wait.state.stack = Some(Arc::clone(&stack));
        wait.stack_weight = sample.weight;
        let blocked_on = wait.state.blocked_on;
        for state in history.states.since_mut(start) {
            state.stack = Some(Arc::clone(&stack));
            state.blocked_on.lock = blocked_on.lock.filter(|_| state.activity.is_blocked());
        }
        if !history.runtime_idle_waits.contains(&blocked_on) && is_runtime_at_rest(whole_stack) {
            history.add_runtime_idle_wait(blocked_on);
        }
    }
}
