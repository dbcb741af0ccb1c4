//! Tells when a part of the account is a fault.
//!
//! A healthy database waits for its disk, and a healthy client for its database. A part is a fault
//! only if it makes single busy periods slow, or takes most of the time of a group that is never idle.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::facts::{Facts, Waiter};
use crate::known_frames::{self, Intent};
use crate::model::{Activity, Distribution, Nanos, Stack};
use crate::why::attribute::{Part, PartTotals};
use crate::why::classify::WaitReason;
use crate::why::report::{ActivitySummary, Loss, PartReason, ThreadShare};
use crate::why::summarize::{
    Demand, GroupPart, ThreadGroup, shares, thread_share, usual_sampled_stack,
};
use crate::why::timeline::{ThreadKey, WaitSite};

/// A fault costs at least this much. One hiccup of a busy machine costs less.
pub const LEAST_COST: Nanos = Nanos::millis(90);
/// In a long window it also costs this share of it.
const LEAST_SHARE: f64 = 0.001;
/// A part makes periods slow if it has this share of the slow ones.
const SHARE_OF_SLOW: f64 = 0.25;
/// A group is saturated if none of its threads is idle for this share of the window.
pub const SATURATED: f64 = 0.8;
pub const MOST: f64 = 0.5;
/// A thread that never rests between quicker waits than this is only going as fast as it can.
const QUICK_WAIT: Nanos = Nanos::millis(1);
/// One wait of this length makes its period slow, whether or not that period is seen whole.
const SLOW_WAIT: Nanos = Nanos::millis(50);
/// A thread that loses this share of its life to the kernel is hurt, whatever its job.
const HEAVY_LOSS: f64 = 0.2;

/// One line of one group's account.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub group: &'a ThreadGroup,
    pub part: &'a GroupPart,
}

impl<'a> Line<'a> {
    /// The innermost function of the application, or else an empty name.
    pub fn function(&self) -> &'a str {
        self.part.shown.stack.as_deref().map_or("", own_function)
    }
}

pub fn own_function(stack: &Stack) -> &str {
    known_frames::own_function(stack).unwrap_or_default()
}

