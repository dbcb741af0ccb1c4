//! Threads that wait for a thread that is itself held up, or is slow.
//!
//! Many threads may hang on one root. The finding follows the longest of their chains, which shows
//! the others as its parts. The thread at the start of that chain is called its head.

use std::sync::Arc;

use serde_json::json;

use super::facts::{Facts, SIGNIFICANT_SHARE};
use super::rule::{Headline, Rule};
use crate::model::names::family;
use crate::model::text::printable;
use crate::model::{Activity, Call, Nanos, Stack};
use crate::why::attribute::{Link, Root, Route};
use crate::why::lock_use::is_lock;
use crate::why::report::words::{self, labelled, line_at};
use crate::why::report::{
    ActivitySummary, Chain, EvidenceLine, Finding, Loss, Related, ThreadShare,
};
use crate::why::stats::{Tally, group_by};
use crate::why::summarize::{self, ContendedLock, shares, thread_share, usual_stack};
use crate::why::timeline::ThreadKey;

pub const RULE: Rule = Rule {
    kind: "chain",
    meaning: "Threads wait for another thread, which is held up or slow",
    find,
};

/// A root accounts for this share of a victim's blocked time, and a culprit for this of the root's.
const MAJORITY: f64 = 0.5;

/// A thread whose waits mostly lead to one root.
struct Dependent<'a> {
    thread: &'a ThreadKey,
    root: &'a Root,
    /// How long it waited for that root.
    time: Nanos,
}

fn find(facts: &Facts) -> Vec<Finding> {
    let mut dependents = dependents(facts);
    // A client that waits for its server looks just like a server that waits for its client. That
    // is worth telling only of threads that the user has named.
    dependents.retain(|dependent| {
        facts.scope.names_threads() || !matches!(dependent.root, Root::AtWork(_))
    });
    let by_root = group_by(dependents, |dependent| dependent.time, |dependent| dependent.root);
    by_root.iter().filter_map(|dependents| finding(facts, &dependents.items)).collect()
}

fn dependents<'a>(facts: &Facts<'a>) -> Vec<Dependent<'a>> {
    let mut dependents = Vec::new();
    for (thread, totals) in &facts.totals.threads {
        let Some(root) = totals.chains.roots.heaviest() else { continue };
        let own = facts.time_of(thread);
        if root.time.share_of(own.blocked()) >= MAJORITY
            && facts.is_at_least(SIGNIFICANT_SHARE, root.time, own.total())
            && !is_behind_deadlock(facts, thread)
        {
            dependents.push(Dependent {
                thread,
                root: root.key,
                time: root.time.min(own.blocked()),
            });
        }
    }
    dependents
}

fn is_behind_deadlock(facts: &Facts, thread: &ThreadKey) -> bool {
    let locks = facts.deadlocks.iter().flat_map(|deadlock| &deadlock.locks);
    locks.flat_map(|lock| &lock.waiters).any(|waiter| waiter.serial == thread.serial)
}

/// The dependents have one root, and the one with the most time comes first.
fn finding(facts: &Facts, dependents: &[Dependent]) -> Option<Finding> {
    let with_routes = dependents.iter().filter_map(|it| Some((it, usual_routes(facts, it)?)));
    // Of equally long chains this takes the last, so the order is reversed.
    let (head, usual) = with_routes.rev().max_by_key(|(_, routes)| routes[0].key.links.len())?;
    let links = &usual[0].key.links;
    if links.iter().any(|link| only_hands_out_work(facts, link)) {
        return None;
    }
    let root = threads_at_end(facts, usual.iter().copied(), head.time).swap_remove(0);
    let chain = summarize::chain(facts.timeline, links, root);
    let mut culprits = threads_at_end(facts, routes_of(facts, head.thread, head.root), head.time);
    culprits.retain(|culprit| culprit.share >= MAJORITY);

    let loss = loss(facts, head, links, dependents);
    let lock = links
        .iter()
        .rev()
        .find_map(|link| lock_of(facts, link).filter(|lock| !lock.summary.is_idle));
    let headline = Headline {
        identity: lock.map_or(family(&chain.root.thread), |lock| &lock.stable_name).to_owned(),
        subject: String::new(),
        effect: effect(&loss, culprits.first().map(|_| &chain.root), lock),
    };
    let evidence = evidence(&chain, &loss.victims);
    // A peer that only passes a request on is not the cause. One that does not read is.
    let ends_in_write = links.last().is_some_and(|link| link.blocked_on.call == Some(Call::Write));
    let (causes, symptoms): (&[&str], &[&str]) = match links.len() == 1 || ends_in_write {
        true => (&["peer"], &["sleep", "busy"]),
        false => (&[], &["peer", "sleep", "busy"]),
    };
    Some(Finding {
        causes: vec![Related::to(causes, &loss.victims)],
        symptoms: vec![Related::to(symptoms, loss.victims.iter().chain([&chain.root]))],
        lock: lock.map(|lock| lock.summary.name.clone()),
        culprits,
        details: json!({"chain": chain.links}),
        ..RULE.finding(headline, loss, evidence)
    })
}

