//! Picks the one stack that a report shows for time that was spent under many.

use std::sync::Arc;

use crate::known_frames::{Brief, is_runtime};
use crate::model::{Nanos, Stack};
use crate::why::attribute::Blame;
use crate::why::stats::{SampledTime, Samples, Tally, group_by};

/// One stack stands for the others from this share of their time.
const USUAL_SHARE: f64 = 1.0 / 3.0;

#[derive(Clone, Copy)]
struct Candidate<'a> {
    stack: &'a Arc<Stack>,
    weight: Nanos,
    /// For a running thread, the samples with this stack and the length of the runs that they fell in.
    evidence: SampledTime,
}

/// The stack with the most waiting, counting as one those that read the same in brief. If none
/// stands out, it is the outer callers that most of the time has in common.
pub fn usual_stack<'a>(
    stacks: impl IntoIterator<Item = Tally<'a, Option<Arc<Stack>>>>,
) -> Option<Arc<Stack>> {
    let candidates = stacks.into_iter().filter_map(|tally| {
        Some(Candidate {
            stack: tally.key.as_ref()?,
            weight: tally.time,
            evidence: SampledTime::default(),
        })
    });
    usual_among(candidates, |_| true)
}

/// Picks the usual stack for `time` on a CPU. Each sample weighs the same however long its run was, and a stray
/// one names nothing.
pub fn usual_running_stack(runs: &[Tally<Blame>], time: Nanos) -> Option<Arc<Stack>> {
    let all_samples: Samples = runs.iter().map(|run| run.samples).sum();
    let candidates = runs.iter().filter_map(|run| {
        Some(Candidate {
            stack: run.key.stack.as_ref()?,
            weight: time.scaled(run.samples.share_of(all_samples)),
            evidence: SampledTime { time: run.time, samples: run.samples },
        })
    });
    usual_among(candidates, |alike| {
        let samples: Samples = alike.iter().map(|candidate| candidate.evidence.samples).sum();
        let sampled_runs: Nanos = alike.iter().map(|candidate| candidate.evidence.time).sum();
        samples.are_enough() || sampled_runs.share_of(time) >= USUAL_SHARE
    })
}

/// Picks the usual stack among on-CPU samples, whose times are their counts.
pub fn usual_sampled_stack<'a>(
    samples: impl IntoIterator<Item = Tally<'a, Arc<Stack>>>,
) -> Option<Arc<Stack>> {
    let candidates = samples.into_iter().map(|tally| Candidate {
        stack: tally.key,
        weight: tally.time,
        evidence: SampledTime { time: tally.time, samples: tally.samples },
    });
    usual_among(candidates, |alike| {
        alike.iter().map(|it| it.evidence.samples).sum::<Samples>().are_enough()
    })
}

fn usual_among<'a>(
    candidates: impl Iterator<Item = Candidate<'a>>,
    has_evidence: impl Fn(&[Candidate]) -> bool,
) -> Option<Arc<Stack>> {
    let groups = group_by(candidates, |it| it.weight, |it| Brief::of(&it.stack.frames).calls);
    let whole: Nanos = groups.iter().map(|group| group.time).sum();
    let first = groups.first()?;
    if first.time.share_of(whole) >= USUAL_SHARE && has_evidence(&first.items) {
        return Some(Arc::clone(first.heaviest().stack));
    }
    common_callers(groups.into_iter().flat_map(|group| group.items).collect(), whole, has_evidence)
}

/// Goes inward from the thread's entry for as long as most of the time agrees on the next call.
fn common_callers<'a>(
    mut agreeing: Vec<Candidate<'a>>,
    whole: Nanos,
    has_evidence: impl Fn(&[Candidate]) -> bool,
) -> Option<Arc<Stack>> {
    let mut depth = 0;
    loop {
        let next_call = |candidate: &Candidate<'a>| {
            candidate.stack.frames.iter().rev().nth(depth).map(|frame| &*frame.name)
        };
        let most = group_by(agreeing.iter().copied(), |it| it.weight, next_call).swap_remove(0);
        let is_majority = most.time.share_of(whole) > 0.5;
        if !is_majority || next_call(most.heaviest()).is_none() || !has_evidence(&most.items) {
            break;
        }
        agreeing = most.items;
        depth += 1;
    }
    let stack = agreeing[0].stack;
    let frames = stack.frames[stack.frames.len() - depth..].to_vec();
    frames.iter().any(|frame| !is_runtime(frame)).then(|| Arc::new(Stack { frames, ..**stack }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::Stacks;
    use crate::why::stats::TopK;

    /// The usual stack of `log` for this long, beside four callees of `query` for 2 each.
    fn usual(time_in_log: u64) -> String {
        let mut stacks = Stacks::default();
        let mut times = TopK::<_>::default();
        times.add(Some(stacks.get("log < main")), Nanos(time_in_log));
        for callee in ["a", "b", "c", "d"] {
            times.add(Some(stacks.get(&format!("{callee} < query < main"))), Nanos(2));
        }
        Brief::of(&usual_stack(times.iter()).unwrap().frames).calls.join(" < ")
    }

    #[test]
    fn a_stack_with_little_of_the_time_does_not_stand_for_the_rest() {
        assert_eq!(usual(3), "query < main");
        assert_eq!(usual(4), "log < main");
    }
}
