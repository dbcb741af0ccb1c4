//! Sums up blame by thread, and by what was done.

use super::usual_stack::{usual_running_stack, usual_stack};
use crate::model::{Activity, Nanos, Pid, Tid, Window};
use crate::why::attribute::{Blame, Link, blame_thread};
use crate::why::report::{ActivitySummary, BlockedIn, Chain, ChainLink, NamedLock, ThreadShare};
use crate::why::stats::{Group, Tally, TopK, group_by};
use crate::why::timeline::{BlockedOn, ThreadKey, Timeline};

/// Each thread's share of `whole`, the greatest first.
pub fn shares<'a>(
    timeline: &Timeline,
    blames: impl IntoIterator<Item = Tally<'a, Blame>>,
    whole: Nanos,
) -> Vec<ThreadShare> {
    let by_thread = group_by(blames, |blame| blame.time, |blame| &blame.key.thread);
    let share = |own: Group<Tally<Blame>>| {
        let mostly = activities(timeline, own.items.iter().copied()).swap_remove(0);
        thread_share(timeline, &own.heaviest().key.thread, own.time, whole, mostly)
    };
    by_thread.into_iter().map(share).collect()
}

/// One thread's `time` as its share of `whole`.
pub fn thread_share(
    timeline: &Timeline,
    key: &ThreadKey,
    time: Nanos,
    whole: Nanos,
    mostly: ActivitySummary,
) -> ThreadShare {
    let thread = timeline.latest(key);
    ThreadShare {
        serial: key.serial,
        priority: timeline.priority_of(key),
        allowed_cpus: thread.allowed_cpus,
        in_target: thread.is_target(),
        title: thread.pid.and_then(|pid| timeline.observed.titles.get(&pid).cloned()),
        thread,
        time,
        share: time.share_of(whole).min(1.0),
        mostly,
    }
}

/// A process that was looked up, and not seen to wake anybody, as the one who is waited for in a
/// window. Its main thread stands for it.
pub fn process_share(timeline: &Timeline, pid: Pid, window: Window) -> ThreadShare {
    let thread = match timeline.find(Tid(pid.0)) {
        Some(known) => known,
        None => ThreadKey::of_unseen_process(pid),
    };
    let mut did = TopK::<Blame>::default();
    for (span, state) in timeline.states_of(thread.tid, window) {
        blame_thread(timeline, &thread, &state, span, |blame, time| did.add(blame, time));
    }
    let mostly = activities(timeline, did.iter()).into_iter().next().unwrap_or_default();
    thread_share(timeline, &thread, window.length(), window.length(), mostly)
}

/// What was done, whoever did it, with the most time first.
pub fn activities<'a>(
    timeline: &Timeline,
    blames: impl IntoIterator<Item = Tally<'a, Blame>>,
) -> Vec<ActivitySummary> {
    let by_activity =
        group_by(blames, |blame| blame.time, |blame| (blame.key.activity, blame.key.blocked_on));
    let summary = |alike: Group<Tally<Blame>>| {
        let Blame { activity, blocked_on, .. } = *alike.heaviest().key;
        let stack = match activity {
            Activity::Running => usual_running_stack(&alike.items, alike.time),
            _ => usual_stack(alike.items.iter().map(|tally| tally.narrowed(|blame| &blame.stack))),
        };
        ActivitySummary {
            activity,
            blocked_in: blocked_in(timeline, blocked_on),
            stack,
            time: alike.time,
        }
    };
    by_activity.into_iter().map(summary).collect()
}

pub fn blocked_in(timeline: &Timeline, blocked_on: BlockedOn) -> BlockedIn {
    let lock = timeline.locks.get(blocked_on.lock);
    BlockedIn {
        call: blocked_on.call,
        object: timeline.objects.get(blocked_on.object).map(|file| file.name.clone()),
        cause: blocked_on.cause,
        lock: lock.map(|lock| NamedLock { kind: lock.kind(), name: lock.short_name() }),
    }
}

pub fn chain(timeline: &Timeline, links: &[Link], root: ThreadShare) -> Chain {
    let named = |link: &Link| ChainLink {
        blocked_in: blocked_in(timeline, link.blocked_on),
        thread: timeline.latest(&link.thread),
    };
    Chain { links: links.iter().map(named).collect(), root }
}
