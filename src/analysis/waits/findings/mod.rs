//! Draws verdicts from the books. A cause is named only where the evidence singles it out.

mod chain;
mod cpu;
mod lock;
mod python;

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Focus;
use super::actor::Who;
use super::books::{Stalls, ThreadBook};
use super::contention::{Contended, Deadlock};
use super::explain::Path;
use super::heaviest::grouped;
use super::parties::{Conduct, Party, usual_stack};
use super::python::Pauses;
use super::world::World;
use crate::model::Pid;
use crate::model::{Activity, Cpu, Distribution, Nanos, Quota, Serial, TimeSpent, Window};

/// A cost matters from this share of its victims' time,
const SIGNIFICANT: f64 = 0.02;
/// or with one wait this long.
const LONG_WAIT: Nanos = Nanos::millis(25);
/// A thread is short-lived if it lives for less than this share of the window.
const SHORT_LIFE: f64 = 0.5;

#[derive(Debug)]
pub enum Cause {
    Deadlock(Arc<Deadlock>),
    Lock(Arc<Contended>),
    /// The culprits ran while the lock's holder wanted the CPU.
    Inversion(Arc<Contended>),
    /// The usual way from the first victim to the root, and the last lock on it.
    Chain {
        path: Path,
        lock: Option<String>,
    },
    Cpu {
        /// Everything that ran instead, the idle task too.
        rivals: Vec<Party>,
        /// The one CPU that the victims may use.
        pinned_to: Option<Cpu>,
        /// How long the culprits waited themselves.
        culprits_delay: Nanos,
    },
    /// `None` if the cgroup is gone, or hidden from here.
    Quota(Option<Quota>),
    Disk,
    Gil(Arc<Contended>),
    Gc(Pid, Pauses),
}

#[derive(Debug)]
pub struct Finding {
    pub cause: Cause,
    /// The time that the victims lost, added up.
    pub cost: Nanos,
    /// Of the victims' time.
    pub share: f64,
    /// `None` where causes are known only for parts of waits.
    pub waits: Option<Distribution>,
    pub victims: Vec<Party>,
    pub culprits: Vec<Party>,
    /// Who seems to have starved a lock's holder, if too few waits were examined to tell.
    pub suspects: Vec<Party>,
}

impl Finding {
    pub fn kind(&self) -> &'static str {
        match self.cause {
            Cause::Deadlock(_) => "deadlock",
            Cause::Lock(_) => "lock",
            Cause::Inversion(_) => "inversion",
            Cause::Chain { .. } => "chain",
            Cause::Cpu { .. } => "cpu",
            Cause::Quota(_) => "quota",
            Cause::Disk => "disk",
            Cause::Gil(_) => "gil",
            Cause::Gc(..) => "gc",
        }
    }

    /// The name of the lock at its heart.
    pub fn lock(&self) -> Option<&str> {
        match &self.cause {
            Cause::Deadlock(deadlock) => Some(&deadlock.steps[0].1.name),
            Cause::Lock(lock) | Cause::Inversion(lock) | Cause::Gil(lock) => Some(&lock.name),
            Cause::Chain { lock, .. } => lock.as_deref(),
            Cause::Cpu { .. } | Cause::Quota(_) | Cause::Disk | Cause::Gc(..) => None,
        }
    }

    pub fn worst(&self) -> Option<Nanos> {
        self.waits.as_ref()?.max()
    }
}

/// The most that each thread loses to any one finding.
pub fn losses(findings: &[Finding]) -> FxHashMap<Serial, Nanos> {
    let mut losses = FxHashMap::<Serial, Nanos>::default();
    for victim in findings.iter().flat_map(|finding| &finding.victims) {
        let loss = losses.entry(victim.serial).or_default();
        *loss = victim.time.max(*loss);
    }
    losses
}

pub struct Evidence<'a> {
    pub world: &'a World,
    pub focus: &'a Focus,
    pub window: Window,
    pub books: &'a FxHashMap<Who, Box<ThreadBook>>,
    pub times: FxHashMap<Who, TimeSpent>,
    pub locks: &'a [Arc<Contended>],
    pub deadlocks: &'a [Arc<Deadlock>],
}

