//! Follows every thread of an event stream through its intervals.

use std::collections::hash_map::{Entry, VacantEntry};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Clock, Interval};
use crate::model::{Activity, Recovery, Wake, WakeStage};
use crate::model::{Cpu, Event, EventKind, Ready, Role, Serial, Switch, Thread, Tid, Timestamp};

/// No event tells of a bystander's exit, so only the most recent are kept.
const KEPT_BYSTANDERS: usize = 8_192;

/// A live thread, and what an observer keeps about it.
#[derive(Debug)]
pub struct Tracked<T> {
    pub serial: Serial,
    pub thread: Arc<Thread>,
    pub clock: Clock,
    /// Where it last ran, or is queued.
    pub cpu: Cpu,
    /// Its latest interval on either side of the CPU has an event missing.
    pub damaged: bool,
    /// When a listing last found it on a CPU.
    found_on_cpu: Option<Timestamp>,
    /// The CPU that it was last switched to, until it is switched out.
    entered: Option<Cpu>,
    /// Another task has been seen on the CPU that it entered, so its switch-out is missing.
    displaced: bool,
    pub data: T,
}

/// Is told of each interval as it ends.
pub trait Observer<T> {
    fn switched_in(&mut self, thread: &mut Tracked<T>, wait: &Interval);
    fn switched_out(&mut self, thread: &mut Tracked<T>, run: &Interval, switch: &Switch);
    /// The thread moved while events were lost. Nothing is known of `gap`, and its open interval
    /// begins after that.
    fn skipped(&mut self, thread: &mut Tracked<T>, gap: &Interval);
    /// The thread has exited, or its tid has been seen to belong to another.
    fn retired(&mut self, thread: Tracked<T>);
}

#[derive(Clone, Copy, Debug, Default)]
struct CpuState {
    /// Nothing is known of the CPU before this, unless a listing tells.
    first_event: Option<Timestamp>,
    /// Whom it last switched to.
    occupant: Option<Tid>,
}

#[derive(Debug)]
pub struct Tracker<T> {
    /// The clock of a thread that has had no event.
    first_clock: Clock,
    ready: Option<Ready>,
    threads: FxHashMap<Tid, Tracked<T>>,
    cpus: Vec<CpuState>,
    /// Events are missing until then.
    lossy_until: Option<Timestamp>,
    /// The previous description of the thread that was described last.
    replaced: Option<Arc<Thread>>,
    next_serial: u64,
    /// The number of threads at which old bystanders are forgotten.
    crowded_at: usize,
}

impl<T: Default> Tracker<T> {
    pub fn new(start: Timestamp, ready: Option<Ready>) -> Self {
        Self {
            first_clock: Clock::unseen(start),
            ready,
            threads: FxHashMap::default(),
            cpus: Vec::new(),
            lossy_until: None,
            replaced: None,
            next_serial: 0,
            crowded_at: 2 * KEPT_BYSTANDERS,
        }
    }

    pub fn get(&self, tid: Tid) -> Option<&Tracked<T>> {
        self.threads.get(&tid)
    }

    pub fn get_mut(&mut self, tid: Tid) -> Option<&mut Tracked<T>> {
        self.threads.get_mut(&tid)
    }

    pub fn threads(&self) -> impl Iterator<Item = &Tracked<T>> {
        self.threads.values()
    }

    pub fn threads_mut(&mut self) -> impl Iterator<Item = &mut Tracked<T>> {
        self.threads.values_mut()
    }

