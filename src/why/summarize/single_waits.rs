//! Explains single waits: the one at a given time, or the worst.
//!
//! Histories are thinned as they age, so a wait is explained as soon as it ends, if it is the best
//! pick so far.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::shares::{activities, blocked_in, chain, shares};
use crate::model::{Activity, Cpu, Nanos, Timestamp, Window};
use crate::why::attribute::{Blame, BlameWalk, Link, LongRun, WalkEnd, blame_cpu, blame_thread};
use crate::why::report::{Chain, CpuRuns, Run, SingleWait};
use crate::why::scope::SingleWaits;
use crate::why::stats::{TopK, group_by};
use crate::why::timeline::{ThreadKey, ThreadState, Timeline, Wait};

/// The most CPUs that are drawn beside a wait.
const MAX_CPUS: usize = 8;
/// They are drawn from this share of the wait's length before its start.
const LEAD_IN: f64 = 0.25;

#[derive(Clone, Debug)]
pub struct Explainer {
    wanted: SingleWaits,
    /// The worst comes first.
    picked: Vec<Arc<SingleWait>>,
}

impl Explainer {
    pub fn new(wanted: SingleWaits) -> Self {
        Self { wanted, picked: Vec::new() }
    }

    pub fn offer(&mut self, timeline: &Timeline, thread: &ThreadKey, wait: &Wait, lost: Nanos) {
        let others_kept = match self.wanted {
            SingleWaits::Worst(count @ 1..)
                if lost > Nanos::ZERO && self.beats(count - 1, lost) =>
            {
                count - 1
            }
            SingleWaits::At(time) if self.fits_better(time, wait, lost) => 0,
            _ => return,
        };
        self.picked.truncate(others_kept);
        self.picked.push(Arc::new(explain(timeline, thread, wait, lost)));
        self.picked.sort_by_key(|picked| Reverse(picked.lost));
    }

    /// A busy period that only computes holds its work up as a wait does.
    pub fn offer_run(&mut self, timeline: &Timeline, run: &LongRun) {
        let SingleWaits::Worst(count @ 1..) = self.wanted else { return };
        if !self.beats(count - 1, run.running) || run.running.share_of(run.window.length()) < 0.5 {
            return;
        }
        let mut state = ThreadState::running();
        let mut samples = TopK::<Blame>::default();
        blame_thread(timeline, &run.thread, &state, run.window, |blame, time| {
            samples.add(blame, time)
        });
        state.stack = activities(timeline, samples.iter()).swap_remove(0).stack;
        let wait = Wait { window: run.window, ready: run.window.end, state, ..Wait::default() };
        self.offer(timeline, &run.thread, &wait, run.running);
    }

    pub fn into_waits(self) -> Vec<Arc<SingleWait>> {
        self.picked
    }

    fn beats(&self, place: usize, lost: Nanos) -> bool {
        self.picked.get(place).is_none_or(|picked| lost > picked.lost)
    }

    fn fits_better(&self, time: Timestamp, wait: &Wait, lost: Nanos) -> bool {
        let start = wait.window.start;
        if start < time {
            return self.picked.iter().all(|picked| picked.window.start < start);
        }
        // A switch-out's time ends a row of timehist, and also begins a delay after a preemption.
        let is_preemption = wait.ready == start;
        is_preemption && start < time + SingleWaits::PRINTED_PRECISION && self.beats(0, lost)
    }
}

fn explain(timeline: &Timeline, thread: &ThreadKey, wait: &Wait, lost: Nanos) -> SingleWait {
    let mut queued: Vec<_> = timeline.states_of(thread.tid, wait.queued_window()).collect();
    queued.sort_by_key(|(span, _)| span.start);
    let mut ran_instead = TopK::<Blame>::default();
    for (span, state) in queued.iter().filter(|(_, state)| state.activity == Activity::Runnable) {
        blame_cpu(timeline, state.cpu, *span, |blame, time| ran_instead.add(blame, time));
    }
    let mut cpus: Vec<Cpu> = queued.iter().map(|(_, state)| state.cpu).collect();
    cpus.dedup();

    let mut roots_cpus = BTreeSet::new();
    let waited_for = chains_behind(timeline, thread, wait, &mut roots_cpus);
    let cpus_by_interest = cpus.iter().copied().chain([wait.state.cpu]).chain(roots_cpus);
    SingleWait {
        thread: timeline.latest(thread),
        window: wait.window,
        clipped: wait.clipped,
        lost,
        stack: wait.state.stack.clone(),
        successor: wait.successor.map(|tid| timeline.key_of(tid).thread),
        blocked_as: wait.state.activity,
        blocked_in: blocked_in(timeline, wait.state.blocked_on),
        waited_for,
        ready: wait.ready,
        woken_in: wait.woken_in,
        waker: wait.state.waker.map(|tid| timeline.key_of(tid).thread),
        queued_as: wait.queued_as,
        ran_instead: shares(timeline, ran_instead.iter(), wait.queued_window().length()),
        surroundings: surroundings(timeline, wait.window, cpus_by_interest),
        cpus,
    }
}

#[derive(PartialEq, Eq, Hash)]
struct ChainEnd {
    links: Vec<Link>,
    end: Blame,
}

/// One chain for each sequence of threads behind the blocked part. Adds the CPUs of their roots to `cpus`.
fn chains_behind(
    timeline: &Timeline,
    thread: &ThreadKey,
    wait: &Wait,
    cpus: &mut BTreeSet<Cpu>,
) -> Vec<Chain> {
    if wait.blocked == Nanos::ZERO || wait.state.activity.is_disk(wait.state.blocked_on.call) {
        return Vec::new();
    }
    let mut chain_ends = TopK::<ChainEnd>::default();
    let add_end = |end: WalkEnd| {
        cpus.insert(end.state.cpu);
        blame_thread(timeline, end.thread, end.state, end.span, |blame, time| {
            chain_ends.add(ChainEnd { links: end.links.to_vec(), end: blame }, time);
        });
    };
    BlameWalk::to_roots(timeline, thread.tid, add_end).follow(&wait.state, wait.blocked_window());

    let mut chains = Vec::new();
    for alike in group_by(
        chain_ends.iter(),
        |chain_end| chain_end.time,
        |chain_end| Link::threads(&chain_end.key.links),
    ) {
        let ends = alike.items.iter().map(|tally| tally.narrowed(|chain_end| &chain_end.end));
        let root = shares(timeline, ends, wait.blocked_window().length()).swap_remove(0);
        chains.push(chain(timeline, &alike.heaviest().key.links, root));
    }
    chains
}

fn surroundings(
    timeline: &Timeline,
    wait: Window,
    by_interest: impl Iterator<Item = Cpu>,
) -> Vec<CpuRuns> {
    let mut drawn = BTreeSet::new();
    for cpu in by_interest.chain(timeline.cpus()) {
        if drawn.len() < MAX_CPUS {
            drawn.insert(cpu);
        }
    }
    let around = Window::new(wait.start - wait.length().scaled(LEAD_IN), wait.end);
    let runs_on = |cpu| {
        let runs =
            timeline.runs_on(cpu, around).map(|(window, key)| Run { window, thread: key.thread });
        CpuRuns { cpu, runs: runs.collect() }
    };
    drawn.into_iter().map(runs_on).collect()
}
