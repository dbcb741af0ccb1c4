//! Adds up where the chains of one thread's waits lead.

use std::sync::Arc;

use super::blame::{Blame, blame_thread};
use super::walk::{BlameWalk, Link, WalkEnd};
use crate::model::{Activity, Call, Stack, Tid};
use crate::why::classify::{self, WaitReason};
use crate::why::lock_use::is_lock;
use crate::why::stats::TopK;
use crate::why::timeline::{LockId, ThreadKey, Timeline, Wait};

/// Where a chain leads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    /// A thread that holds a lock, wants a CPU or waits for a disk.
    HeldUp(ThreadKey),
    /// A thread that is at work on the waiter's request.
    AtWork(ThreadKey),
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
    if let Some(lock) = locks.rev().find(|lock| is_lock(lock)) {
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
    let is_passed_on = !further.is_empty() && first.blocked_on.call == Some(Call::Read);
    let is_request = match reason {
        WaitReason::Thread => true,
        // With nothing behind the peer, this is the peer's own finding.
        WaitReason::Peer => is_passed_on,
        WaitReason::Unexplained => is_passed_on || wait.woke_last == Some(first.thread.tid),
        _ => false,
    };
    // Outside the target no sleep is known to be work. But a request is not passed on to a client.
    let is_at_work = reason_at_end.is_none_or(WaitReason::is_lost_time)
        || (reason_at_end == Some(WaitReason::Timer) && is_passed_on && !end.thread.is_target());
    (is_request && is_at_work).then(|| Root::AtWork(end.thread.clone()))
}
