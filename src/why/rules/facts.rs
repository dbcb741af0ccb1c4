//! What the rules may look at, and the thresholds that they share.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Activity, Contents, Distribution, Nanos, Serial, TimeSpent, Window};
use crate::why::attribute::{ThreadTotals, Totals, WaitStats, WorkTotals};
use crate::why::classify::WaitReason;
use crate::why::report::{ActivitySummary, Deadlock, Loss, ThreadShare};
use crate::why::scope::Scope;
use crate::why::summarize::{ContendedLock, ThreadGroup, thread_share, usual_stack};
use crate::why::tasks::TaskAccount;
use crate::why::timeline::{ThreadKey, Timeline};

/// A loss matters from this share of a thread's time.
pub const SIGNIFICANT_SHARE: f64 = 0.02;
/// A loss also matters if one wait is this long.
pub const LONG_WAIT: Nanos = Nanos::millis(25);
/// A thread is short-lived if it lives for less than this share of the window.
const SHORT_LIFE: f64 = 0.5;

pub struct Facts<'a> {
    pub timeline: &'a Timeline,
    pub scope: &'a Scope,
    pub window: Window,
    pub contents: Contents,
    pub totals: &'a Totals,
    pub work: &'a WorkTotals,
    /// The one with the most working time comes first.
    pub groups: &'a [ThreadGroup],
    /// There is one for each process whose runtime schedules tasks itself.
    pub tasks: &'a [TaskAccount<'a>],
    pub times: &'a FxHashMap<ThreadKey, TimeSpent>,
    /// The longest waited for comes first.
    pub locks: &'a [ContendedLock],
    pub deadlocks: &'a [Deadlock],
}

/// One thread's waits for one reason.
#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    pub thread: &'a ThreadKey,
    pub waits: &'a WaitStats,
    pub totals: &'a ThreadTotals,
}

impl Waiter<'_> {
    pub fn time(&self) -> Nanos {
        self.waits.lengths.total
    }
}

impl<'a> Facts<'a> {
    /// Every thread that has lost time for this reason.
    pub(super) fn waiters_for(&self, reason: WaitReason) -> Vec<Waiter<'a>> {
        let threads = self.totals.threads.iter();
        threads
            .filter_map(|(thread, totals)| {
                Some(Waiter { thread, waits: totals.waits_for(reason)?, totals })
            })
            .collect()
    }

    /// Those of them whose loss matters, alone or together with other short-lived threads.
    pub(super) fn victims_of(&self, reason: WaitReason) -> Vec<Waiter<'a>> {
        let mut waiters = self.waiters_for(reason);
        let hurt_together = self.hurt_together(reason, SIGNIFICANT_SHARE, Waiter::time);
        waiters.retain(|waiter| {
            let life = self.time_of(waiter.thread).total();
            hurt_together.contains(&waiter.thread.serial)
                || self.matters(waiter.time(), waiter.waits.lengths.max(), life)
        });
        waiters
    }

    /// Work may pass from one short-lived thread to the next, as in a script. This returns those
    /// that each lose a share of their lives, if that adds up to the same share of the window, and
    /// of the lives of all short-lived threads.
    pub(super) fn hurt_together(
        &self,
        reason: WaitReason,
        share: f64,
        lost_by: impl Fn(&Waiter<'a>) -> Nanos,
    ) -> FxHashSet<Serial> {
        let is_short = |life: &Nanos| life.share_of(self.window.length()) < SHORT_LIFE;
        let life_of = |waiter: &Waiter| self.time_of(waiter.thread).total();
        let mut waiters = self.waiters_for(reason);
        waiters.retain(|waiter| is_short(&life_of(waiter)));
        let waited: Nanos = waiters.iter().map(Waiter::time).sum();
        waiters.retain(|waiter| lost_by(waiter).share_of(life_of(waiter)) >= share);
        let mut lost: Nanos = waiters.iter().map(&lost_by).sum();

        // Of the forgotten threads' waiting, as much is taken to count as of the others'.
        let forgotten = &self.totals.forgotten;
        lost += forgotten
            .lost
            .get(&reason)
            .map_or(Nanos::ZERO, |time| time.scaled(lost.share_of(waited)));
        let lives: Nanos = self.times.values().map(TimeSpent::total).filter(is_short).sum();
        if !self.is_at_least(share, lost, lives + forgotten.life) {
            waiters.clear();
        }
        waiters.iter().map(|waiter| waiter.thread.serial).collect()
    }

    /// Whether a loss is worth a finding. `life` is the time of those who lost it, added up.
    pub(super) fn matters(&self, lost: Nanos, longest_wait: Option<Nanos>, life: Nanos) -> bool {
        self.is_at_least(SIGNIFICANT_SHARE, lost, life) || longest_wait >= Some(LONG_WAIT)
    }

    /// A life counts as at least the window, since a thread that lives for a moment loses little.
    pub(super) fn is_at_least(&self, share: f64, lost: Nanos, life: Nanos) -> bool {
        lost.share_of(life.max(self.window.length())) >= share
    }

    pub(super) fn time_of(&self, thread: &ThreadKey) -> TimeSpent {
        self.times.get(thread).copied().unwrap_or_default()
    }

    /// The time that these threads were alive in the window, added up.
    pub(super) fn life_of(&self, threads: &[ThreadShare]) -> Nanos {
        threads.iter().map(|thread| self.time_of(&key_of(thread)).total()).sum()
    }

    /// The loss of these victims, without a count of waits.
    pub(super) fn loss(&self, mut victims: Vec<ThreadShare>) -> Loss {
        let cost: Nanos = victims.iter().map(|victim| victim.time).sum();
        for victim in &mut victims {
            victim.share = victim.time.share_of(cost);
        }
        let share = cost.share_of(self.life_of(&victims)).min(1.0);
        Loss { cost, share, waits: None, worst: None, victims }
    }

    /// The loss that consists of these threads' waits, which they spent in this activity.
    pub(super) fn loss_of(&self, waiters: &[Waiter], activity: Activity) -> Loss {
        let mut lengths = Distribution::default();
        let mut victims = Vec::new();
        for waiter in waiters {
            let time = waiter.time();
            let stack = usual_stack(waiter.waits.stacks.iter());
            let mostly = ActivitySummary { activity, stack, time, ..ActivitySummary::default() };
            victims.push(thread_share(self.timeline, waiter.thread, time, time, mostly));
            lengths.merge(&waiter.waits.lengths);
        }
        victims.sort_by_key(|victim| (Reverse(victim.time), victim.thread.tid));
        Loss { waits: Some(lengths.count), worst: lengths.max(), ..self.loss(victims) }
    }
}

pub fn key_of(share: &ThreadShare) -> ThreadKey {
    ThreadKey { thread: Arc::clone(&share.thread), serial: share.serial }
}