fn routes_of<'a>(facts: &Facts<'a>, thread: &ThreadKey, root: &Root) -> Vec<Tally<'a, Route>> {
    let totals = facts.totals.threads.get(thread);
    let routes = totals.into_iter().flat_map(|totals| totals.chains.routes.iter());
    routes.filter(|route| route.key.root == *root).collect()
}

/// The routes to the thread at which most of a dependent's time ends, by its usual sequence of threads.
fn usual_routes<'a>(facts: &Facts<'a>, dependent: &Dependent) -> Option<Vec<Tally<'a, Route>>> {
    let routes = routes_of(facts, dependent.thread, dependent.root);
    let by_end = group_by(routes, |route| route.time, |route| &route.key.end.thread);
    let routes = by_end.into_iter().next()?.items;
    let by_threads = group_by(routes, |route| route.time, |route| Link::threads(&route.key.links));
    Some(by_threads.into_iter().next()?.items)
}

fn threads_at_end<'a>(
    facts: &Facts,
    routes: impl IntoIterator<Item = Tally<'a, Route>>,
    whole: Nanos,
) -> Vec<ThreadShare> {
    shares(
        facts.timeline,
        routes.into_iter().map(|tally| tally.narrowed(|route| &route.end)),
        whole,
    )
}

fn waiters_stack(routes: Vec<Tally<Route>>) -> Option<Arc<Stack>> {
    usual_stack(routes.into_iter().map(|tally| tally.narrowed(|route| &route.waiters_stack)))
}

fn lock_of<'a>(facts: &Facts<'a>, link: &Link) -> Option<&'a ContendedLock> {
    facts.locks.iter().find(|lock| Some(lock.id) == link.blocked_on.lock)
}

/// Whether threads take turns under this lock to wait for work.
fn only_hands_out_work(facts: &Facts, link: &Link) -> bool {
    facts.timeline.locks.get(link.blocked_on.lock).is_some_and(is_lock)
        && lock_of(facts, link).is_some_and(|lock| lock.summary.is_idle)
}

/// The victims are the head, then the threads on its way to the root, then the other dependents.
fn loss(facts: &Facts, head: &Dependent, links: &[Link], dependents: &[Dependent]) -> Loss {
    let stack_of = |thread: &ThreadKey| waiters_stack(routes_of(facts, thread, head.root));
    let victim = |thread: &ThreadKey, time: Nanos, stack: Option<Arc<Stack>>| {
        let mostly = ActivitySummary {
            activity: Activity::Sleep,
            stack,
            time,
            ..ActivitySummary::default()
        };
        thread_share(facts.timeline, thread, time, time, mostly)
    };

    let mut victims = vec![victim(head.thread, head.time, stack_of(head.thread))];
    for (link, next) in links.iter().zip(&links[1..]) {
        let mut waiters = lock_of(facts, next).into_iter().flat_map(|lock| &lock.summary.waiters);
        let as_waiter = waiters.find(|waiter| waiter.serial == link.thread.serial);
        let stack = as_waiter.and_then(|waiter| waiter.mostly.stack.clone());
        // The thread may wait for the same root in other calls too.
        let mut routes = routes_of(facts, &link.thread, head.root);
        routes.retain(|route| route.key.links[0].blocked_on.call == next.blocked_on.call);
        victims.push(victim(&link.thread, head.time, stack.or_else(|| waiters_stack(routes))));
    }
    // Many idle threads may hang on one chain. That makes it no worse, so they add no cost.
    let cost = victims.iter().map(|victim| victim.time).sum();
    for other in dependents {
        if other.thread != head.thread && links.iter().all(|link| link.thread != *other.thread) {
            victims.push(victim(other.thread, other.time, stack_of(other.thread)));
        }
    }
    let share = head.time.share_of(facts.time_of(head.thread).total());
    Loss { cost, share, ..facts.loss(victims) }
}

/// `client waited 4.5 s, 90% of its time, for refresher, through g_cache_lock`
fn effect(loss: &Loss, culprit: Option<&ThreadShare>, lock: Option<&ContendedLock>) -> String {
    let head = &loss.victims[0];
    let mut text = format!(
        "{} waited {}, {} of its time, for {}",
        printable(&head.thread.comm),
        head.time,
        words::percent(loss.share),
        culprit.map_or("others".into(), |culprit| printable(&culprit.thread.comm))
    );
    if let Some(lock) = lock {
        text += &format!(", through {}", printable(&lock.summary.name));
    }
    text
}

fn evidence(chain: &Chain, victims: &[ThreadShare]) -> Vec<EvidenceLine> {
    let (head, rest) = (&victims[0], &victims[1..]);
    let (on_the_way, others) = rest.split_at(chain.links.len() - 1);
    let blocked = words::doing(head.mostly.activity, &chain.links[0].blocked_in);
    let text = format!("{}, {blocked}", words::name(&head.thread));
    let mut lines = labelled("waiter", [line_at(text, &head.mostly.stack)]);
    for line in words::chain(chain, |index, text| line_at(text, &on_the_way[index].mostly.stack)) {
        lines.push(EvidenceLine { label: "for", ..line });
    }
    lines.extend(labelled("likewise", words::places(others)));
    lines
}
