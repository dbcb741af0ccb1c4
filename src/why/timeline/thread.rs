//! What is remembered of one thread.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::lock::LockId;
use super::site_table::ThreadSites;
use super::wait::{BlockedOn, ThreadState, Wait};
use crate::account::{Interval, Tracked};
use crate::model::{
    Cpu, FileUse, Nanos, Pid, Priority, Serial, Site, Stack, Thread, Tid, TimeSpent, Timestamp,
    Window,
};
use crate::why::stats::History;

/// This many of each thread's latest on-CPU samples are kept.
const KEPT_SAMPLES: usize = 64;
/// A runtime's thread rests on no more futexes than this.
const KEPT_IDLE_WAITS: usize = 4;

/// The first so many threads that outgrow a brief history get a long one.
const LONG_HISTORIES: usize = 1024;
/// So does any further thread whose brief history would be exact for less than this.
const LEAST_REACH: Nanos = Nanos::millis(20);

/// Counts the live threads that have a long history. In a larger crowd of threads each switches
/// seldom, and a brief history tells enough.
#[derive(Debug, Default)]
pub struct LongHistories(usize);

impl LongHistories {
    pub fn release(&mut self, history: &ThreadHistory) {
        self.0 -= usize::from(history.is_long);
    }
}

/// A thread as a key. It stays the same when the thread is renamed, and differs for a later
/// thread with the same tid.
#[derive(Clone, Debug)]
pub struct ThreadKey {
    pub thread: Arc<Thread>,
    pub serial: Serial,
}

impl ThreadKey {
    pub(super) fn of(tracked: &Tracked<ThreadHistory>) -> Self {
        Self { thread: Arc::clone(&tracked.thread), serial: tracked.serial }
    }

    /// Stands for the idle task, or for a thread that no event has introduced.
    pub(super) fn untracked(tid: Tid) -> Self {
        Self { thread: Arc::new(Thread::unnamed(tid)), serial: Serial(0) }
    }

    /// Stands for a process that has been looked up, and that no event has introduced.
    pub fn of_unseen_process(pid: Pid) -> Self {
        Self {
            thread: Arc::new(Thread { pid: Some(pid), ..Thread::unnamed(Tid(pid.0)) }),
            serial: Serial(0),
        }
    }

    fn identity(&self) -> (Tid, Serial) {
        (self.tid, self.serial)
    }
}

impl Deref for ThreadKey {
    type Target = Thread;

    fn deref(&self) -> &Thread {
        &self.thread
    }
}

impl PartialEq for ThreadKey {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ThreadKey {}

impl Ord for ThreadKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for ThreadKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for ThreadKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.tid.hash(state);
    }
}

/// The call in which a thread is about to block. It is told just before the switch.
#[derive(Clone, Copy, Debug, Default)]
pub struct NextCall {
    pub blocked_on: BlockedOn,
    pub has_timeout: bool,
    pub is_handover: bool,
    pub registers: Site,
    pub file: Option<FileUse>,
}

/// The stack of a thread while it ran.
#[derive(Clone, Debug)]
pub struct RunSample {
    pub time: Timestamp,
    pub stack: Arc<Stack>,
}

#[derive(Debug, Default)]
pub struct ThreadHistory {
    pub states: History<ThreadState>,
    /// Later time is not in `states` yet.
    pub recorded_until: Timestamp,
    /// The wait that is under way or is to come. It has no times yet.
    pub wait: Wait,
    pub next_call: Option<NextCall>,
    pub listed_at: Option<Timestamp>,
    /// The thread that it has woken last in its current run.
    pub last_woken: Option<Tid>,
    pub priority: Option<Priority>,
    /// Its time in the current window, up to `recorded_until`.
    pub time: TimeSpent,
    /// The waits in which its stack has shown it to be a runtime's thread without work.
    pub runtime_idle_waits: Vec<BlockedOn>,
    pub sites: ThreadSites,
    /// When it last left a CPU.
    pub last_ran: Timestamp,
    samples: VecDeque<RunSample>,
    /// Its history may grow past a brief one.
    is_long: bool,
}

impl ThreadHistory {
    /// The parts of an interval that are not in `states` yet, in order.
    pub fn unrecorded(
        &self,
        interval: &Interval,
        cpu: Cpu,
    ) -> impl Iterator<Item = (Window, ThreadState)> + use<'_> {
        interval.parts().into_iter().filter_map(move |(activity, part)| {
            Some((self.unrecorded_part(part)?, self.wait.state_while(activity, cpu)))
        })
    }

    /// Adds an interval to the thread's states, and what of it lies in `counted` to its time.
    pub fn record(
        &mut self,
        interval: &Interval,
        cpu: Cpu,
        counted: Window,
        long: &mut LongHistories,
    ) {
        for (activity, part) in interval.parts() {
            if let Some(part) = self.unrecorded_part(part) {
                self.time[activity] += part.clip(counted).length();
                self.make_room(part.end, long);
                self.states.push(part, self.wait.state_while(activity, cpu));
            }
        }
        self.recorded_until = self.recorded_until.max(interval.end);
    }

    fn make_room(&mut self, now: Timestamp, long: &mut LongHistories) {
        let Some(kept_from) = self.states.outgrows_briefness_from().filter(|_| !self.is_long)
        else {
            return;
        };
        self.is_long = long.0 < LONG_HISTORIES || now - kept_from < LEAST_REACH;
        if self.is_long {
            long.0 += 1;
        } else {
            self.states.merge_two(now);
        }
    }

    fn unrecorded_part(&self, part: Window) -> Option<Window> {
        let start = part.start.max(self.recorded_until);
        (start < part.end).then(|| Window::new(start, part.end))
    }

    /// The locks that it waits for, or is about to.
    pub fn awaited_locks(&self) -> impl Iterator<Item = LockId> {
        let next = self.next_call.and_then(|call| call.blocked_on.lock);
        self.wait.state.blocked_on.lock.into_iter().chain(next)
    }

    /// The samples that fell in a window, the latest first.
    pub fn samples_in(&self, window: Window) -> impl Iterator<Item = &RunSample> + Clone {
        (self.samples.iter().rev())
            .skip_while(move |sample| sample.time > window.end)
            .take_while(move |sample| sample.time >= window.start)
    }

    pub fn add_sample(&mut self, sample: RunSample) {
        if self.samples.len() == KEPT_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
    }

    pub fn add_runtime_idle_wait(&mut self, blocked_on: BlockedOn) {
        self.runtime_idle_waits.truncate(KEPT_IDLE_WAITS - 1);
        self.runtime_idle_waits.insert(0, blocked_on);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::account::{Clock, Phase};
    use crate::model::Activity;

    /// How many states are kept of a thread that has had 50 of this length.
    fn kept_states(length: Nanos, long: &mut LongHistories) -> usize {
        let mut history = ThreadHistory::default();
        for start in (0..50).map(|step| Timestamp(length.0 * step)) {
            let sleep = Clock::new(Phase::Off, start, Activity::Sleep).open(start + length);
            history.record(&sleep, Cpu(0), Window::ALWAYS, long);
        }
        history.states.during(Window::ALWAYS).count()
    }

    #[test]
    fn in_a_crowd_only_a_thread_that_switches_often_has_a_long_history() {
        let mut long = LongHistories(LONG_HISTORIES - 1);
        assert_eq!(kept_states(Nanos::millis(50), &mut long), 50);
        assert_eq!(kept_states(Nanos::millis(50), &mut long), 16);
        assert_eq!(kept_states(Nanos::millis(1), &mut long), 50);
    }
}
