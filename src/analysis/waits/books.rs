//! Adds up, as each wait ends, what it cost and who caused it.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Focus;
use super::actor::{Wait, Who};
use super::causes::{Deed, Link, Trail};
use super::estimate::Estimate;
use super::explain::Explainer;
use super::heat::Heat;
use super::heaviest::Heaviest;
use super::locks::LockId;
use super::pace::Pace;
use super::primitives::Primitive;
use super::world::World;
use crate::model::{
    Activity, Bucket, Call, Cpu, Distribution, Longest, Nanos, Quota, Stack, Timestamp, Window,
};

/// A thread that times out, and runs for only this long before it waits again, is still in one wait.
const RETRY: Nanos = Nanos::millis(1);

/// Waits of one kind, by one thread.
#[derive(Clone, Debug, Default)]
pub struct Stalls {
    pub times: Distribution,
    pub stacks: Heaviest<Option<Arc<Stack>>, 64>,
}

/// Where a chain leads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// The last lock on the way, other than one that the victim itself waits for.
    Lock(LockId),
    /// A thread that holds a lock, wants a CPU or waits for a disk.
    Hindered(Who),
    /// A thread that just takes its time, after it was asked or passed the request on.
    Slow(Who),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub root: Root,
    /// The victim's.
    pub stack: Option<Arc<Stack>>,
    pub links: Vec<Link>,
    pub deed: Deed,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadBook {
    pub runnable: Stalls,
    pub rivals: Heaviest<Deed>,
    pub cpus: Heaviest<Cpu>,
    pub throttled: Stalls,
    /// Of its cgroup, when it was last throttled.
    pub quota: Option<Quota>,
    pub disk: Stalls,
    /// The parts of its waits for the GIL during which garbage was collected.
    pub collected: Stalls,
    pub roots: Heaviest<Root, 64>,
    pub routes: Heaviest<Route, 128>,
    /// The latest wait, if a timeout ended it.
    timed_out: Option<Wait>,
    /// The latest start of its retry.
    retry_by: Timestamp,
    holders_pace: Pace,
    rivals_pace: Pace,
    chains_pace: Pace,
}

#[derive(Clone, Debug, Default)]
pub struct LockBook {
    pub waits: Distribution,
    /// Only sampled waits are known to be for it, and some stand for others.
    pub is_estimated: bool,
    pub waiters: Heaviest<Deed, 16_384>,
    /// The waiting that `holders` and `starvers` are about.
    pub examined: Estimate,
    pub holders: Heaviest<Deed, 4096>,
    /// Who ran while a holder wanted the CPU.
    pub starvers: Heaviest<Deed>,
}

#[derive(Clone, Debug)]
pub struct Books {
    focus: Focus,
    /// Boxed, as a table whose keys come and go ends up mostly empty.
    pub threads: FxHashMap<Who, Box<ThreadBook>>,
    pub locks: FxHashMap<LockId, LockBook>,
    pub explainer: Explainer,
    pub heat: Heat,
    /// Time on locks that were forgotten to bound memory.
    pub forgotten: Nanos,
}

impl Books {
    pub fn new(start: Timestamp, focus: &Focus) -> Self {
        Self {
            threads: FxHashMap::default(),
            locks: FxHashMap::default(),
            explainer: Explainer::new(focus.pick),
            focus: focus.clone(),
            heat: Heat::new(start),
            forgotten: Nanos::ZERO,
        }
    }

    pub fn settle(&mut self, world: &World, who: &Who, mut wait: Wait) {
        let book = self.threads.entry(who.clone()).or_default();
        book.add_queued(world, who, &wait);
        let is_prompt = wait.window.start <= book.retry_by;
        if is_prompt && wait.blocked == Nanos::ZERO {
            book.retry_by = book.retry_by + wait.window.length();
            return self.add_block(world, who, &wait);
        }
        let earlier = book.timed_out.take();
        let earlier = earlier.filter(|earlier| !(is_prompt && wait.continues(earlier)));
        if (wait.has_timeout || wait.is_handover)
            && wait.doing.waker.is_none()
            && wait.doing.via.lock.is_some()
            && !wait.cut[1]
        {
            book.retry_by = wait.window.end + RETRY;
            book.timed_out = Some(wait);
        } else {
            self.add_block(world, who, &wait);
        }
        earlier.into_iter().for_each(|earlier| self.add_block(world, who, &earlier));
    }

