//! Follows the events, and remembers enough of the past to explain a wait when it ends.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::actor::{Actor, NextCall, Via, Wait, Who};
use super::deadlock::{self, Cycle};
use super::history::History;
use super::locks::{Lock, Locks};
use super::python::Collector;
use crate::account::{Interval, Observer, Tracked, Tracker};
use crate::analysis::abridge::Abridger;
use crate::known_frames::is_runtime_at_rest;
use crate::model::{
    Activity, Blocking, Cpu, Event, EventKind, Header, Ready, Switch, Target, Thread, Tid,
    TimeSpent, Timestamp,
};
use crate::model::{Pid, Serial};
use crate::model::{WaitSample, Wake, WakeContext, WakeStage, Window};

/// Threads that have exited are remembered up to this number, as one may have woken another last.
const GRAVES: usize = 256;
/// A lock is followed back through this many forks.
const GENERATIONS: usize = 16;
/// A runtime's thread rests on no more futexes than this.
const RESTING_PLACES: usize = 4;

/// Who has run on one CPU.
#[derive(Debug, Default)]
pub struct Lane {
    history: History<Tid>,
    current: Option<Tid>,
    since: Timestamp,
}

impl Lane {
    /// Newest first.
    pub fn during(&self, window: Window) -> impl Iterator<Item = (Window, Tid)> {
        let open = Window::new(self.since, Timestamp::MAX).clip(window);
        let open = (open.start < open.end).then_some((open, self.current.unwrap_or(Tid::UNKNOWN)));
        open.into_iter().chain(self.history.during(window).map(|(span, &tid)| (span, tid)))
    }
}

#[derive(Debug)]
pub struct World {
    pub tracker: Tracker<Actor>,
    pub lanes: Vec<Lane>,
    pub locks: Locks,
    pub collectors: FxHashMap<Pid, Collector>,
    abridger: Abridger,
    pub log: Log,
    /// Deadlocks that a signal or an exit has ended.
    pub broken_cycles: Vec<Cycle>,
    /// The wake event that names the waker.
    waker_stage: WakeStage,
    start: Timestamp,
}

/// What the tracker reports.
#[derive(Debug, Default)]
pub struct Log {
    /// Waits that have just ended. Their stacks follow, at the same time.
    pub ended: Vec<(Who, Wait)>,
    /// The time of targets that have exited.
    pub exited: Vec<(Who, TimeSpent)>,
    pub target: Target,
    graves: FxHashMap<Tid, Tracked<Actor>>,
    burials: VecDeque<Tid>,
}

impl World {
    pub fn new(header: &Header, target: &Target, native: bool) -> Self {
        Self {
            tracker: Tracker::new(header.start, header.contents.ready(Ready::Wakeup)),
            lanes: Vec::new(),
            locks: Locks::default(),
            collectors: FxHashMap::default(),
            abridger: Abridger::unless(native),
            log: Log { target: target.clone(), ..Log::default() },
            broken_cycles: Vec::new(),
            waker_stage: if header.contents.wakings {
                WakeStage::Waking
            } else {
                WakeStage::Wakeup
            },
            start: header.start,
        }
    }

    /// A live thread, or one that has exited lately.
    pub fn tracked(&self, tid: Tid) -> Option<&Tracked<Actor>> {
        self.tracker.get(tid).or_else(|| self.log.graves.get(&tid))
    }

    pub fn who(&self, tid: Tid) -> Who {
        self.tracked(tid).map_or_else(|| Who(Arc::new(Thread::unnamed(tid)), Serial(0)), Who::of)
    }

    /// The thread that a lock's memory names, if it can be the owner, and since when.
    pub fn owner_of(&self, lock: &Lock) -> Option<(Tid, Timestamp)> {
        let (tid, since) = lock.named_owner()?;
        let owner = &self.tracked(tid)?.thread;
        let can_own = !owner.in_kernel && (!lock.is_private || owner.pid == lock.pid);
        can_own.then_some((tid, since))
    }

    /// The thread of an ancestor process that held a private lock when it was copied by fork.
    pub fn inherited_from(&self, lock: &Lock) -> Option<Arc<Thread>> {
        let (tid, _) = lock.named_owner().filter(|_| lock.is_private)?;
        let owner = &self.tracked(tid)?.thread;
        let parent_of = |pid: &Pid| self.tracked(Tid(pid.0))?.thread.parent;
        let mut ancestors =
            std::iter::successors(parent_of(&lock.pid?), parent_of).take(GENERATIONS);
        ancestors.any(|pid| Some(pid) == owner.pid).then(|| Arc::clone(owner))
    }

