//! Looks back over a wait: who held the lock, who had the CPU, and for whom they waited in turn.

use std::sync::Arc;

use super::actor::{Doing, Via, Who};
use super::samples::{Sampled, Samples};
use super::world::World;
use crate::model::{Activity, Call, Cpu, Nanos, Stack, Tid, Window};

/// The most threads in a chain, apart from the first.
const LONGEST_CHAIN: usize = 6;
/// The most spans that are looked at for one wait. What lies beyond stays unexplained.
const FUEL: u32 = 4096;
/// The longest queue at one lock that is followed. Thinned histories may lead in a circle.
const HANDOVERS: u32 = 64;

/// What one thread was doing, as a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Deed {
    pub who: Who,
    pub activity: Activity,
    pub via: Via,
    pub stack: Option<Arc<Stack>>,
}

/// A thread that is waited for, and what its waiter is blocked in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub via: Via,
    pub who: Who,
}

/// Follows a block to the threads that it is for. Each span at which the trail ends goes to
/// `visit`, with the links that lead there.
pub struct Trail<'a, F> {
    world: &'a World,
    waiter: Tid,
    longest: usize,
    links: Vec<Link>,
    fuel: u32,
    handovers: u32,
    visit: F,
}

impl<'a, F: FnMut(&[Link], Window, &Doing)> Trail<'a, F> {
    /// Only as far as those who held the lock.
    pub fn to_holders(world: &'a World, waiter: Tid, visit: F) -> Self {
        Self { world, waiter, longest: 1, links: Vec::new(), fuel: FUEL, handovers: 0, visit }
    }

    pub fn to_root(world: &'a World, waiter: Tid, visit: F) -> Self {
        Self { longest: LONGEST_CHAIN, ..Self::to_holders(world, waiter, visit) }
    }

    /// Returns whether anyone was waited for.
    pub fn follow(&mut self, block: &Doing, window: Window) -> bool {
        let world = self.world;
        let lock = block.via.lock.and_then(|id| world.locks.get(id));
        let lock = lock.filter(|lock| lock.is_lock() || self.longest == 1);
        // Whoever releases a lock has held it since the release before.
        let released =
            lock.map_or(window.start, |lock| lock.released.clamp(window.start, window.end));
        let mut followed = false;
        for (span, &releaser) in lock
            .into_iter()
            .flat_map(|lock| lock.releasers.during(Window::new(window.start, released)))
        {
            followed |= self.enter(block.via, releaser, span);
        }
        let last = block.waker.or_else(|| Some(world.owner_of(lock?)?.0));
        followed
            | last.is_some_and(|tid| self.enter(block.via, tid, Window::new(released, window.end)))
    }

    fn enter(&mut self, via: Via, tid: Tid, window: Window) -> bool {
        let is_on_trail = tid == self.waiter || self.links.iter().any(|link| link.who.0.tid == tid);
        // A kernel worker that passes a wakeup on was not what the waiter wanted.
        let tracked = self
            .world
            .tracked(tid)
            .filter(|tracked| !tracked.thread.in_kernel || via.lock.is_some());
        let Some(tracked) = tracked.filter(|_| !is_on_trail && window.start < window.end) else {
            return false;
        };
        let link = Link { via, who: Who::of(tracked) };
        for (span, doing) in self.world.doings(tid, window) {
            let Some(fuel) = self.fuel.checked_sub(1) else { break };
            self.fuel = fuel;
            if self.world.locks.are_same(via.lock, doing.via.lock) {
                // It was only a fellow waiter then.
                if let Some(waker) = doing.waker.filter(|_| self.handovers < HANDOVERS) {
                    self.handovers += 1;
                    self.enter(via, waker, span);
                    self.handovers -= 1;
                }
                continue;
            }
            self.links.push(link.clone());
            let leads_on = doing.activity.is_blocked()
                && !doing.is_disk()
                && doing.via.call != Some(Call::Sleep);
            if !(leads_on && self.links.len() < self.longest && self.follow(&doing, span)) {
                (self.visit)(&self.links, span, &doing);
            }
            self.links.pop();
        }
        true
    }
}

impl World {
    /// What a thread did in a window, as far as that is known.
    pub fn doings(&self, tid: Tid, window: Window) -> impl Iterator<Item = (Window, Doing)> {
        let live = self.tracker.get(tid).into_iter();
        let open = live.flat_map(move |tracked| {
            tracked.data.unrecorded(&tracked.clock.open(window.end), tracked.cpu)
        });
        let open = open
            .map(move |(span, doing)| (span.clip(window), doing))
            .filter(|(span, _)| span.start < span.end);
        let past = self
            .tracked(tid)
            .into_iter()
            .flat_map(move |tracked| tracked.data.history.during(window));
        open.chain(past.map(|(span, doing)| (span, doing.clone())))
    }

    /// Gives a span to `add`. One on the CPU is shared among the samples that fell in it.
    pub fn deeds(
        &self,
        who: &Who,
        span: Window,
        doing: &Doing,
        mut add: impl FnMut(Deed, Sampled),
    ) {
        let deed =
            |stack| Deed { who: who.clone(), activity: doing.activity, via: doing.via, stack };
        let tracked = self.tracked(who.0.tid).filter(|_| doing.activity == Activity::Running);
        let samples = tracked.into_iter().flat_map(|tracked| tracked.data.samples_in(span));
        match samples.clone().count() as u64 {
            0 => add(deed(doing.stack.clone()), span.length().into()),
            count => samples.for_each(|(at, stack)| {
                let time = Nanos(span.length().0 / count);
                add(deed(Some(Arc::clone(stack))), Sampled { time, samples: Samples::one(*at) })
            }),
        }
    }

    /// Gives `add` everything that ran on a CPU in a window, the idle task too.
    pub fn rivals(&self, cpu: Cpu, window: Window, mut add: impl FnMut(Deed, Sampled)) {
        let running = Doing { activity: Activity::Running, ..Doing::default() };
        for (span, tid) in
            self.lanes.get(usize::from(cpu.0)).into_iter().flat_map(|lane| lane.during(window))
        {
            self.deeds(&self.who(tid), span, &running, &mut add);
        }
    }
}
