//! Threads that want a CPU and do not get one.

use rustc_hash::FxHashSet;

use super::{Cause, Evidence, Finding, LONG_WAIT, SIGNIFICANT};
use crate::analysis::waits::Party;
use crate::analysis::waits::actor::Who;
use crate::analysis::waits::books::ThreadBook;
use crate::analysis::waits::heaviest::grouped;
use crate::model::{Activity, Cpu, Nanos, Tid};

/// Any busy machine causes some delay. From this share of a thread's time it is a finding.
const STARVED: f64 = 0.1;
/// A thread that runs little is hurt by less, if it waits longer than it runs, and this long a time.
const SLOW_START: Nanos = Nanos::micros(200);
/// A culprit causes at least this share of the delay,
const CULPRIT_SHARE: f64 = 0.1;
/// and this many times as much as it suffers.
const CULPRIT_RATIO: f64 = 1.5;

type Victim<'a> = (&'a Who, &'a ThreadBook);

impl Evidence<'_> {
    /// One for each CPU that victims are pinned to, and one for the others.
    pub(super) fn cpu_findings(&self, lock_findings: &[Finding]) -> Vec<Finding> {
        let victims = self.books.iter().filter(|&victim| self.is_starved(victim));
        let groups =
            grouped(victims.map(|victim| (victim, victim.1.runnable.times.total)), |&victim| {
                self.pinned_cpu(victim)
            });
        let findings = groups
            .into_iter()
            .map(|(_, group)| self.cpu_finding(group.into_iter().map(|entry| entry.0).collect()));
        findings
            .filter(|finding| !lock_findings.iter().any(|lock| is_crowd_at(finding, lock)))
            .collect()
    }

    fn is_starved(&self, (who, book): Victim) -> bool {
        let (delays, time) = (&book.runnable.times, self.time_of(who));
        // What peeka itself takes is no fault of the target's.
        let own: Nanos = book
            .rivals
            .iter()
            .filter(|(deed, _)| self.focus.is_own(&deed.who.0))
            .map(|entry| entry.1)
            .sum();
        let lost = delays.total - own;
        let starts_slowly = lost >= time[Activity::Running] && delays.mean() >= Some(SLOW_START);
        self.is_at_least(if starts_slowly { SIGNIFICANT } else { STARVED }, lost, time.total())
            || delays.max().is_some_and(|worst| worst.min(lost) >= LONG_WAIT)
    }

    fn pinned_cpu(&self, (who, book): Victim) -> Option<Cpu> {
        book.cpus
            .heaviest()
            .map(|entry| *entry.0)
            .filter(|_| self.world.latest(who).allowed_cpus == Some(1))
    }

    fn cpu_finding(&self, mut victims: Vec<Victim>) -> Finding {
        let rivals_of = |victims: &[Victim]| {
            let whole = victims.iter().map(|(_, book)| book.rivals.total()).sum();
            self.world.parties(victims.iter().flat_map(|(_, book)| book.rivals.iter()), whole)
        };
        let suffered = |victims: &[Victim], tid: Tid| {
            let own = victims.iter().find(|(who, _)| who.0.tid == tid);
            own.map_or(Nanos::ZERO, |(_, book)| book.rivals.total())
        };
        let is_culprit = |rival: &&Party| {
            rival.thread.tid.is_thread()
                && rival.share >= CULPRIT_SHARE
                && rival.time >= suffered(&victims, rival.thread.tid).scaled(CULPRIT_RATIO)
        };
        let guilty: FxHashSet<Tid> =
            rivals_of(&victims).iter().filter(is_culprit).map(|rival| rival.thread.tid).collect();
        let pinned_to = self.pinned_cpu(victims[0]);
        if victims.iter().any(|(who, _)| !guilty.contains(&who.0.tid)) {
            victims.retain(|(who, _)| !guilty.contains(&who.0.tid));
        }
        let rivals = rivals_of(&victims);
        let culprits =
            rivals.iter().filter(|rival| guilty.contains(&rival.thread.tid)).cloned().collect();
        let stalls = victims.iter().map(|&(who, book)| (who, &book.runnable));
        self.of_stalls(Cause::Cpu { rivals, pinned_to }, Activity::Runnable, stalls, culprits)
    }
}

/// Whether the victims are a lock's waiters, who wake and preempt each other, and lose more to
/// the lock than they would gain from more CPUs.
fn is_crowd_at(cpu: &Finding, lock: &Finding) -> bool {
    let Cause::Cpu { rivals, .. } = &cpu.cause else { return false };
    let waits =
        |party: &Party| lock.victims.iter().any(|waiter| waiter.thread.tid == party.thread.tid);
    let within: f64 = rivals
        .iter()
        .filter(|rival| waits(rival) || rival.thread.tid == Tid::IDLE)
        .map(|rival| rival.share)
        .sum();
    let count = |finding: &Finding| finding.waits.as_ref().map_or(0, |waits| waits.count);
    cpu.victims.iter().all(waits) && within >= 0.5 && count(lock) * 2 >= count(cpu)
}