    /// The wait that a thread is in, as if it ended now.
    pub fn open_wait(tracked: &Tracked<Actor>, now: Timestamp) -> Option<Wait> {
        let interval = tracked.open_at_end(now);
        let is_waiting = interval.first.is_blocked() || interval.first.is_queued();
        let mut wait =
            is_waiting.then(|| tracked.data.wait.clone().over(&interval, tracked.cpu))?;
        wait.cut[1] = true;
        Some(wait)
    }

    pub fn apply(&mut self, event: &Event) {
        let now = event.time;
        match &event.kind {
            EventKind::Switch(switch) => self.switch(event, switch),
            EventKind::Wake(wake) if wake.stage == self.waker_stage => self.wake(now, wake),
            EventKind::Wake(wake) if wake.stage == WakeStage::New => {
                self.locks.forget_process(Pid(wake.tid.0));
            }
            EventKind::Migration(migration) => {
                // So that each part of a delay is laid to the CPU that caused it.
                if let Some(tracked) = self.tracker.get_mut(migration.tid) {
                    let open = tracked.clock.open(now);
                    if open.split < open.end {
                        tracked.data.record(
                            &open,
                            migration.from,
                            self.log.target.has_cpu(migration.from),
                        );
                    }
                }
            }
            EventKind::Blocking(blocking) => self.block(now, blocking),
            EventKind::Collection(collection) => self.collect(now, collection),
            EventKind::FutexName(name) => self.locks.learn(name),
            EventKind::WaitSample(sample) => self.add_stack(now, sample),
            EventKind::CpuSample(sample) => {
                if let (Some(tracked), Some(stack)) =
                    (self.tracker.get_mut(sample.tid), &sample.stack)
                {
                    tracked.data.add_sample(now, &self.abridger.abridge(stack));
                }
            }
            _ => {}
        }
        self.tracker.apply(event, &mut self.log);
        if let EventKind::Listed { tid, activity } = event.kind {
            self.tracker
                .get_mut(tid)
                .into_iter()
                .for_each(|tracked| tracked.data.listed_at = Some(now));
            if activity == Activity::Running {
                self.lane(event.cpu).current.get_or_insert(tid);
            }
        }
    }

    fn lane(&mut self, cpu: Cpu) -> &mut Lane {
        let (index, since) = (usize::from(cpu.0), self.start);
        if index >= self.lanes.len() {
            self.lanes.resize_with(index + 1, || Lane { since, ..Lane::default() });
        }
        &mut self.lanes[index]
    }

    fn switch(&mut self, event: &Event, switch: &Switch) {
        let start = self.start;
        let lane = self.lane(event.cpu);
        let is_certain = lane.current == Some(switch.prev) || lane.since == start;
        lane.history.push(
            Window::new(lane.since, event.time),
            if is_certain { switch.prev } else { Tid::UNKNOWN },
        );
        (lane.current, lane.since) = (Some(switch.next), event.time);

        if let Some(next) = self.tracker.get_mut(switch.next) {
            next.data.priority = Some(switch.next_priority);
            // The lock may pass to it without another wake.
            let doing = &next.data.wait.doing;
            if let Some(lock) =
                doing.waker.and(doing.via.lock).and_then(|id| self.locks.get_mut(id))
            {
                lock.owner = None;
            }
        }
    }

    fn wake(&mut self, now: Timestamp, wake: &Wake) {
        let by_task = wake.context == WakeContext::Task
            && wake.current.is_thread()
            && wake.current != wake.tid;
        let mut waker = by_task.then_some(wake.current);
        let Some(woken) = self.tracker.get(wake.tid) else { return };
        let id =
            woken.data.wait.doing.via.lock.filter(|_| woken.clock.open(now).first.is_blocked());
        let is_gil = self.locks.is_gil(id);
        if is_gil && !woken.data.wait.has_timeout {
            // This wake releases nothing.
            self.tracker
                .get_mut(wake.tid)
                .into_iter()
                .for_each(|woken| woken.data.wait.is_handover = true);
            return;
        }
        let owner = id.and_then(|id| self.owner_of(self.locks.get(id)?)).filter(|_| !is_gil);
        if owner.is_some_and(|(owner, since)| waker != Some(owner) && now - since >= deadlock::AGE)
        {
            // Only the owner can release it, so this is a signal, a timeout or the process's end.
            let cycle = deadlock::cycle_through(self, wake.tid, now);
            self.broken_cycles.extend(cycle.filter(|cycle| !self.broken_cycles.contains(cycle)));
            waker = None;
        }
        if let Some((lock, waker)) = id.and_then(|id| self.locks.get_mut(id)).zip(waker) {
            let resumed = self.tracker.get(waker).map_or(now, |waker| waker.clock.open(now).start);
            lock.wake(wake.tid, waker, Window::new(resumed, now));
        }
        if let Some(woken) = self.tracker.get_mut(wake.tid) {
            (woken.data.wait.doing.waker, woken.data.wait.woken_in) = (waker, Some(wake.context));
        }
        if let Some(waker) = waker.and_then(|tid| self.tracker.get_mut(tid)) {
            waker.data.last_woken = Some(wake.tid);
        }
    }

