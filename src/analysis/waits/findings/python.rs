//! The GIL, and the collector. A wait for the GIL during a collection counts for the latter.

use std::sync::Arc;

use super::lock::VICTIM;
use super::{Cause, Evidence, Finding, SIGNIFICANT};
use crate::analysis::waits::{Contended, Party, Pauses};
use crate::model::{Activity, Nanos, Pid};

impl Evidence<'_> {
    /// For a GIL whose waits would matter if none were the collector's.
    pub(super) fn gil_finding(&self, gil: &Arc<Contended>) -> Option<Finding> {
        let without_collector = |waiter: &Party| {
            let book = self.books.get(&waiter.who());
            let stalled = book.map_or(Nanos::ZERO, |book| book.collected.times.total);
            Party { time: waiter.time - stalled, ..waiter.clone() }
        };
        let mut victims: Vec<Party> = gil.waiters.iter().map(without_collector).collect();
        victims.sort_by_key(|victim| std::cmp::Reverse(victim.time));
        let rest: Nanos = victims.iter().map(|victim| victim.time).sum();
        // Otherwise the lengths of the waits tell of the collector.
        let waits = (rest.share_of(gil.waits.total) >= 1.0 - VICTIM).then(|| gil.waits.clone());
        let worst = victims.first()?.time;
        if waits.is_none() && !self.is_at_least(SIGNIFICANT, worst, self.lifetime(&victims[..1])) {
            return None;
        }
        victims.retain(|victim| victim.time.share_of(worst) >= VICTIM);
        Some(self.finding(Cause::Gil(Arc::clone(gil)), waits, victims, gil.culprits.clone()))
    }

    pub(super) fn gc_findings(&self) -> impl Iterator<Item = Finding> {
        let all = self.world.collectors.iter();
        all.map(|(&pid, collector)| (pid, collector.pauses(self.world, self.window.end)))
            .filter(|(_, pauses)| self.matters(&pauses.all, self.window.length()))
            .map(|(pid, pauses)| self.gc_finding(pid, pauses))
    }

    fn gc_finding(&self, pid: Pid, pauses: Pauses) -> Finding {
        let all = pauses.all.clone();
        let collectors = self.world.parties(pauses.collectors.backed(), all.total);
        let stalls = self.books.iter().map(|(who, book)| (who, &book.collected));
        let stalls =
            stalls.filter(|(who, stalls)| who.0.pid == Some(pid) && stalls.times.count > 0);
        let stalled = self.of_stalls(Cause::Gc(pid, pauses), Activity::Sleep, stalls, collectors);
        // A pause costs at least its length, if only to the thread that collects.
        let cost = stalled.cost.max(all.total);
        let victims =
            if stalled.victims.is_empty() { stalled.culprits.clone() } else { stalled.victims };
        let share = all.total.share_of(self.window.length());
        Finding { cost, share, waits: Some(all), victims, ..stalled }
    }
}
