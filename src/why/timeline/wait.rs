//! One wait, and the state of a thread at one time.

use std::sync::Arc;

use super::lock::LockId;
use super::objects::ObjectId;
use super::site::SiteId;
use crate::account::Interval;
use crate::known_frames::KernelCause;
use crate::model::{Activity, Call, Cpu, Nanos, Stack, Tid, Timestamp, WakeContext, Window};
use crate::model::{Arrival, FileUse, Site};
use crate::why::report::Clipped;

/// What a thread is blocked on, as far as the capture tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockedOn {
    pub call: Option<Call>,
    /// This may also be a mere signal, such as a condvar.
    pub lock: Option<LockId>,
    /// The file, or the other end of the socket, if that has a name.
    pub object: Option<ObjectId>,
    pub cause: Option<KernelCause>,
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
    /// A target's block has one once it has ended.
    pub site: Option<SiteId>,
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
    /// It is a new thread's wait for its first turn.
    pub is_birth: bool,
    pub registers: Site,
    pub file: Option<FileUse>,
    /// What the connected TCP socket that ended it had to tell.
    pub arrival: Option<Arrival>,
    /// It is in an epoll, and a client's socket or a listening one ended it.
    pub is_ended_by_client: bool,
    /// A thaw ended it. The thread was frozen in its sleep, at this time at the earliest.
    pub frozen_since: Option<Timestamp>,
}

impl Wait {
    /// Whether the thread had just sent something on its socket, or woken the thread that ends this.
    pub fn follows_request(&self) -> bool {
        match self.file.and_then(|file| file.turn) {
            Some(turn) => turn.awaits_answer,
            None => self.woke_last.is_some() && self.woke_last == self.state.waker,
        }
    }

    /// Makes the frozen part of a sleep a wait of its own, and returns the sleep before it.
    pub fn split_off_before_freeze(&mut self) -> Option<Self> {
        let since = self.frozen_since.take()?.clamp(self.window.start, self.ready);
        let mut before = self.clone();
        before.window.end = since;
        before.ready = since;
        before.blocked = self.blocked.min(since - self.window.start);
        before.state.waker = None;
        before.woken_in = None;
        self.window.start = since;
        self.clipped.start = false;
        self.blocked = self.blocked - before.blocked;
        self.state.blocked_on.lock = None;
        self.state.blocked_on.cause = Some(KernelCause::Freezer);
        Some(before)
    }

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
            state.site = self.state.site;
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
