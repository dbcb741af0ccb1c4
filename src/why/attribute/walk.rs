//! Follows a wait back to the threads that it was for.
//!
//! A wait on a lock was for those who released it meanwhile, each for the stretch before its
//! release. Any other wait was for its waker. If that thread was itself blocked for part of the
//! time, the walk goes on through its wait in the same way. It ends where a thread ran, slept, or
//! waited for a CPU or a disk.

use crate::known_frames::LockKind;
use crate::model::{Tid, Window};
use crate::why::classify::{self, WaitReason};
use crate::why::lock_use::is_lock;
use crate::why::timeline::{BlockedOn, ThreadKey, ThreadState, Timeline};

/// The most threads in a chain, apart from the first.
const MAX_LINKS: usize = 6;
/// The most spans that are looked at for one wait. What lies beyond stays unexplained.
const MAX_STEPS: u32 = 4096;
/// The longest queue at one lock that is followed. Thinned histories may lead in a circle.
const MAX_FELLOW_WAITERS: u32 = 64;

/// A thread that is waited for, and what its waiter is blocked on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub blocked_on: BlockedOn,
    pub thread: ThreadKey,
}

impl Link {
    pub fn threads(links: &[Self]) -> Vec<&ThreadKey> {
        links.iter().map(|link| &link.thread).collect()
    }
}

/// A span in which the last thread on the way waited for no other.
pub struct WalkEnd<'a> {
    /// The way from the waiter. It is never empty.
    pub links: &'a [Link],
    pub thread: &'a ThreadKey,
    pub state: &'a ThreadState,
    pub span: Window,
}

pub struct BlameWalk<'a, F> {
    timeline: &'a Timeline,
    waiter: Tid,
    /// The walk ends at the first thread, and takes any futex for a lock.
    stops_at_holders: bool,
    links: Vec<Link>,
    steps: u32,
    fellow_waiters: u32,
    visit: F,
}

impl<'a, F: FnMut(WalkEnd)> BlameWalk<'a, F> {
    /// Goes as far as the waits lead, and gives `visit` each span at which it ends.
    pub fn to_roots(timeline: &'a Timeline, waiter: Tid, visit: F) -> Self {
        let links = Vec::new();
        Self {
            timeline,
            waiter,
            stops_at_holders: false,
            links,
            steps: 0,
            fellow_waiters: 0,
            visit,
        }
    }

    /// Goes only as far as those who held the lock.
    pub fn to_holders(timeline: &'a Timeline, waiter: Tid, visit: F) -> Self {
        Self { stops_at_holders: true, ..Self::to_roots(timeline, waiter, visit) }
    }

    /// Follows the part of a block that lies in a window. Returns whether it was for anyone.
    pub fn follow(&mut self, block: &ThreadState, window: Window) -> bool {
        let timeline = self.timeline;
        let futex = timeline.locks.get(block.blocked_on.lock);
        let Some(lock) = futex.filter(|lock| self.stops_at_holders || is_lock(lock)) else {
            return block.waker.is_some_and(|waker| self.enter(block.blocked_on, waker, window));
        };
        let last_release = lock.last_release.clamp(window.start, window.end);
        let mut was_for_anyone = false;
        for (span, &releaser) in lock.releasers.during(Window::new(window.start, last_release)) {
            was_for_anyone |= self.enter(block.blocked_on, releaser, span);
        }
        if let Some(holder) = block.waker.or_else(|| Some(timeline.owner_of(lock)?.tid)) {
            was_for_anyone |=
                self.enter(block.blocked_on, holder, Window::new(last_release, window.end));
        }
        was_for_anyone
    }

    /// Goes through what a thread did while it was waited for. Returns whether it can be blamed.
    fn enter(&mut self, blocked_on: BlockedOn, tid: Tid, window: Window) -> bool {
        let timeline = self.timeline;
        let is_circle = tid == self.waiter || self.links.iter().any(|link| link.thread.tid == tid);
        if is_circle || window.start >= window.end {
            return false;
        }
        // A kernel worker that passes a wakeup on was not what the waiter wanted.
        let thread =
            timeline.find(tid).filter(|thread| !thread.in_kernel || blocked_on.lock.is_some());
        let Some(thread) = thread else { return false };

        for (span, state) in timeline.states_of(tid, window) {
            if self.steps == MAX_STEPS {
                break;
            }
            self.steps += 1;
            if self.is_same_queue(blocked_on, state.blocked_on) {
                self.pass_fellow_waiter(blocked_on, &state, span);
                continue;
            }
            self.links.push(Link { blocked_on, thread: thread.clone() });
            if !(self.goes_on_through(tid, &state) && self.follow(&state, span)) {
                (self.visit)(WalkEnd { links: &self.links, thread: &thread, state: &state, span });
            }
            self.links.pop();
        }
        true
    }

    /// A database queues its sessions on one lock, and only the first of them on the one that is held.
    /// So waits on a program's own locks are taken for one queue if they are of the same sort.
    fn is_same_queue(&self, one: BlockedOn, other: BlockedOn) -> bool {
        let locks = &self.timeline.locks;
        let is_custom = |id| locks.get(id).is_some_and(|lock| lock.kind() == LockKind::Custom);
        locks.are_same(one.lock, other.lock)
            || (one.call == other.call && is_custom(one.lock) && is_custom(other.lock))
    }

    /// A thread that was queued for the same lock is not to blame. Whoever let it in is.
    fn pass_fellow_waiter(&mut self, blocked_on: BlockedOn, fellow: &ThreadState, span: Window) {
        if let Some(waker) = fellow.waker
            && self.fellow_waiters < MAX_FELLOW_WAITERS
        {
            self.fellow_waiters += 1;
            self.enter(blocked_on, waker, span);
            self.fellow_waiters -= 1;
        }
    }

    fn goes_on_through(&self, tid: Tid, state: &ThreadState) -> bool {
        !self.stops_at_holders
            && self.links.len() < MAX_LINKS
            && classify::reason_for(self.timeline, tid, state)
                .is_some_and(WaitReason::depends_on_waker)
    }
}
