//! Threads that wait for a thread that is itself held up.

use super::{Cause, Evidence, Finding, SIGNIFICANT};
use crate::analysis::waits::actor::Who;
use crate::analysis::waits::books::{Root, Route};
use crate::analysis::waits::heaviest::{Backed, grouped};
use crate::analysis::waits::parties::usual_stack;
use crate::analysis::waits::{Conduct, Party};
use crate::model::{Activity, Nanos};

/// A root accounts for this share of a victim's blocked time, and a culprit for this of the root's.
const MAJORITY: f64 = 0.5;

impl Evidence<'_> {
    /// A client that waits for its server looks just like a server that waits for its client, so
    /// a chain to a thread that is only slow is told `with_slow`, when nothing else is found.
    pub(super) fn chain_findings(&self, with_slow: bool) -> Vec<Finding> {
        let roots = self.books.iter().filter_map(|(who, book)| {
            let ((root, time), own) = (book.roots.heaviest()?, self.time_of(who));
            let matters = time.share_of(own.blocked()) >= MAJORITY
                && self.is_at_least(SIGNIFICANT, time, own.total());
            let mut deadlocked = self.deadlocks.iter().flat_map(|deadlock| &deadlock.steps);
            let is_behind_deadlock = deadlocked
                .any(|(_, lock)| lock.waiters.iter().any(|waiter| waiter.thread.tid == who.0.tid));
            (matters && !is_behind_deadlock).then_some(((who, root), time.min(own.blocked())))
        });
        let (slow, hindered): (Vec<_>, Vec<_>) =
            roots.partition(|((_, root), _)| matches!(root, Root::Slow(_)));
        let roots = if hindered.is_empty() && with_slow { slow } else { hindered };
        let groups = grouped(roots, |(_, root)| match root {
            Root::Lock(id) => (Some(*id), None),
            Root::Hindered(who) | Root::Slow(who) => (None, Some(who.id())),
        });
        groups.iter().filter_map(|(_, victims)| self.chain_finding(victims)).collect()
    }

    fn chain_finding(&self, heads: &[((&Who, &Root), Nanos)]) -> Option<Finding> {
        let (world, root) = (self.world, heads[0].0.1);
        let routes_of = |who: &Who| {
            self.books[who].routes.backed().filter(move |(route, _)| route.key.root == *root)
        };
        let victim = |who: &Who, time: Nanos, stack| {
            world.party(
                who,
                time,
                time,
                Conduct { activity: Activity::Sleep, stack, time, ..Conduct::default() },
            )
        };

        // The longest chain that most of a victim's time takes shows the others as its parts.
        let usual_route = |&((who, _), time): &((&Who, &Root), Nanos)| {
            let ends = grouped(routes_of(who), |route| route.key.deed.who.id());
            let by_threads = grouped(ends.into_iter().next()?.1, |route| {
                route.key.links.iter().map(|link| link.who.id()).collect::<Vec<_>>()
            });
            Some((by_threads.into_iter().next()?.1, who.clone(), time))
        };
        let (usual, head, time) = heads
            .iter()
            .rev()
            .filter_map(usual_route)
            .max_by_key(|(routes, ..)| routes[0].0.key.links.len())?;
        let links = &usual[0].0.key.links;
        let parties = |routes: Vec<(Backed<Route>, Nanos)>, whole| {
            let deeds = routes.iter().map(|(route, time)| (route.part(|it| &it.deed), *time));
            world.parties(deeds, whole)
        };
        let path = world.path(links, parties(usual.clone(), time).swap_remove(0));
        let mut culprits = parties(routes_of(&head).collect(), time);
        culprits.retain(|culprit| culprit.share >= MAJORITY);

        let stack_of =
            |who: &Who| usual_stack(routes_of(who).map(|(route, time)| (&route.key.stack, time)));
        let mut victims: Vec<Party> = vec![victim(&head, time, stack_of(&head))];
        for pair in links.windows(2) {
            let lock = self.locks.iter().find(|lock| Some(lock.id) == pair[1].via.lock);
            let waiter = lock.and_then(|lock| {
                lock.waiters.iter().find(|waiter| waiter.thread.tid == pair[0].who.0.tid)
            });
            let as_head =
                || self.books.contains_key(&pair[0].who).then(|| stack_of(&pair[0].who)).flatten();
            victims.push(victim(
                &pair[0].who,
                time,
                waiter.and_then(|waiter| waiter.conduct.stack.clone()).or_else(as_head),
            ));
        }
        // Many idle threads may hang on one chain. That makes it no worse.
        let cost = victims.iter().map(|victim| victim.time).sum();
        let is_new = |who: &Who| *who != head && links.iter().all(|link| link.who != *who);
        victims.extend(
            heads
                .iter()
                .filter(|((who, _), _)| is_new(who))
                .map(|&((who, _), time)| victim(who, time, stack_of(who))),
        );

        let lock = links.iter().rev().find_map(|link| {
            self.locks.iter().find(|lock| lock.is_lock && Some(lock.id) == link.via.lock)
        });
        let cause = Cause::Chain { path, lock: lock.map(|lock| lock.name.clone()) };
        let share = time.share_of(self.time_of(&head).total());
        Some(Finding { cost, share, ..self.finding(cause, None, victims, culprits) })
    }
}
