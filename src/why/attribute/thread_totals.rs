//! What one thread has lost, and to whom.

use std::sync::Arc;

use super::blame::{Blame, blame_cpu};
use super::chains::ChainTotals;
use crate::model::{Cpu, Distribution, Nanos, Quota, Stack, Window};
use crate::why::classify::WaitReason;
use crate::why::stats::{LookupBudget, TopK};
use crate::why::timeline::{ThreadKey, Timeline, Wait};

/// One thread's waits for one reason.
#[derive(Clone, Debug, Default)]
pub struct WaitStats {
    pub lengths: Distribution,
    pub stacks: TopK<Option<Arc<Stack>>, 64>,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadTotals {
    /// Who had the CPU while this thread wanted it.
    pub ran_instead: TopK<Blame>,
    pub queued_on: TopK<Cpu>,
    /// The limit of its cgroup, when it was last throttled.
    pub quota: Option<Quota>,
    pub chains: ChainTotals,
    by_reason: Vec<(WaitReason, WaitStats)>,
    pub(super) holder_lookups: LookupBudget,
    pub(super) chain_lookups: LookupBudget,
    cpu_lookups: LookupBudget,
}

impl ThreadTotals {
    /// Its lost time for one reason. Waits for locks are added up by lock instead.
    pub fn waits_for(&self, reason: WaitReason) -> Option<&WaitStats> {
        self.by_reason.iter().find(|(own, _)| *own == reason).map(|(_, stats)| stats)
    }

    pub(super) fn time_by_reason(&self) -> impl Iterator<Item = (WaitReason, Nanos)> {
        self.by_reason.iter().map(|(reason, stats)| (*reason, stats.lengths.total))
    }

    pub(super) fn add_part(&mut self, reason: WaitReason, part: Window, wait: &Wait) {
        let known = self.by_reason.iter().position(|(own, _)| *own == reason);
        let index = known.unwrap_or_else(|| {
            self.by_reason.reserve_exact(1);
            self.by_reason.push((reason, WaitStats::default()));
            self.by_reason.len() - 1
        });
        let (_, stats) = &mut self.by_reason[index];
        stats.lengths.record(part.length(), part.end);
        stats.stacks.add(wait.state.stack.clone(), part.length());
    }

    /// Shares a delay among those who ran, on each CPU where the thread was queued.
    pub(super) fn blame_delay(&mut self, timeline: &Timeline, thread: &ThreadKey, delay: Window) {
        let Some(factor) = self.cpu_lookups.draw(delay) else { return };
        for (span, state) in timeline.states_of(thread.tid, delay) {
            self.queued_on.add(state.cpu, span.length().scaled(factor));
            blame_cpu(timeline, state.cpu, span, |blame, time| {
                self.ran_instead.add(blame, time.scaled(factor));
            });
        }
    }
}
