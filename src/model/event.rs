//! The events of a capture. Sources deliver them in time order.

use std::sync::Arc;

use super::{Activity, Blocking, Cpu, CpuSample, FutexName, Nanos, Priority, State, Thread, Tid};
use super::{
    Descriptor, FileName, Observation, Pause, Readiness, TaskSweep, Timestamp, WaitSample,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Timestamp,
    /// Where it happened.
    pub cpu: Cpu,
    pub kind: EventKind,
}

impl Event {
    /// Makes the event in its place. `push` would make it on the stack and copy it, and that copy
    /// stalls on the narrow stores just before it.
    #[inline]
    pub fn append(
        events: &mut Vec<Self>,
        time: Timestamp,
        cpu: Cpu,
        kind: impl FnOnce() -> EventKind,
    ) {
        events.extend(std::iter::once_with(|| Self { time, cpu, kind: kind() }));
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    /// Introduces a thread before its first other event, and follows each change to it.
    /// A reused tid is introduced again, just before its [`WakeStage::New`].
    Thread(Arc<Thread>),
    /// What a thread was doing at an edge of the capture, so that one without events is known.
    /// The event's CPU is the thread's. [`Activity::Unknown`] may come at any time, has no CPU, and
    /// says that what the thread has done since its last switch is unknown.
    Listed {
        tid: Tid,
        activity: Activity,
    },
    Switch(Switch),
    Wake(Wake),
    Migration(Migration),
    /// Derived from switches and wakes, by the kernel or by a replay; never stored.
    Slice(Slice),
    /// No later event names the thread. Never stored: a replay derives it along with slices.
    Exit(Tid),
    /// Events of this CPU are missing from now to `until`.
    Loss {
        events: u64,
        until: Timestamp,
    },
    Recovery(Recovery),
    WaitSample(WaitSample),
    CpuSample(CpuSample),
    Blocking(Blocking),
    FutexName(Arc<FutexName>),
    Collection(Collection),
    Pause(Arc<Pause>),
    FileName(Arc<FileName>),
    Readiness(Readiness),
    Polls(Polls),
    Stolen(Stolen),
    Observation(Arc<Observation>),
    Tasks(Arc<TaskSweep>),
}

/// A target calls epoll, 10 ms or more after it was last woken there or last had such an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Polls {
    pub tid: Tid,
    pub descriptor: Descriptor,
    /// When it made the call before this one, or was woken in that.
    pub previous: Option<Timestamp>,
    /// The calls that it made in between, for which there was no event.
    pub untold: u32,
}

/// The part of a target's run in which it did not get to execute. It comes just before the switch
/// that ends the run, if it is 100 µs or more, and if the kernel counts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stolen {
    pub tid: Tid,
    pub by_hypervisor: Nanos,
    pub by_interrupts: Nanos,
}

/// What a thread is doing after a loss, as a listing of the tasks and the kernel's own clock tell.
/// The event's CPU is the thread's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovery {
    pub tid: Tid,
    pub activity: Activity,
    /// The thread has done nothing else from this time on, which may lie before the loss.
    pub since: Timestamp,
    /// That is the time of its last switch. Otherwise its slice began at some earlier time.
    pub since_switch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    pub prev: Tid,
    pub prev_priority: Priority,
    pub state: State,
    pub next: Tid,
    pub next_priority: Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake {
    pub stage: WakeStage,
    pub tid: Tid,
    pub priority: Priority,
    /// At [`WakeStage::Waking`], where it last ran; later, where it is queued.
    pub target_cpu: Cpu,
    /// It wakes into a cgroup that is out of quota.
    pub throttled: bool,
    /// The task on the CPU. It is the waker only in [`WakeContext::Task`], and never at
    /// [`WakeStage::Wakeup`] if the capture has the waking too.
    pub current: Tid,
    pub context: WakeContext,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeStage {
    /// sched_waking: the waker begins.
    Waking,
    /// sched_wakeup: the thread is on a run queue.
    Wakeup,
    /// sched_wakeup_new: a new thread is on a run queue.
    New,
}

/// What was executing when a thread was woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeContext {
    /// The current task, or the delivery of a packet that it has just sent to this machine.
    Task,
    HardIrq,
    SoftIrq,
    /// The source does not tell.
    Unknown,
    /// The current task, by ending the thread's process. Only a capture of calls tells.
    Kill,
    /// The current task, by thawing a cgroup of version 1. Only a capture of calls tells.
    Thaw,
}

impl WakeContext {
    pub fn is_interrupt(self) -> bool {
        matches!(self, Self::HardIrq | Self::SoftIrq)
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Task | Self::Kill | Self::Thaw => Some("task"),
            Self::HardIrq => Some("hardirq"),
            Self::SoftIrq => Some("softirq"),
            Self::Unknown => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Migration {
    pub tid: Tid,
    pub priority: Priority,
    pub from: Cpu,
    pub to: Cpu,
    /// The task on the CPU that moved it.
    pub current: Tid,
}

/// One stay of a thread on a CPU, with the gap before it. Its time is the switch-out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub tid: Tid,
    pub priority: Priority,
    pub state: State,
    pub next: Tid,
    pub wait: Option<Nanos>,
    pub delay: Option<Nanos>,
    pub run: Option<Nanos>,
}

/// A thread starts or ends a run of its runtime's garbage collector, during which it holds the
/// global lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collection {
    pub tid: Tid,
    pub starts: bool,
    /// The oldest that is collected. Known only at the start, and not from every interpreter.
    pub generation: Option<u8>,
}