    pub fn apply(&mut self, event: &Event, observer: &mut impl Observer<T>) {
        if self.lossy_until.is_some_and(|until| event.time > until) {
            self.lossy_until = None;
        }
        if let EventKind::Listed { tid, activity: Activity::Unknown } = event.kind {
            if tid.is_thread() {
                self.track(tid).clock.doubt();
            }
            return;
        }
        self.cpu(event.cpu).first_event.get_or_insert(event.time);
        match &event.kind {
            EventKind::Switch(switch) => self.switch(event, switch, observer),
            EventKind::Wake(wake) if wake.tid.is_thread() => self.wake(event.time, wake, observer),
            EventKind::Thread(thread) if thread.tid.is_thread() => {
                let tracked = self.track(thread.tid);
                let replaced = std::mem::replace(&mut tracked.thread, Arc::clone(thread));
                self.replaced = Some(replaced);
                if self.threads.len() >= self.crowded_at {
                    self.forget_bystanders(event.time, thread.tid, observer);
                }
            }
            EventKind::Listed { tid, activity } if tid.is_thread() => {
                let tracked = self.track(*tid);
                tracked.clock.listed(*activity);
                tracked.found_on_cpu = (*activity == Activity::Running).then_some(event.time);
                tracked.cpu = event.cpu;
            }
            EventKind::Migration(migration) => {
                if let Some(tracked) = self.threads.get_mut(&migration.tid) {
                    tracked.cpu = migration.to;
                }
            }
            EventKind::Loss { until, .. } => {
                if self.lossy_until.is_none() {
                    self.threads.values_mut().for_each(|tracked| tracked.clock.lose_track());
                }
                // A thread that appears later may have had events among the lost.
                self.first_clock.lose_track();
                self.lossy_until = self.lossy_until.max(Some(*until));
            }
            // While a loss lasts, the thread could move on unseen.
            EventKind::Recovery(recovery) if self.lossy_until.is_none() => {
                self.recover(event.cpu, recovery, observer);
            }
            _ => {}
        }
    }

    fn switch(&mut self, event: &Event, switch: &Switch, observer: &mut impl Observer<T>) {
        let CpuState { first_event, occupant } = *self.cpu(event.cpu);
        self.cpu(event.cpu).occupant = Some(switch.next);
        let on_cpu = occupant.map(|tid| tid == switch.prev);
        if let Some(other) = occupant.filter(|&tid| tid != switch.prev)
            && let Some(other) = self.threads.get_mut(&other)
        {
            other.displaced |= other.entered == Some(event.cpu);
        }
        let (ready, lossy) = (self.ready, self.lossy_until.is_some());
        if switch.prev.is_thread() {
            let prev = self.track(switch.prev);
            let is_unlisted = prev.clock.is_unlisted();
            let mut run = prev.clock.switch_out(event.time, switch.state, on_cpu);
            if is_unlisted && run.first == Activity::Running {
                run = run.running_only_from(first_event.unwrap_or(event.time));
            }
            prev.entered = None;
            prev.displaced = false;
            prev.cpu = event.cpu;
            prev.damaged |= run.damaged;
            observer.switched_out(prev, &run, switch);
            prev.damaged = false;
            if lossy || prev.thread.role == Role::Bystander {
                prev.clock.lose_track();
            }
            if switch.state.is_final() {
                self.threads.remove(&switch.prev).into_iter().for_each(|t| observer.retired(t));
            }
        }
        if switch.next.is_thread() {
            let next = self.track(switch.next);
            let wait = next.clock.switch_in(event.time, ready);
            (next.cpu, next.damaged) = (event.cpu, wait.damaged);
            next.entered = Some(event.cpu);
            next.displaced = false;
            observer.switched_in(next, &wait);
            if lossy || next.thread.role == Role::Bystander {
                next.clock.lose_track();
            }
        }
    }

