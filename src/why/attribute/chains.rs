//! Adds up where the chains of one thread's waits lead.

use std::sync::Arc;

use super::blame::{Blame, blame_thread};
use super::walk::{BlameWalk, Link, WalkEnd};
use crate::model::{Activity, Call, Stack, Tid};
use crate::why::classify::{self, WaitReason};
use crate::why::stats::TopK;
use crate::why::timeline::{LockId, ThreadKey, Timeline, Wait};

/// Where a chain leads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    /// A thread that holds a lock, wants a CPU or waits for a disk.
    HeldUp(ThreadKey),
    /// A thread that just takes its time, after it was asked or passed the request on.
    Slow(ThreadKey),
    /// The last lock on the way, other than one that the waiter itself waits for.
    Lock(LockId),
}

/// One way to a root, from a place in the waiter's code to one in the last thread's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub root: Root,
    pub waiters_stack: Option<Arc<Stack>>,
    pub links: Vec<Link>,
    pub end: Blame,
}

#[derive(Clone, Debug, Default)]
pub struct ChainTotals {
    pub roots: TopK<Root, 64>,
    pub routes: TopK<Route, 128>,
}

impl ChainTotals {
    /// Adds a wait that stands for `factor` of its like.
    pub fn add(
        &mut self,
        timeline: &Timeline,
        waiter: Tid,
        wait: &Wait,
        reason: WaitReason,
        factor: f64,
    ) {
        let add_end = |end: WalkEnd| {
            let Some(root) = root_of(timeline, wait, reason, &end) else { return };
            self.roots.add(root.clone(), end.span.length().scaled(factor));
            blame_thread(timeline, end.thread, end.state, end.span, |blame, time| {
                let route = Route {
                    root: root.clone(),
                    waiters_stack: wait.state.stack.clone(),
                    links: end.links.to_vec(),
                    end: blame,
                };
                self.routes.add(route, time.scaled(factor));
            });
        };
        BlameWalk::to_roots(timeline, waiter, add_end).follow(&wait.state, wait.blocked_window());
    }
}

/// Returns `None` where the waiter may just have had nothing to do.
fn root_of(timeline: &Timeline, wait: &Wait, reason: WaitReason, end: &WalkEnd) -> Option<Root> {
    if end.state.activity == Activity::Unknown {
        return None;
    }
    let (first, further) = end.links.split_first()?;
    let locks = further.iter().filter_map(|link| timeline.locks.get(link.blocked_on.lock));
    if let Some(lock) = locks.rev().find(|lock| classify::is_lock(lock)) {
        return Some(Root::Lock(lock.id));
    }
    if matches!(reason, WaitReason::Lock(_)) {
        // With nothing behind the holder, this is the lock's own finding.
        return (!further.is_empty()).then(|| Root::HeldUp(end.thread.clone()));
    }
    let reason_at_end = classify::reason_for(timeline, end.thread.tid, end.state);
    if matches!(
        reason_at_end,
        Some(WaitReason::Disk | WaitReason::RunQueue | WaitReason::Throttled)
    ) {
        return Some(Root::HeldUp(end.thread.clone()));
    }
    let was_asked = wait.woke_last == Some(first.thread.tid);
    let is_passed_on = !further.is_empty() && first.blocked_on.call == Some(Call::Read);
    // The workers of a pool wake each other all the time.
    let is_request = reason != WaitReason::Parked && (was_asked || is_passed_on);
    (is_request && may_be_at_work(end, reason_at_end)).then(|| Root::Slow(end.thread.clone()))
}

/// Whether the thread at the end may be working on the answer.
fn may_be_at_work(end: &WalkEnd, reason: Option<WaitReason>) -> bool {
    match reason {
        // It awaits input too, so the delay may lie between the two.
        Some(WaitReason::Idle | WaitReason::Parked | WaitReason::Unexplained) => false,
        // The waiter's own peer may be its client, which sleeps between requests.
        Some(WaitReason::Sleep) => end.thread.is_target() || end.links.len() > 1,
        _ => true,
    }
}
