//! What is remembered of one thread.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::history::History;
use super::locks::LockId;
use crate::account::{Interval, Tracked};
use crate::model::{
    Activity, Call, Cpu, Nanos, Priority, Serial, Stack, Thread, Tid, TimeSpent, Timestamp,
    WakeContext, Window,
};

/// On-CPU samples that are kept of each thread.
const SAMPLES: usize = 64;

/// A thread as a key: the same whatever it is called at the time, and not the next with its tid.
#[derive(Clone, Debug)]
pub struct Who(pub Arc<Thread>, pub Serial);

impl Who {
    pub fn of(tracked: &Tracked<Actor>) -> Self {
        Self(Arc::clone(&tracked.thread), tracked.serial)
    }

    pub fn id(&self) -> (Tid, Serial) {
        (self.0.tid, self.1)
    }
}

impl PartialEq for Who {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Who {}

impl Hash for Who {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.tid.hash(state);
    }
}

/// What a thread blocks in, as far as the capture tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Via {
    pub call: Option<Call>,
    pub lock: Option<LockId>,
}

/// The call in which a thread is about to block.
#[derive(Clone, Copy, Debug, Default)]
pub struct NextCall {
    pub via: Via,
    pub has_timeout: bool,
    pub is_handover: bool,
}

/// What a thread does for a span of time.
#[derive(Clone, Debug, Default)]
pub struct Doing {
    pub activity: Activity,
    pub cpu: Cpu,
    pub via: Via,
    /// The thread that ends this block; `None` for an interrupt.
    pub waker: Option<Tid>,
    pub stack: Option<Arc<Stack>>,
}

impl Doing {
    pub fn is_disk(&self) -> bool {
        self.activity.is_disk(self.via.call)
    }

    /// What holds of this wait in one part of an interval.
    fn during(&self, activity: Activity, cpu: Cpu) -> Self {
        let (via, waker) =
            if activity.is_blocked() { (self.via, self.waker) } else { Default::default() };
        let waits = activity.is_blocked() || activity.is_queued();
        Self { activity, cpu, via, waker, stack: self.stack.as_ref().filter(|_| waits).cloned() }
    }
}

/// The time from a switch-out to the next switch-in, or several such that timeouts divide.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    pub window: Window,
    /// Where the blocked part ends and the queued part begins.
    pub ready: Timestamp,
    /// The length of the blocked part, without any runs between timeouts.
    pub blocked: Nanos,
    /// Of the blocked part, but with the stack of the whole.
    pub doing: Doing,
    pub queued_as: Activity,
    pub has_timeout: bool,
    /// It is only a step in passing on the GIL, of a few microseconds.
    pub is_handover: bool,
    pub woken_in: Option<WakeContext>,
    /// Whom the thread last woke before it blocked.
    pub asked: Option<Tid>,
    /// Who took its CPU.
    pub successor: Option<Tid>,
    /// The time that its stack stands for.
    pub weight: Nanos,
    /// It is cut by the start of the capture, or by the end.
    pub cut: [bool; 2],
}

impl Wait {
    pub fn blocked_window(&self) -> Window {
        Window::new(self.window.start, self.ready)
    }

    pub fn queued_window(&self) -> Window {
        Window::new(self.ready, self.window.end)
    }

    /// Fills in the times.
    pub fn over(mut self, interval: &Interval, cpu: Cpu) -> Self {
        let is_queued = interval.second.is_queued();
        self.window =
            Window::new(interval.start, if is_queued { interval.end } else { interval.split });
        (self.ready, self.queued_as, self.cut[0]) =
            (interval.split, interval.second, !interval.whole);
        (self.doing.activity, self.doing.cpu) = (interval.first, cpu);
        if interval.first.is_blocked() {
            self.blocked = interval.split - interval.start;
        }
        self
    }
}

#[derive(Debug, Default)]
pub struct Actor {
    pub history: History<Doing>,
    /// Later time is not in the history yet.
    recorded_until: Timestamp,
    /// The wait that is under way or to come, without its times.
    pub wait: Wait,
    pub next_call: Option<NextCall>,
    pub listed_at: Option<Timestamp>,
    pub last_woken: Option<Tid>,
    pub priority: Option<Priority>,
    pub samples: VecDeque<(Timestamp, Arc<Stack>)>,
    pub time: TimeSpent,
    /// The waits in which its stack has shown it to be a runtime's thread without work.
    pub rests_in: Vec<Via>,
}

impl Actor {
    /// The parts of an interval that the history lacks, in order.
    pub fn unrecorded(
        &self,
        interval: &Interval,
        cpu: Cpu,
    ) -> impl Iterator<Item = (Window, Doing)> + use<'_> {
        let parts = interval.parts().into_iter();
        parts.filter_map(move |(activity, part)| {
            Some((self.lacks(part)?, self.wait.doing.during(activity, cpu)))
        })
    }

    /// Adds an interval to the history and, if it `counts`, to the thread's time.
    pub fn record(&mut self, interval: &Interval, cpu: Cpu, counts: bool) {
        for (activity, part) in interval.parts() {
            let Some(part) = self.lacks(part) else { continue };
            self.time[activity] += if counts { part.length() } else { Nanos::ZERO };
            self.history.push(part, self.wait.doing.during(activity, cpu));
        }
        self.recorded_until = self.recorded_until.max(interval.end);
    }

    fn lacks(&self, part: Window) -> Option<Window> {
        let start = part.start.max(self.recorded_until);
        (start < part.end).then(|| Window::new(start, part.end))
    }

    /// Those that it waits for, or is about to.
    pub fn locks(&self) -> impl Iterator<Item = LockId> {
        self.wait.doing.via.lock.into_iter().chain(self.next_call.and_then(|call| call.via.lock))
    }

    /// Newest first.
    pub fn samples_in(
        &self,
        window: Window,
    ) -> impl Iterator<Item = &(Timestamp, Arc<Stack>)> + Clone {
        (self.samples.iter().rev())
            .skip_while(move |sample| sample.0 > window.end)
            .take_while(move |sample| sample.0 >= window.start)
    }

    pub fn add_sample(&mut self, time: Timestamp, stack: &Arc<Stack>) {
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((time, Arc::clone(stack)));
    }
}