impl Evidence<'_> {
    /// The worst first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.lock_findings();
        findings.extend(self.cpu_findings());
        findings.extend(self.quota_findings());
        findings.extend(self.disk_finding());
        findings.extend(self.gc_findings());
        let is_shown = |finding: &Finding| {
            finding.victims.iter().any(|victim| self.focus.shows(&victim.thread))
        };
        findings.retain(is_shown);
        findings.extend(
            self.chain_findings(findings.is_empty() && self.focus.is_named())
                .into_iter()
                .filter(is_shown),
        );
        let rank = |finding: &Finding| match (
            &finding.cause,
            cpu::crowded_at(finding, &findings, self.focus),
        ) {
            (Cause::Deadlock(_), _) => Nanos::MAX,
            (_, Some(lock)) => finding.cost.min(lock - Nanos(1)),
            _ => finding.cost,
        };
        let ranks: Vec<Nanos> = findings.iter().map(rank).collect();
        let mut ranked: Vec<_> = ranks.into_iter().zip(findings).collect();
        ranked.sort_by_key(|entry| Reverse(entry.0));
        ranked.into_iter().map(|entry| entry.1).collect()
    }

    fn time_of(&self, who: &Who) -> TimeSpent {
        self.times.get(who).copied().unwrap_or_default()
    }

    /// A thread that lives for a moment loses little, whatever its share.
    fn is_at_least(&self, share: f64, cost: Nanos, lifetime: Nanos) -> bool {
        cost.share_of(lifetime.max(self.window.length())) >= share
    }

    fn matters(&self, waits: &Distribution, lifetime: Nanos) -> bool {
        self.is_at_least(SIGNIFICANT, waits.total, lifetime) || waits.max() >= Some(LONG_WAIT)
    }

    fn lifetime(&self, parties: &[Party]) -> Nanos {
        parties.iter().map(|party| self.time_of(&party.who()).total()).sum()
    }

    fn finding(
        &self,
        cause: Cause,
        waits: Option<Distribution>,
        mut victims: Vec<Party>,
        culprits: Vec<Party>,
    ) -> Finding {
        let cost = victims.iter().map(|victim| victim.time).sum();
        victims.iter_mut().for_each(|victim| victim.share = victim.time.share_of(cost));
        Finding {
            cause,
            cost,
            share: cost.share_of(self.lifetime(&victims)).min(1.0),
            waits,
            victims,
            culprits,
            suspects: Vec::new(),
        }
    }

    /// A finding that consists of some threads' stalls.
    fn of_stalls<'a>(
        &self,
        cause: Cause,
        activity: Activity,
        stalls: impl IntoIterator<Item = (&'a Who, &'a Stalls)>,
        culprits: Vec<Party>,
    ) -> Finding {
        let (mut waits, mut victims) = (Distribution::default(), Vec::new());
        for (who, stalls) in stalls {
            let time = stalls.times.total;
            let conduct = Conduct {
                activity,
                stack: usual_stack(stalls.stacks.iter()),
                time,
                ..Conduct::default()
            };
            victims.push(self.world.party(who, time, time, conduct));
            waits.merge(&stalls.times);
        }
        victims.sort_by_key(|victim| (Reverse(victim.time), victim.thread.tid));
        self.finding(cause, Some(waits), victims, culprits)
    }

    /// The threads whose stalls of one kind matter, alone or together with other short-lived ones.
    fn stalled(&self, stalls: fn(&ThreadBook) -> &Stalls) -> impl Iterator<Item = (&Who, &Stalls)> {
        let all = self.books.iter().map(move |(who, book)| (who, stalls(book)));
        let losses = all.clone().map(|(who, stalls)| (who, stalls.times.total));
        let relay = self.hurt_together(SIGNIFICANT, losses);
        all.filter(move |(who, stalls)| {
            relay.contains(who) || self.matters(&stalls.times, self.time_of(who).total())
        })
    }

    /// Work may pass from one short-lived thread to the next, as in a script. Returns those that
    /// each lose this share of their lives, if together they lose it of the window.
    fn hurt_together<'a>(
        &self,
        share: f64,
        losses: impl Iterator<Item = (&'a Who, Nanos)>,
    ) -> FxHashSet<&'a Who> {
        let is_hurt = |&(who, lost): &(&Who, Nanos)| {
            let life = self.time_of(who).total();
            life.share_of(self.window.length()) < SHORT_LIFE && lost.share_of(life) >= share
        };
        let hurt: Vec<_> = losses.filter(is_hurt).collect();
        let lost: Nanos = hurt.iter().map(|&(_, lost)| lost).sum();
        let matters = lost.share_of(self.window.length()) >= share;
        hurt.into_iter().filter(|_| matters).map(|(who, _)| who).collect()
    }

    fn quota_findings(&self) -> Vec<Finding> {
        let quota_of = |who: &Who| self.books[who].quota.clone();
        let stalled =
            self.stalled(|book| &book.throttled).map(|entry| (entry, entry.1.times.total));
        let groups = grouped(stalled, |(who, _)| quota_of(who).map(|quota| quota.cgroup));
        let findings = groups.into_iter().map(|(_, group)| {
            let cause = Cause::Quota(quota_of(group[0].0.0));
            self.of_stalls(
                cause,
                Activity::Throttled,
                group.into_iter().map(|entry| entry.0),
                Vec::new(),
            )
        });
        findings.collect()
    }

    fn disk_finding(&self) -> Option<Finding> {
        let finding =
            self.of_stalls(Cause::Disk, Activity::Io, self.stalled(|book| &book.disk), Vec::new());
        (!finding.victims.is_empty()).then_some(finding)
    }
}
