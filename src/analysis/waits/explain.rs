//! Explains single waits: the one at a given time, or the worst.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::actor::{Wait, Who};
use super::causes::{Deed, Link, Trail};
use super::heaviest::{Heaviest, grouped};
use super::parties::{Block, Party};
use super::world::World;
use crate::model::{Activity, Cpu, Nanos, Stack, Thread, Timestamp, WakeContext, Window};

/// The most CPUs that are drawn beside a wait.
const LANES: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub enum Pick {
    #[default]
    Nothing,
    /// Those that lose the most time, to a CPU, a lock or a disk.
    Worst(usize),
    /// The wait of the slice that holds this time.
    At(Timestamp),
}

impl Pick {
    /// Times are printed, and so copied, in microseconds.
    pub const PRINTED: Nanos = Nanos::micros(1);
}

/// A way from a waiter to the thread that it was in the end waiting for.
#[derive(Clone, Debug)]
pub struct Path {
    /// What each thread is blocked in, and for whom. The last of those is `root`.
    pub links: Vec<(Block, Arc<Thread>)>,
    pub root: Party,
}

/// A thread's time on a CPU.
pub type Stay = (Window, Arc<Thread>);

#[derive(Debug)]
pub struct Explanation {
    pub thread: Arc<Thread>,
    pub window: Window,
    /// It is cut by the start of the capture, or by the end.
    pub cut: [bool; 2],
    pub lost: Nanos,
    pub stack: Option<Arc<Stack>>,
    /// Who took its CPU.
    pub successor: Option<Arc<Thread>>,
    pub blocked_as: Activity,
    pub block: Block,
    pub paths: Vec<Path>,
    pub ready: Timestamp,
    pub woken_in: Option<WakeContext>,
    pub waker: Option<Arc<Thread>>,
    pub queued_as: Activity,
    /// Where it was queued, in order.
    pub cpus: Vec<Cpu>,
    pub rivals: Vec<Party>,
    /// What ran on the CPUs that matter, from a little before the wait to its end.
    pub lanes: Vec<(Cpu, Vec<Stay>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Explainer {
    pick: Pick,
    /// The worst first.
    pub picked: Vec<Arc<Explanation>>,
}

impl Explainer {
    pub fn new(pick: Pick) -> Self {
        Self { pick, picked: Vec::new() }
    }

    pub fn offer(&mut self, world: &World, who: &Who, wait: &Wait, lost: Nanos) {
        let beats = |index: usize| self.picked.get(index).is_none_or(|other| lost > other.lost);
        let start = wait.window.start;
        match self.pick {
            Pick::Worst(count) if lost > Nanos::ZERO && count > 0 && beats(count - 1) => {
                self.picked.truncate(count - 1)
            }
            Pick::At(time)
                if start < time && self.picked.iter().all(|other| other.window.start < start) =>
            {
                self.picked.clear()
            }
            // A switch-out's time ends a row of timehist, and also begins a delay after preemption.
            Pick::At(time)
                if start < time + Pick::PRINTED
                    && start >= time
                    && wait.ready == start
                    && beats(0) =>
            {
                self.picked.clear()
            }
            _ => return,
        }
        self.picked.push(Arc::new(Explanation::new(world, who, wait, lost)));
        self.picked.sort_by_key(|explanation| Reverse(explanation.lost));
    }
}

impl World {
    pub fn path(&self, links: &[Link], root: Party) -> Path {
        Path {
            links: links
                .iter()
                .map(|link| (self.block_in(link.via), self.latest(&link.who)))
                .collect(),
            root,
        }
    }
}

impl Explanation {
    fn new(world: &World, who: &Who, wait: &Wait, lost: Nanos) -> Self {
        let mut involved = BTreeSet::new();
        let mut ends = Heaviest::<(Vec<Link>, Deed)>::default();
        if wait.blocked > Nanos::ZERO && !wait.doing.is_disk() {
            Trail::to_root(world, who.0.tid, |links: &[Link], span, doing| {
                involved.insert(doing.cpu);
                world.deeds(&links[links.len() - 1].who, span, doing, |deed, time| {
                    ends.add((links.to_vec(), deed), time)
                });
            })
            .follow(&wait.doing, wait.blocked_window());
        }
        let by_thread = grouped(ends.backed(), |end| {
            end.key.0.iter().map(|link| link.who.id()).collect::<Vec<_>>()
        });
        let paths = by_thread.into_iter().map(|(_, like)| {
            let deeds = like.iter().map(|(end, time)| (end.part(|(_, deed)| deed), *time));
            world.path(
                &like[0].0.key.0,
                world.parties(deeds, wait.blocked_window().length()).swap_remove(0),
            )
        });

        let mut queued: Vec<_> = world.doings(who.0.tid, wait.queued_window()).collect();
        queued.sort_by_key(|(span, _)| span.start);
        let mut rivals = Heaviest::<Deed>::default();
        for (span, doing) in queued.iter().filter(|(_, doing)| doing.activity == Activity::Runnable)
        {
            world.rivals(doing.cpu, *span, |deed, time| rivals.add(deed, time));
        }
        let mut cpus: Vec<Cpu> = queued.iter().map(|(_, doing)| doing.cpu).collect();
        cpus.dedup();

        let others = (0..world.lanes.len()).map(|index| Cpu(index as u16));
        let mut drawn = BTreeSet::new();
        for cpu in cpus.iter().copied().chain([wait.doing.cpu]).chain(involved).chain(others) {
            drawn.extend((drawn.len() < LANES).then_some(cpu));
        }
        let around =
            Window::new(wait.window.start - Nanos(wait.window.length().0 / 4), wait.window.end);
        let lane = |cpu: Cpu| {
            let spans = world.lanes.get(usize::from(cpu.0))?.during(around);
            Some((cpu, spans.map(|(span, tid)| (span, world.who(tid).0)).collect()))
        };
        Self {
            thread: world.latest(who),
            window: wait.window,
            cut: wait.cut,
            lost,
            stack: wait.doing.stack.clone(),
            successor: wait.successor.map(|tid| world.who(tid).0),
            blocked_as: wait.doing.activity,
            block: world.block_in(wait.doing.via),
            paths: paths.collect(),
            ready: wait.ready,
            woken_in: wait.woken_in,
            waker: wait.doing.waker.map(|tid| world.who(tid).0),
            queued_as: wait.queued_as,
            rivals: world.parties(rivals.backed(), wait.queued_window().length()),
            cpus,
            lanes: drawn.into_iter().filter_map(lane).collect(),
        }
    }
}
