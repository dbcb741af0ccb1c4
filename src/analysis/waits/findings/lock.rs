//! Locks, deadlocks and inversions.

use std::sync::Arc;

use super::{Cause, Evidence, Finding};
use crate::analysis::waits::{Contended, Deadlock, Party, Primitive};
use crate::model::{Activity, Nanos};

/// A waiter is a victim from this share of the longest waiter's time.
pub(super) const VICTIM: f64 = 0.05;
/// It is an inversion if others kept the holder from its CPU for this share of the waiting.
const STARVED: f64 = 0.5;
/// The least share of a thread that is named for that.
const STARVER_SHARE: f64 = 0.1;

impl Evidence<'_> {
    pub(super) fn lock_findings(&self) -> Vec<Finding> {
        let steps = self.deadlocks.iter().flat_map(|deadlock| &deadlock.steps);
        let matters = |lock: &&Arc<Contended>| {
            let is_deadlocked = steps.clone().any(|(_, wanted)| wanted.id == lock.id);
            // One thread's loss is not excused by many that wait little.
            let worst_hit = &lock.waiters[..lock.waiters.len().min(1)];
            let hits_one = self.is_at_least(
                super::SIGNIFICANT,
                worst_hit.iter().map(|party| party.time).sum(),
                self.lifetime(worst_hit),
            );
            lock.is_lock
                && !is_deadlocked
                && (hits_one || self.matters(&lock.waits, self.lifetime(&lock.waiters)))
        };
        let contended = self.locks.iter().filter(matters).filter_map(|lock| match lock.primitive {
            Primitive::Gil => self.gil_finding(lock),
            _ => Some(self.lock_finding(lock)),
        });
        self.deadlocks
            .iter()
            .map(|deadlock| self.deadlock_finding(deadlock))
            .chain(contended)
            .collect()
    }

    fn lock_finding(&self, lock: &Arc<Contended>) -> Finding {
        let is_hurt = |waiter: &&Party| waiter.time.share_of(lock.waiters[0].time) >= VICTIM;
        let (waits, victims) =
            (Some(lock.waits.clone()), lock.waiters.iter().filter(is_hurt).cloned().collect());
        let starvers = lock.starvers.iter().filter(|party| !self.focus.is_own(&party.thread));
        let starved_share: f64 = starvers.clone().map(|party| party.share).sum();
        let plain = Cause::Lock(Arc::clone(lock));
        if starved_share < STARVED {
            return self.finding(plain, waits, victims, lock.culprits.clone());
        }
        if !lock.examined.proves(starved_share, STARVED) {
            // The holder may be a victim itself.
            let suspects = starvers.cloned().collect();
            return Finding { suspects, ..self.finding(plain, waits, victims, Vec::new()) };
        }
        let culprits = starvers.filter(|party| party.share >= STARVER_SHARE).cloned().collect();
        let mut finding =
            self.finding(Cause::Inversion(Arc::clone(lock)), waits, victims, culprits);
        // The holder's delay is part of the same fault, so this outranks the finding about that.
        let starved =
            lock.holders.iter().filter(|holder| holder.conduct.activity == Activity::Runnable);
        let delay = |holder: &Party| {
            let own = self.time_of(&holder.who())[Activity::Runnable];
            own.max(holder.conduct.time.min(self.window.length()))
        };
        finding.cost += starved.map(delay).sum::<Nanos>();
        finding
    }

    fn deadlock_finding(&self, deadlock: &Arc<Deadlock>) -> Finding {
        let share = 1.0 / deadlock.steps.len() as f64;
        let culprits = deadlock.steps.iter().map(|(party, _)| Party { share, ..party.clone() });
        let victims = deadlock.steps.iter().flat_map(|(_, lock)| lock.waiters.iter().cloned());
        let mut victims: Vec<Party> = victims.collect();
        // A thread may have waited for several of the locks in turn.
        victims.sort_by_key(|victim| (victim.thread.tid, std::cmp::Reverse(victim.time)));
        victims.dedup_by_key(|victim| victim.thread.tid);
        self.finding(Cause::Deadlock(Arc::clone(deadlock)), None, victims, culprits.collect())
    }
}
