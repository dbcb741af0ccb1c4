//! Adds up what kept each event loop away from its poll.

use rustc_hash::FxHashMap;

use super::blame::{Blame, blame_thread};
use crate::model::{Activity, Distribution, Nanos, Window};
use crate::why::classify::{self, WaitReason};
use crate::why::stats::TopK;
use crate::why::timeline::{Absence, LONG_ABSENCE, ThreadKey, ThreadState, Timeline};

/// The stalls of one loop.
#[derive(Clone, Debug, Default)]
pub struct StallTotals {
    pub lengths: Distribution,
    /// What its threads did instead of polling.
    pub did: TopK<Blame>,
    /// The same by reason. Running has none.
    pub by_reason: FxHashMap<Option<WaitReason>, Nanos>,
}

/// What a thread did for a span of an absence.
pub struct Step {
    span: Window,
    state: ThreadState,
    reason: Option<WaitReason>,
}

/// The stalls within an absence, each as its steps.
///
/// Where polls that do not block went uncounted, the loop may have made any number of them. Then only
/// a long block is sure to be a stall.
pub fn stalls_in(timeline: &Timeline, absence: &Absence) -> Vec<Vec<Step>> {
    let mut steps = Vec::new();
    for (span, state) in timeline.states_of(absence.tid, absence.window) {
        let reason = classify::reason_for(timeline, absence.tid, &state);
        if state.activity == Activity::Running || reason.is_some_and(WaitReason::is_lost_time) {
            steps.push(Step { span, state, reason });
        }
    }
    let mut stalls = if absence.is_one_iteration {
        vec![steps]
    } else {
        steps
            .into_iter()
            .filter(|step| step.state.activity.is_blocked())
            .map(|step| vec![step])
            .collect()
    };
    stalls.retain(|steps| length_of(steps) >= LONG_ABSENCE);
    stalls
}

fn length_of(steps: &[Step]) -> Nanos {
    steps.iter().map(|step| step.span.length()).sum()
}

impl StallTotals {
    pub(super) fn add(&mut self, timeline: &Timeline, thread: &ThreadKey, steps: &[Step]) {
        let end = steps.iter().map(|step| step.span.end).max().unwrap_or_default();
        self.lengths.record(length_of(steps), end);
        for Step { span, state, reason } in steps {
            blame_thread(timeline, thread, state, *span, |blame, time| self.did.add(blame, time));
            let paused = thread.pid.map_or(Nanos::ZERO, |pid| timeline.paused_time(pid, *span));
            *self.by_reason.entry(Some(WaitReason::RuntimePause)).or_default() += paused;
            *self.by_reason.entry(*reason).or_default() += span.length() - paused;
        }
    }
}