    /// Settles the waits that timed out, as no retry can follow.
    pub fn close(&mut self, world: &World) {
        let books = self.threads.iter_mut();
        let waits: Vec<_> =
            books.filter_map(|(who, book)| Some((who.clone(), book.timed_out.take()?))).collect();
        waits.iter().for_each(|(who, wait)| self.add_block(world, who, wait));
    }

    /// Keeps the `count` locks with the most waiting, and those `in_use`. Returns all of these.
    pub fn forget_locks(
        &mut self,
        count: usize,
        mut in_use: FxHashSet<LockId>,
    ) -> FxHashSet<LockId> {
        let mut ranked: Vec<_> =
            self.locks.iter().map(|(&id, book)| (Reverse(book.waits.total), id)).collect();
        ranked.sort_unstable();
        in_use.extend(ranked.into_iter().take(count).map(|entry| entry.1));
        self.forgotten += self
            .locks
            .extract_if(|id, _| !in_use.contains(id))
            .map(|(_, book)| book.waits.total)
            .sum();
        in_use
    }

    fn add_block(&mut self, world: &World, who: &Who, wait: &Wait) {
        let lock = wait.doing.via.lock.and_then(|id| Some((id, world.locks.get(id)?)));
        let is_lost = lock.is_some_and(|(_, lock)| lock.is_lock())
            || matches!(wait.doing.activity, Activity::Io | Activity::Uninterruptible);
        let lost = wait.queued_window().length() + if is_lost { wait.blocked } else { Nanos::ZERO };
        if self.focus.shows(&who.0) {
            self.heat.add(wait.window.end, lost);
            self.explainer.offer(world, who, wait, lost);
        }
        if wait.blocked == Nanos::ZERO || wait.is_handover {
            return;
        }

        let book = self.threads.entry(who.clone()).or_default();
        if let Some((id, lock)) = lock {
            let is_sampled = lock.address.is_none();
            let weight =
                if is_sampled { wait.weight.share_of(wait.window.length()).max(1.0) } else { 1.0 };
            let lock_book = self.locks.entry(id).or_default();
            lock_book.add_wait(who, wait, weight);
            if !lock.primitive().is_signal()
                && let Some(factor) = book.holders_due(world, wait, is_sampled)
            {
                lock_book.add_holders(world, who, wait, weight * factor);
            }
        }
        let gil = lock.filter(|(_, lock)| lock.primitive() == Primitive::Gil);
        if let Some(collector) = gil.and_then(|(_, gil)| world.collectors.get(&gil.pid?)) {
            let stalled = collector.paused(wait.blocked_window()).min(wait.blocked);
            if stalled > Nanos::ZERO {
                book.collected.add(Window::new(wait.ready - stalled, wait.ready), wait);
            }
        }
        let is_idle = lock.is_some_and(|(_, lock)| {
            lock.primitive() == Primitive::Join || (!lock.is_lock() && lock.has_several_waiters())
        }) || matches!(
            wait.doing.via.call,
            Some(Call::Sleep | Call::Child | Call::Signal | Call::Accept)
        );
        let rests =
            world.tracked(who.0.tid).is_some_and(|it| it.data.rests_in.contains(&wait.doing.via));
        if wait.doing.is_disk() {
            book.disk.add(wait.blocked_window(), wait);
        } else if !is_idle
            && !rests
            && let Some(factor) = book.chains_pace.due(wait.blocked_window())
        {
            book.add_chains(world, who, wait, factor);
        }
    }
}

impl Wait {
    /// Takes in an earlier wait that timed out, if this one is for the same thing.
    fn continues(&mut self, earlier: &Self) -> bool {
        let is_retry = self.doing.via == earlier.doing.via;
        if is_retry {
            (self.window.start, self.cut[0]) = (earlier.window.start, earlier.cut[0]);
            (self.asked, self.successor) = (earlier.asked, earlier.successor);
            self.blocked += earlier.blocked;
            self.is_handover &= earlier.is_handover;
            self.doing.stack = self.doing.stack.take().or_else(|| earlier.doing.stack.clone());
        }
        is_retry
    }
}

impl Stalls {
    fn add(&mut self, part: Window, wait: &Wait) {
        self.times.record(part.length(), part.end);
        self.stacks.add(wait.doing.stack.clone(), part.length());
    }
}

impl ThreadBook {
    /// For how many waits this one stands, if its holders are to be looked up. Short waits rarely
    /// hold an on-CPU sample of their releaser, so none that does is passed over. Nor is one that is
    /// a sample itself: a second draw would leave a handful to stand for all.
    fn holders_due(&mut self, world: &World, wait: &Wait, is_sample: bool) -> Option<f64> {
        let blocked = wait.blocked_window();
        let releaser = wait.doing.waker.and_then(|tid| world.tracked(tid));
        let was_sampled = releaser.is_some_and(|it| it.data.samples_in(blocked).next().is_some());
        if is_sample || was_sampled { Some(1.0) } else { self.holders_pace.due(blocked) }
    }

