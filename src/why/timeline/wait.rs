//! One wait, and the state of a thread at one time.

use std::sync::Arc;

use super::lock::LockId;
use crate::account::Interval;
use crate::model::{Activity, Call, Cpu, Nanos, Stack, Tid, Timestamp, WakeContext, Window};
use crate::why::report::Clipped;

/// What a thread is blocked on, as far as the capture tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockedOn {
    pub call: Option<Call>,
    /// This may also be a mere signal, such as a condvar.
    pub lock: Option<LockId>,
}

/// What a thread does for a span of time.
#[derive(Clone, Debug, Default)]
pub struct ThreadState {
    pub activity: Activity,
    pub cpu: Cpu,
    pub blocked_on: BlockedOn,
    /// The thread that ends this block. An interrupt or a timeout leaves it `None`.
    pub waker: Option<Tid>,
    pub stack: Option<Arc<Stack>>,
}

impl ThreadState {
    pub fn running() -> Self {
        Self { activity: Activity::Running, ..Self::default() }
    }
}

/// The time from a switch-out to the next switch-in: first blocked, then queued for a CPU.
/// Either part may be empty. Waits that only timeouts divide are later joined into one.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    pub window: Window,
    pub clipped: Clipped,
    /// Where the blocked part ends and the queued part begins.
    pub ready: Timestamp,
    /// The length of the blocked part, without any runs between timeouts.
    pub blocked: Nanos,
    /// The state in the blocked part. Its stack holds for the queued part too.
    pub state: ThreadState,
    pub queued_as: Activity,
    pub has_timeout: bool,
    /// It is only a step of a few microseconds in passing on a lock that is taken in turns.
    pub is_handover: bool,
    pub woken_in: Option<WakeContext>,
    /// The thread that this one woke last before it blocked, as it would to send a request.
    pub woke_last: Option<Tid>,
    /// The thread that took its CPU.
    pub successor: Option<Tid>,
    /// The time that its stack stands for, which includes like waits that got no stack.
    pub stack_weight: Nanos,
}

impl Wait {
    pub fn blocked_window(&self) -> Window {
        Window::new(self.window.start, self.ready)
    }

    pub fn queued_window(&self) -> Window {
        Window::new(self.ready, self.window.end)
    }

    /// Fills in the times, once the accounting has them.
    pub(super) fn with_times(mut self, interval: &Interval, cpu: Cpu) -> Self {
        let end = if interval.second.is_queued() { interval.end } else { interval.split };
        self.window = Window::new(interval.start, end);
        self.clipped.start = !interval.whole;
        self.ready = interval.split;
        self.queued_as = interval.second;
        self.state.activity = interval.first;
        self.state.cpu = cpu;
        if interval.first.is_blocked() {
            self.blocked = interval.split - interval.start;
        }
        self
    }

    /// The state of the thread in one part of this wait, or in the run before it.
    pub(super) fn state_while(&self, activity: Activity, cpu: Cpu) -> ThreadState {
        let mut state = ThreadState { activity, cpu, ..ThreadState::default() };
        if activity.is_blocked() {
            state.blocked_on = self.state.blocked_on;
            state.waker = self.state.waker;
        }
        if activity.is_blocked() || activity.is_queued() {
            state.stack = self.state.stack.clone();
        }
        state
    }

    /// Cuts off the part that an earlier window has counted.
    pub fn clip_to_start_at(&mut self, start: Timestamp) {
        if self.window.start < start {
            let kept = (self.window.end - start).share_of(self.window.length());
            self.stack_weight = self.stack_weight.scaled(kept);
            self.window = Window::new(start, self.window.end.max(start));
            self.ready = self.ready.max(start);
            self.blocked = self.blocked.min(self.ready - start);
            self.clipped.start = true;
        }
    }
}