impl<'a> Facts<'a> {
    pub(super) fn group_of(&self, thread: &ThreadKey) -> Option<&'a ThreadGroup> {
        self.groups.iter().find(|group| group.threads.binary_search(thread).is_ok())
    }

    /// Whether a group does chores beside others that serve, so that its delays are nobody else's.
    pub(super) fn is_background(&self, group: &ThreadGroup) -> bool {
        let others = || self.groups.iter().filter(|other| !std::ptr::eq(*other, group));
        let is_at_work =
            |other: &ThreadGroup| self.is_at_least(LEAST_SHARE, other.account.working, Nanos::ZERO);
        let is_ticker = |it: &ThreadGroup| it.demand == Demand::Timer && it.threads.len() == 1;
        let serves = |other: &ThreadGroup| {
            other.demand != Demand::Runtime && !is_ticker(other) && is_at_work(other)
        };
        match group.demand {
            Demand::Runtime => true,
            Demand::Timer if others().any(|other| other.demand == Demand::Clients) => true,
            Demand::Timer => is_ticker(group) && others().any(serves),
            Demand::Unknown | Demand::Threads | Demand::Clients => false,
        }
    }

    /// The lines that have a reason and are a fault, by what `cause_of` makes of each.
    pub(super) fn faults<K: Ord>(
        &self,
        reason: PartReason,
        cause_of: impl Fn(&Line<'a>) -> K,
    ) -> Vec<Vec<Line<'a>>> {
        let mut faults = BTreeMap::<K, Vec<Line>>::new();
        for group in self.groups.iter().filter(|group| !self.is_background(group)) {
            let mut by_cause = BTreeMap::<K, Vec<Line>>::new();
            for part in group.parts.iter().filter(|part| part.shown.reason == reason) {
                let line = Line { group, part };
                by_cause.entry(cause_of(&line)).or_default().push(line);
            }
            for (cause, lines) in by_cause.into_iter().filter(|(_, lines)| self.is_fault(lines)) {
                faults.entry(cause).or_default().extend(lines);
            }
        }
        faults.into_values().collect()
    }

    /// The lines are of one group.
    fn is_fault(&self, lines: &[Line]) -> bool {
        let Some(first @ Line { group, part }) = lines.first() else { return false };
        let time: Nanos = lines.iter().map(|line| line.part.shown.time).sum();
        let lengths = self.lengths_in(lines);
        let is_quick = lengths.mean() < Some(QUICK_WAIT);
        let saturates = group.account.saturated >= SATURATED
            && time.share_of(group.account.working) >= MOST
            && !(group.demand < Demand::Threads && is_quick);
        // A service may well spend its life waiting for answers, but not for a slot.
        let starves = part.shown.reason == PartReason::Pool
            && time.share_of(group.account.working + group.account.idle) >= MOST;
        // Writers often take turns under a lock, so only one at a time is seen to wait for room.
        let is_backed_up = self.site_of(first).is_some_and(|site| site.manner.awaits_room)
            && time.share_of(self.window.length()) >= MOST;
        (time >= LEAST_COST && (saturates || (!is_quick && (starves || is_backed_up))))
            || self.makes_periods_slow(lines)
            || self.is_costly(time_in_slow_waits(&lengths))
    }

    /// The lines are of one group.
    pub(super) fn makes_periods_slow(&self, lines: &[Line]) -> bool {
        let slow_time: Nanos = lines.iter().map(|line| line.part.slow_time).sum();
        self.is_costly(slow_time)
            && lines
                .first()
                .is_some_and(|line| slow_time.share_of(line.group.slow_time()) >= SHARE_OF_SLOW)
    }

    pub(super) fn is_costly(&self, time: Nanos) -> bool {
        time >= LEAST_COST && self.is_at_least(LEAST_SHARE, time, Nanos::ZERO)
    }

    /// The threads that the kernel holds up for a reason, if that is a fault. Without a home that
    /// shows when they work, any loss that matters is one.
    pub(super) fn held_up_by(
        &self,
        reason: WaitReason,
        part_reason: PartReason,
    ) -> Vec<Waiter<'a>> {
        let faulty = self.faults(part_reason, |_| ()).concat();
        let mut victims = self.victims_of(reason);
        victims.retain(|victim| {
            let group = self.group_of(victim.thread);
            group.is_none_or(|group| group.demand == Demand::Unknown)
                || victim.time().share_of(self.time_of(victim.thread).total()) >= HEAVY_LOSS
                || faulty.iter().any(|line| line.part.by_thread.contains_key(victim.thread))
        });
        victims
    }

    /// The lines of all groups that have a reason, and that these threads have a part in.
    pub(super) fn lines_of(&self, reason: PartReason, threads: &[Waiter]) -> Vec<Line<'a>> {
        let lines = self
            .groups
            .iter()
            .flat_map(|group| group.parts.iter().map(move |part| Line { group, part }));
        let is_theirs = |line: &Line| {
            threads.iter().any(|waiter| line.part.by_thread.contains_key(waiter.thread))
        };
        let mut lines: Vec<Line> =
            lines.filter(|line| line.part.shown.reason == reason).filter(is_theirs).collect();
        lines.sort_by_key(|line| Reverse(line.part.shown.time));
        lines
    }

    pub(super) fn totals_in(&self, lines: &[Line]) -> Vec<&'a PartTotals> {
        let parts = lines.iter().flat_map(|line| &line.part.parts);
        parts.filter_map(|part| self.work.parts.get(part)).map(|totals| &**totals).collect()
    }

    /// Whether a function above the wait says what it is for.
    pub(super) fn has_intent(&self, line: &Line, intent: Intent) -> bool {
        self.site_of(line).is_some_and(|site| site.path.intents.iter().any(|&(_, it)| it == intent))
    }

    pub(super) fn site_of(&self, line: &Line) -> Option<&'a WaitSite> {
        self.timeline.sites.get(line.part.parts.first().copied().and_then(Part::block)?.site)
    }

    fn lengths_in(&self, lines: &[Line]) -> Distribution {
        let mut lengths = Distribution::default();
        self.totals_in(lines).into_iter().for_each(|totals| lengths.merge(&totals.lengths));
        lengths
    }

    /// The loss that consists of these lines. Each thread is shown where it lost most.
    pub(super) fn loss_in(&self, lines: &[Line]) -> Loss {
        let mut by_thread = FxHashMap::<&ThreadKey, (Nanos, ActivitySummary)>::default();
        for line in lines {
            let activity =
                self.site_of(line).map_or(Activity::Running, |site| site.manner.activity);
            for (thread, &time) in &line.part.by_thread {
                let (sum, mostly) = by_thread.entry(thread).or_default();
                *sum += time;
                if time > mostly.time {
                    *mostly = ActivitySummary {
                        activity,
                        stack: line.part.shown.stack.clone(),
                        time,
                        ..ActivitySummary::default()
                    };
                }
            }
        }
        let victims = by_thread.into_iter().map(|(thread, (time, mostly))| {
            thread_share(self.timeline, thread, time, time, mostly)
        });
        let lengths = self.lengths_in(lines);
        let waits = (lengths.count > 0).then_some(lengths.count);
        Loss { waits, worst: lengths.max(), ..self.loss_by_time(victims.collect()) }
    }

    /// As [`Self::loss`], with the worst hit first.
    pub(super) fn loss_by_time(&self, mut victims: Vec<ThreadShare>) -> Loss {
        victims.sort_by_key(|victim| (Reverse(victim.time), victim.thread.tid));
        self.loss(victims)
    }

    /// The threads that ended these waits, each with its share of them and what it did meanwhile.
    pub(super) fn wakers_in(&self, totals: &[&PartTotals]) -> Vec<ThreadShare> {
        let examined = totals.iter().map(|totals| totals.examined.max(totals.wakers.total())).sum();
        shares(self.timeline, totals.iter().flat_map(|totals| totals.wakers.iter()), examined)
    }

    /// A thread's time on a CPU under stacks of some sort, going by its samples.
    pub(super) fn running_where(
        &self,
        thread: &ThreadKey,
        is_wanted: impl Fn(&Arc<Stack>) -> bool,
    ) -> Option<ThreadShare> {
        let samples = &self.work.threads.get(thread)?.samples;
        let wanted: Vec<_> = samples.iter().filter(|tally| is_wanted(tally.key)).collect();
        let count: Nanos = wanted.iter().map(|tally| tally.time).sum();
        let time = self.time_of(thread)[Activity::Running].scaled(count.share_of(samples.total()));
        let stack = Some(usual_sampled_stack(wanted)?);
        let mostly = ActivitySummary {
            activity: Activity::Running,
            stack,
            time,
            ..ActivitySummary::default()
        };
        Some(thread_share(self.timeline, thread, time, time, mostly))
    }
}

/// A thread that waits while its waker has nothing to do is itself waiting for work.
pub fn were_wakers_idle(totals: &[&PartTotals]) -> bool {
    let wakers_idle: Nanos = totals.iter().map(|totals| totals.wakers_idle).sum();
    wakers_idle.share_of(totals.iter().map(|totals| totals.examined).sum()) >= MOST
}

/// Of some threads that were waited for, those that stand out.
pub fn culprits_among(waited_for: &[ThreadShare]) -> Vec<ThreadShare> {
    const CULPRIT_SHARE: f64 = 0.2;
    let mut culprits = waited_for.to_vec();
    culprits.retain(|thread| thread.share >= CULPRIT_SHARE);
    if culprits.iter().map(|culprit| culprit.share).sum::<f64>() < MOST {
        culprits.clear();
    }
    culprits
}

/// This may fall short by a few percent, as it goes by the histogram.
pub fn time_in_slow_waits(lengths: &Distribution) -> Nanos {
    let slow = lengths.buckets().iter().filter(|(bucket, _)| bucket.start() >= SLOW_WAIT);
    slow.map(|&(bucket, count)| bucket.start().scaled(count as f64)).sum()
}
