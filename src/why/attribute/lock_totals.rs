//! Who has waited for one lock, and who held it meanwhile.

use super::blame::{Blame, blame_cpu, blame_thread};
use super::walk::{BlameWalk, WalkEnd};
use crate::model::{Activity, Bucket, Distribution, Longest, Tid};
use crate::why::stats::{Estimate, TopK};
use crate::why::timeline::{ThreadKey, Timeline, Wait};

#[derive(Clone, Debug, Default)]
pub struct LockTotals {
    pub waits: Distribution,
    /// Only sampled waits are known to be for this lock, and some of them stand for others.
    pub is_estimated: bool,
    /// Some thread had work when it waited, so even a mere signal is not just where threads rest.
    pub is_awaited_within_work: bool,
    pub waiters: TopK<Blame, 16_384>,
    /// The part of the waiting for which holders were looked up.
    pub examined: Estimate,
    pub holders: TopK<Blame, 4096>,
    /// Who had the CPU while a holder wanted it.
    pub preempted_holder: TopK<Blame>,
}

impl LockTotals {
    /// Adds a wait that stands for `factor` of its like.
    pub(super) fn add_wait(&mut self, waiter: &ThreadKey, wait: &Wait, factor: f64) {
        let count = factor.round() as u64;
        let time = wait.blocked.scaled(factor);
        self.waits.count += count;
        self.waits.total += time;
        self.waits.add_to_bucket(Bucket::of(wait.blocked), count);
        self.waits.offer_longest(Longest { length: wait.blocked, end: wait.ready });
        self.is_estimated |= factor > 1.0;
        self.waiters.add(Blame::new(waiter, &wait.state), time);
    }

    /// Looks up the holders during a wait that stands for `factor` of its like.
    pub(super) fn blame_holders(
        &mut self,
        timeline: &Timeline,
        waiter: Tid,
        wait: &Wait,
        factor: f64,
    ) {
        self.examined.add(wait.blocked, factor);
        let add_holder = |held: WalkEnd| {
            blame_thread(timeline, held.thread, held.state, held.span, |blame, time| {
                self.holders.add(blame, time.scaled(factor));
            });
            if held.state.activity == Activity::Runnable {
                blame_cpu(timeline, held.state.cpu, held.span, |blame, time| {
                    self.preempted_holder.add(blame, time.scaled(factor));
                });
            }
        };
        BlameWalk::to_holders(timeline, waiter, add_holder)
            .follow(&wait.state, wait.blocked_window());
    }

    pub fn merge(&mut self, other: Self) {
        self.waits.merge(&other.waits);
        self.is_estimated |= other.is_estimated;
        self.is_awaited_within_work |= other.is_awaited_within_work;
        self.waiters.merge(other.waiters);
        self.examined.merge(other.examined);
        self.holders.merge(other.holders);
        self.preempted_holder.merge(other.preempted_holder);
    }
}