    fn wake(&mut self, now: Timestamp, wake: &Wake, observer: &mut impl Observer<T>) {
        match (wake.stage, self.ready) {
            (WakeStage::New, _) => {
                let earlier = self.threads.remove(&wake.tid);
                let replaced = self.replaced.take().filter(|thread| thread.tid == wake.tid);
                let is_lossy = self.lossy_until.is_some();
                let tracked = self.track(wake.tid);
                (tracked.clock, tracked.cpu) = (Clock::created(now), wake.target_cpu);
                if is_lossy {
                    tracked.clock.lose_track();
                }
                if let Some(mut earlier) = earlier {
                    // The description that came just before is the new thread's.
                    tracked.thread = Arc::clone(&earlier.thread);
                    earlier.thread = replaced.unwrap_or(earlier.thread);
                    observer.retired(earlier);
                }
            }
            (WakeStage::Wakeup, Some(Ready::Wakeup)) | (WakeStage::Waking, Some(Ready::Waking)) => {
                let tracked = self.track(wake.tid);
                // An interrupt may wake the very thread that it interrupts.
                if wake.current != wake.tid || !tracked.clock.is_unseen() {
                    tracked.clock.wake(now, wake.throttled);
                }
                tracked.cpu = wake.target_cpu;
            }
            _ => {}
        }
    }

    #[cold]
    fn recover(&mut self, cpu: Cpu, recovery: &Recovery, observer: &mut impl Observer<T>) {
        // A part of a recording may begin after the time that the recovery reaches back to.
        let start = self.first_clock.open(recovery.since).start;
        let recovery = Recovery {
            since: recovery.since.max(start),
            since_switch: recovery.since_switch && recovery.since >= start,
            ..*recovery
        };
        let Some(tracked) = self.threads.get_mut(&recovery.tid) else { return };
        let Some(gap) = tracked.clock.recover(&recovery) else { return };
        if gap.start < gap.end {
            observer.skipped(tracked, &gap);
        }
        let is_running = recovery.activity == Activity::Running;
        tracked.cpu = cpu;
        tracked.entered = is_running.then_some(cpu);
        tracked.displaced = false;
        if tracked.clock.is_on_cpu() {
            self.cpu(cpu).occupant = Some(recovery.tid);
        }
    }

    #[cold]
    fn forget_bystanders(&mut self, now: Timestamp, newest: Tid, observer: &mut impl Observer<T>) {
        let bystanders = self.threads.values().filter(|t| t.thread.role == Role::Bystander);
        let mut by_age: Vec<_> =
            bystanders.map(|t| (t.clock.open(now).start, t.serial, t.thread.tid)).collect();
        by_age.sort_unstable();
        for (.., tid) in by_age.into_iter().rev().skip(KEPT_BYSTANDERS).filter(|t| t.2 != newest) {
            self.threads.remove(&tid).into_iter().for_each(|tracked| observer.retired(tracked));
        }
        self.crowded_at = self.threads.len() + KEPT_BYSTANDERS.max(self.threads.len() / 2);
    }

    #[inline]
    fn cpu(&mut self, Cpu(number): Cpu) -> &mut CpuState {
        let index = usize::from(number);
        if index >= self.cpus.len() {
            self.cpus.resize(index + 1, CpuState::default());
        }
        &mut self.cpus[index]
    }

    #[inline(always)]
    fn track(&mut self, tid: Tid) -> &mut Tracked<T> {
        match self.threads.entry(tid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => Tracked::add(place, &mut self.next_serial, self.first_clock),
        }
    }
}

impl<T> Tracked<T> {
    /// The interval that the end of a report cuts.
    pub fn open_at_end(&self, end: Timestamp) -> Interval {
        if self.displaced && self.clock.is_on_cpu() {
            return self.clock.unknown(end);
        }
        self.clock.open_as_listed(end, self.found_on_cpu == Some(end))
    }
}

impl<T: Default> Tracked<T> {
    #[cold]
    fn add<'a>(place: VacantEntry<'a, Tid, Self>, serial: &mut u64, clock: Clock) -> &'a mut Self {
        *serial += 1;
        let thread = Arc::new(Thread::unnamed(*place.key()));
        place.insert(Self {
            serial: Serial(*serial),
            thread,
            clock,
            cpu: Cpu::default(),
            damaged: false,
            found_on_cpu: None,
            entered: None,
            displaced: false,
            data: T::default(),
        })
    }
}
