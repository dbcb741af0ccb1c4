//! Turns a span of a thread's or a CPU's past into keys under which time is added up.

use std::sync::Arc;

use crate::model::{Activity, Cpu, Nanos, Stack, Window};
use crate::why::stats::{SampledTime, Samples};
use crate::why::timeline::{BlockedOn, ThreadKey, ThreadState, Timeline};

/// A thread, what it was doing, and where in its code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blame {
    pub thread: ThreadKey,
    pub activity: Activity,
    pub blocked_on: BlockedOn,
    pub stack: Option<Arc<Stack>>,
}

impl Blame {
    pub fn new(thread: &ThreadKey, state: &ThreadState) -> Self {
        Self {
            thread: thread.clone(),
            activity: state.activity,
            blocked_on: state.blocked_on,
            stack: state.stack.clone(),
        }
    }
}

/// Gives `add` a span in which a thread was in one state. A run is shared among the samples that
/// fell in it.
pub fn blame_thread(
    timeline: &Timeline,
    thread: &ThreadKey,
    state: &ThreadState,
    span: Window,
    mut add: impl FnMut(Blame, SampledTime),
) {
    let samples = timeline.samples_of(thread.tid, span);
    let count = if state.activity == Activity::Running { samples.clone().count() } else { 0 };
    if count == 0 {
        return add(Blame::new(thread, state), span.length().into());
    }
    let time = Nanos(span.length().0 / count as u64);
    for sample in samples {
        let blame = Blame { stack: Some(Arc::clone(&sample.stack)), ..Blame::new(thread, state) };
        add(blame, SampledTime { time, samples: Samples::one(sample.time) });
    }
}

/// Gives `add` everything that ran on a CPU in a window, the idle task too.
pub fn blame_cpu(
    timeline: &Timeline,
    cpu: Cpu,
    window: Window,
    mut add: impl FnMut(Blame, SampledTime),
) {
    let running = ThreadState::running();
    for (span, thread) in timeline.runs_on(cpu, window) {
        blame_thread(timeline, &thread, &running, span, &mut add);
    }
}
