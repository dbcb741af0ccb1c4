//! Threads that want a CPU and do not get one.

use rustc_hash::FxHashSet;

use super::{Cause, Evidence, Finding, LONG_WAIT, SIGNIFICANT};
use crate::analysis::waits::actor::Who;
use crate::analysis::waits::books::ThreadBook;
use crate::analysis::waits::heaviest::grouped;
use crate::analysis::waits::{Focus, Party};
use crate::model::{Activity, Cpu, Nanos, Serial, Tid};

/// Any busy machine causes some delay. From this share of a thread's time it is a finding.
const STARVED: f64 = 0.1;
/// A thread that runs little is hurt by less, if it waits longer than it runs, and this long a time.
const SLOW_START: Nanos = Nanos::millis(1);
/// A culprit causes at least this share of the delay,
const CULPRIT_SHARE: f64 = 0.1;
/// and this many times as much as it suffers, unless it never sleeps and a victim does.
const CULPRIT_RATIO: f64 = 1.5;
/// Unless the culprits together cause this share, there are none.
const CULPRITS_SHARE: f64 = 0.5;
/// A thread sleeps if it is blocked for this share of its time.
const SLEEPS: f64 = 0.05;
/// With more delays than this for each wait on a lock, the lock does not explain them.
const DELAYS_PER_LOCK_WAIT: u64 = 4;

type Victim<'a> = (&'a Who, &'a ThreadBook);

impl Evidence<'_> {
    /// One for each CPU that victims are pinned to, and one for the others.
    pub(super) fn cpu_findings(&self) -> Vec<Finding> {
        let books = self.books.iter().map(|(who, book)| (who, &**book));
        // A new process often waits a moment for its parent to block.
        let slowed =
            books.clone().filter(|(_, book)| book.runnable.times.max() >= Some(SLOW_START));
        let relay = self.hurt_together(STARVED, slowed.map(|(who, book)| (who, self.delay(book))));
        let victims = books.filter(|&victim| relay.contains(victim.0) || self.is_starved(victim));
        let groups =
            grouped(victims.map(|victim| (victim, victim.1.runnable.times.total)), |&victim| {
                self.pinned_cpu(victim)
            });
        groups
            .into_iter()
            .map(|(_, group)| self.cpu_finding(group.into_iter().map(|entry| entry.0).collect()))
            .collect()
    }

    /// What peeka itself takes is no fault of the target's.
    fn delay(&self, book: &ThreadBook) -> Nanos {
        let own = book.rivals.iter().filter(|(deed, _)| self.focus.is_own(&deed.who.0));
        let own: Nanos = own.map(|(_, time)| time).sum();
        book.runnable.times.total.scaled(1.0 - own.share_of(book.rivals.total()))
    }

    fn is_starved(&self, (who, book): Victim) -> bool {
        let (delays, time, lost) = (&book.runnable.times, self.time_of(who), self.delay(book));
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

    fn cpu_finding(&self, all: Vec<Victim>) -> Finding {
        let guilty = self.culprits(&all);
        let pinned_to = self.pinned_cpu(all[0]);
        let (mut culprits, mut victims): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|(who, _)| guilty.contains(&who.1));
        if victims.is_empty() {
            std::mem::swap(&mut culprits, &mut victims);
        }
        let culprits_delay = culprits.iter().map(|(_, book)| book.runnable.times.total).sum();
        let rivals = self.rivals(&victims);
        let culprits =
            rivals.iter().filter(|rival| guilty.contains(&rival.serial)).cloned().collect();
        let stalls = victims.iter().map(|&(who, book)| (who, &book.runnable));
        self.of_stalls(
            Cause::Cpu { rivals, pinned_to, culprits_delay },
            Activity::Runnable,
            stalls,
            culprits,
        )
    }

    fn rivals(&self, victims: &[Victim]) -> Vec<Party> {
        let whole = victims.iter().map(|(_, book)| book.rivals.total()).sum();
        self.world.parties(victims.iter().flat_map(|(_, book)| book.rivals.backed()), whole)
    }

    fn culprits(&self, victims: &[Victim]) -> FxHashSet<Serial> {
        let sleeps =
            |who: &Who| self.time_of(who).blocked().share_of(self.time_of(who).total()) >= SLEEPS;
        let any_sleeps = victims.iter().any(|(who, _)| self.focus.shows(&who.0) && sleeps(who));
        let is_worse = |rival: &Party| {
            let as_victim = victims.iter().find(|(who, _)| who.1 == rival.serial);
            as_victim.is_none_or(|(who, book)| {
                let causes_more = rival.time >= book.rivals.total().scaled(CULPRIT_RATIO);
                !self.focus.tids.contains(&who.0.tid)
                    && (causes_more || (any_sleeps && !sleeps(who)))
            })
        };
        let is_culprit = |rival: &Party| {
            rival.thread.tid.is_thread() && rival.share >= CULPRIT_SHARE && is_worse(rival)
        };
        let culprits: Vec<Party> = self.rivals(victims).into_iter().filter(is_culprit).collect();
        let is_enough = culprits.iter().map(|culprit| culprit.share).sum::<f64>() >= CULPRITS_SHARE;
        culprits.iter().filter(|_| is_enough).map(|culprit| culprit.serial).collect()
    }
}

/// The cost of the locks that a finding follows from, if its victims are their waiters, who wake
/// and preempt each other. More CPUs would not help those.
pub(super) fn crowded_at(finding: &Finding, findings: &[Finding], focus: &Focus) -> Option<Nanos> {
    let Cause::Cpu { rivals, .. } = &finding.cause else { return None };
    let tids = |finding: &Finding| {
        finding.victims.iter().map(|victim| victim.thread.tid).collect::<FxHashSet<_>>()
    };
    let victims = tids(finding);
    let locks = findings.iter().filter(|lock| {
        matches!(lock.cause, Cause::Lock(_) | Cause::Gil(_)) && !tids(lock).is_disjoint(&victims)
    });
    let waiters: FxHashSet<Tid> = locks.clone().flat_map(tids).collect();

    let within = rivals
        .iter()
        .filter(|rival| waiters.contains(&rival.thread.tid) || rival.thread.tid == Tid::IDLE);
    let not_peeka = rivals.iter().filter(|rival| !focus.is_own(&rival.thread));
    let whole: f64 = not_peeka.map(|rival| rival.share).sum();
    let count = |finding: &Finding| finding.waits.as_ref().map_or(0, |waits| waits.count);
    let is_crowd = victims.is_subset(&waiters)
        && within.map(|rival| rival.share).sum::<f64>() >= CULPRITS_SHARE * whole
        && locks.clone().map(count).sum::<u64>() * DELAYS_PER_LOCK_WAIT >= count(finding);
    locks.map(|lock| lock.cost).max().filter(|_| is_crowd)
}