    fn block(&mut self, now: Timestamp, blocking: &Blocking) {
        let Some(Tracked { thread, data: actor, .. }) = self.tracker.get_mut(blocking.tid) else {
            return;
        };
        let is_listed = actor.listed_at.take() == Some(now);
        let is_new = !is_listed || actor.wait.doing.via.call.is_none();
        let lock = thread.is_target().then(|| self.locks.awaited(blocking, now, is_new)).flatten();
        let via = Via { call: Some(blocking.call), lock };
        let has_timeout = blocking.futex.is_some_and(|futex| futex.timed);
        if !is_listed {
            let is_handover = !has_timeout && self.locks.is_gil(lock);
            actor.next_call = Some(NextCall { via, has_timeout, is_handover });
        } else if is_new {
            (actor.wait.doing.via, actor.wait.has_timeout) = (via, has_timeout);
        }
    }

    fn add_stack(&mut self, now: Timestamp, sample: &WaitSample) {
        let (Some(Tracked { clock, data: actor, .. }), Some(stack)) =
            (self.tracker.get_mut(sample.tid), &sample.stack)
        else {
            return;
        };
        let open = clock.open(now);
        let (wait, start) = match self.log.ended.iter_mut().find(|(who, _)| who.0.tid == sample.tid)
        {
            Some((_, wait)) => {
                let start = wait.window.start;
                (wait, start)
            }
            None if open.first != Activity::Running => (&mut actor.wait, open.start),
            // The thread is no target, but a recording has its stack.
            None => (&mut Wait::default(), now - sample.length()),
        };
        let doing = &mut wait.doing;
        doing.via.lock = self.locks.read_stack(stack, sample, doing);
        if !actor.rests_in.contains(&doing.via) && is_runtime_at_rest(stack) {
            actor.rests_in.truncate(RESTING_PLACES - 1);
            actor.rests_in.insert(0, doing.via);
        }
        let stack = &self.abridger.abridge(stack);
        (doing.stack, wait.weight) = (Some(Arc::clone(stack)), sample.weight);
        for recorded in actor.history.since_mut(start) {
            recorded.stack = Some(Arc::clone(stack));
            recorded.via.lock = doing.via.lock.filter(|_| recorded.activity.is_blocked());
        }
    }
}

impl Log {
    fn end_wait(&mut self, tracked: &mut Tracked<Actor>, interval: &Interval) {
        let wait = std::mem::take(&mut tracked.data.wait).over(interval, tracked.cpu);
        if tracked.thread.is_target() && self.target.has_cpu(tracked.cpu) {
            self.ended.push((Who::of(tracked), wait));
        }
    }
}

impl Observer<Actor> for Log {
    fn switched_in(&mut self, tracked: &mut Tracked<Actor>, wait: &Interval) {
        tracked.data.record(wait, tracked.cpu, self.target.has_cpu(tracked.cpu));
        self.end_wait(tracked, wait);
    }

    fn switched_out(&mut self, tracked: &mut Tracked<Actor>, run: &Interval, switch: &Switch) {
        tracked.data.record(run, tracked.cpu, self.target.has_cpu(tracked.cpu));
        if run.first.is_blocked() {
            // The switch-in reached no tracer.
            self.end_wait(tracked, run);
        }
        let actor = &mut tracked.data;
        let NextCall { via, has_timeout, is_handover } = actor.next_call.take().unwrap_or_default();
        // A waking may have overtaken this switch.
        let (waker, woken_in) = (actor.wait.doing.waker, actor.wait.woken_in);
        actor.wait = Wait {
            has_timeout,
            asked: actor.last_woken.take(),
            successor: Some(switch.next),
            ..Wait::default()
        };
        if switch.state.activity().is_blocked() {
            actor.wait.doing.via = via;
            if is_handover {
                actor.wait.is_handover = woken_in.is_some();
            } else {
                (actor.wait.doing.waker, actor.wait.woken_in) = (waker, woken_in);
            }
        }
        actor.priority = Some(switch.prev_priority);
    }

    fn retired(&mut self, tracked: Tracked<Actor>) {
        if tracked.data.time == TimeSpent::default() {
            return;
        }
        if tracked.thread.is_target() {
            self.exited.push((Who::of(&tracked), tracked.data.time));
        }
        self.burials.push_back(tracked.thread.tid);
        self.graves.insert(tracked.thread.tid, tracked);
        if let Some(oldest) =
            (self.burials.len() > GRAVES).then(|| self.burials.pop_front()).flatten()
        {
            self.graves.remove(&oldest);
        }
    }
}