    fn add_queued(&mut self, world: &World, who: &Who, wait: &Wait) {
        let queued = wait.queued_window();
        match wait.queued_as {
            _ if queued.start >= queued.end => {}
            Activity::Throttled => {
                self.throttled.add(queued, wait);
                self.quota = who
                    .0
                    .cgroup
                    .as_ref()
                    .and_then(|cgroup| cgroup.quota.clone())
                    .or(self.quota.take());
            }
            _ => {
                self.runnable.add(queued, wait);
                let Some(factor) = self.rivals_pace.due(queued) else { return };
                for (span, doing) in world.doings(who.0.tid, queued) {
                    self.cpus.add(doing.cpu, span.length().scaled(factor));
                    world.rivals(doing.cpu, span, |deed, time| {
                        self.rivals.add(deed, time.scaled(factor))
                    });
                }
            }
        }
    }

    fn add_chains(&mut self, world: &World, who: &Who, wait: &Wait, factor: f64) {
        let lock_of = |link: &Link| {
            link.via.lock.filter(|&id| world.locks.get(id).is_some_and(|lock| lock.is_lock()))
        };
        let awaited = wait.doing.via.lock.and_then(|id| world.locks.get(id));
        let is_parked = awaited.is_some_and(|lock| lock.primitive() == Primitive::Park);
        Trail::to_root(world, who.0.tid, |links: &[Link], span, doing| {
            let (first, last) = (&links[0], &links[links.len() - 1]);
            let root = match (lock_of(first), links[1..].iter().rev().find_map(lock_of)) {
                _ if doing.activity == Activity::Unknown => return,
                (_, Some(lock)) => Root::Lock(lock),
                // That is the lock's own finding.
                (Some(_), None) if links.len() == 1 => return,
                (Some(_), None) => Root::Hindered(last.who.clone()),
                _ if doing.is_disk() || doing.activity.is_queued() => {
                    Root::Hindered(last.who.clone())
                }
                // The workers of a pool wake each other all the time.
                _ if is_parked => return,
                _ if wait.asked == Some(first.who.0.tid) => Root::Slow(last.who.clone()),
                _ if links.len() > 1 && first.via.call == Some(Call::Read) => {
                    Root::Slow(last.who.clone())
                }
                _ => return,
            };
            self.roots.add(root.clone(), span.length().scaled(factor));
            world.deeds(&last.who, span, doing, |deed, time| {
                let route = Route {
                    root: root.clone(),
                    stack: wait.doing.stack.clone(),
                    links: links.to_vec(),
                    deed,
                };
                self.routes.add(route, time.scaled(factor));
            });
        })
        .follow(&wait.doing, wait.blocked_window());
    }
}

impl LockBook {
    /// The wait stands for `weight` of its like.
    fn add_wait(&mut self, who: &Who, wait: &Wait, weight: f64) {
        let (count, time) = (weight.round() as u64, wait.blocked.scaled(weight));
        self.waits.count += count;
        self.waits.total += time;
        self.waits.add_to_bucket(Bucket::of(wait.blocked), count);
        self.waits.offer_longest(Longest { length: wait.blocked, end: wait.ready });
        self.is_estimated |= weight > 1.0;
        let doing = &wait.doing;
        self.waiters.add(
            Deed {
                who: who.clone(),
                activity: doing.activity,
                via: doing.via,
                stack: doing.stack.clone(),
            },
            time,
        );
    }

    fn add_holders(&mut self, world: &World, who: &Who, wait: &Wait, factor: f64) {
        self.examined.add(wait.blocked, factor);
        Trail::to_holders(world, who.0.tid, |links: &[Link], span, doing| {
            world.deeds(&links[0].who, span, doing, |deed, time| {
                self.holders.add(deed, time.scaled(factor))
            });
            if doing.activity == Activity::Runnable {
                world.rivals(doing.cpu, span, |deed, time| {
                    self.starvers.add(deed, time.scaled(factor))
                });
            }
        })
        .follow(&wait.doing, wait.blocked_window());
    }

    pub fn merge(&mut self, other: Self) {
        self.waits.merge(&other.waits);
        self.examined.merge(other.examined);
        self.waiters.merge(other.waiters);
        self.holders.merge(other.holders);
        self.starvers.merge(other.starvers);
    }
}
