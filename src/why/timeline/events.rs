//! What each kind of event does to the timeline.

use std::sync::Arc;

use super::cpu::CpuHistory;
use super::deadlock::MIN_DEADLOCK_AGE;
use super::lock::LockId;
use super::pauses::Pause;
use super::state::Timeline;
use super::thread::{NextCall, RunSample};
use super::wait::{BlockedOn, Wait};
use crate::known_frames::is_runtime_at_rest;
use crate::model::{Activity, Blocking, Collection, Cpu, CpuSample, Event, EventKind, Migration};
use crate::model::{
    Pid, Recovery, Switch, Tid, Timestamp, WaitSample, Wake, WakeContext, WakeStage, Window,
};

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
            EventKind::Loss { .. } => self.cpu_mut(event.cpu).lose_track(now),
            EventKind::FutexName(name) => self.locks.learn_name(name),
            EventKind::WaitSample(sample) => self.add_wait_stack(now, sample),
            EventKind::CpuSample(sample) => self.add_run_stack(now, sample),
            _ => {}
        }
        self.threads.apply(event, &mut self.ended);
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
            moved.data.record(&open, migration.from, self.ended.counted_on(migration.from));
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
        let mut blocked_on = BlockedOn { call: Some(blocking.call), lock: None };
        if tracked.thread.is_target() {
            blocked_on.lock = self.locks.add_wait(blocking, now, is_new);
        }
        let has_timeout = blocking.futex.is_some_and(|futex| futex.timed);
        if !is_listed {
            let lock = self.locks.get(blocked_on.lock);
            let is_handover = lock.is_some_and(|lock| lock.is_handover(has_timeout));
            history.next_call = Some(NextCall { blocked_on, has_timeout, is_handover });
        } else if is_new {
            history.wait.state.blocked_on = blocked_on;
            history.wait.has_timeout = has_timeout;
        }
    }

    fn collect(&mut self, now: Timestamp, collection: &Collection) {
        let thread = self.key_of(collection.tid);
        let Some(pid) = thread.pid else { return };
        let pauses = self.pauses.entry(pid).or_default();
        if collection.starts {
            let window = Window::new(now, Timestamp::MAX);
            pauses.under_way =
                Some(Pause { pid, thread, window, generation: collection.generation });
        } else {
            self.ended.pauses.extend(pauses.end(&thread, now));
        }
    }

    fn add_run_stack(&mut self, now: Timestamp, sample: &CpuSample) {
        if let Some(tracked) = self.threads.get_mut(sample.tid)
            && let Some(stack) = &sample.stack
        {
            tracked.data.add_sample(RunSample { time: now, stack: self.frame_filter.apply(stack) });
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
