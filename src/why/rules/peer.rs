//! Threads that wait for another process or host: for its answer, for room in its pipe, or for its exit.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::facts::Facts;
use super::faults::{Line, MOST, culprits_among, time_in_slow_waits, were_wakers_idle};
use super::rule::{Headline, Rule, effect, waiters};
use crate::model::names::family;
use crate::model::text::{counted, printable};
use crate::model::{Activity, Call, Distribution, Nanos, Pid};
use crate::why::attribute::{Part, PartTotals, TcpTimes};
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{ActivitySummary, Finding, Loss, PartReason, Related, ThreadShare};
use crate::why::summarize::{process_share, thread_share};
use crate::why::timeline::{ObjectId, WaitSite};

pub const RULE: Rule =
    Rule { kind: "peer", meaning: "Threads wait for another process or host", find };

/// An event loop's upstream is judged once it has given this many answers. A lone one may have been a
/// long poll.
const MIN_ANSWERS: u64 = 3;
/// A peer that is in the target has findings of its own, of which these would explain its slowness.
const CAUSES_AT_PEER: &[&str] =
    &["deadlock", "lock", "inversion", "quota", "stopped", "memory", "stall", "peer"];

/// Where the time of a wait on a socket went.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Service,
    Network,
    Nagle,
}

/// The waiting for one peer.
struct Waiting<'a> {
    /// Its address or path.
    name: Option<&'a str>,
    /// Where most of the waiting was.
    site: &'a WaitSite,
    totals: Vec<&'a PartTotals>,
    loss: Loss,
    /// The threads were free for other things meanwhile.
    is_in_event_loop: bool,
}

fn find(facts: &Facts) -> Vec<Finding> {
    let peer_of = |line: &Line| line.part.parts.first().and_then(|part| part.block()?.peer);
    // A peer without a name is known by the function that waits for it, or else by the threads.
    let waiter_of = |line: &Line| match line.function() {
        "" => line.group.account.name.clone(),
        function => function.to_owned(),
    };
    let faults =
        facts.faults(PartReason::Peer, |line| peer_of(line).ok_or_else(|| waiter_of(line)));
    let blocking = faults.iter().filter_map(|lines| {
        Some(Waiting {
            name: facts.timeline.objects.get(peer_of(&lines[0])).map(|peer| &*peer.name),
            site: facts.site_of(&lines[0])?,
            totals: facts.totals_in(lines),
            loss: facts.loss_in(lines),
            is_in_event_loop: false,
        })
    });
    let blocking = blocking.filter(|waiting| !were_wakers_idle(&waiting.totals));
    blocking.chain(slow_upstreams(facts)).map(|waiting| finding(facts, waiting)).collect()
}

fn slow_upstreams<'a>(facts: &Facts<'a>) -> Vec<Waiting<'a>> {
    let mut by_peer = BTreeMap::<ObjectId, Vec<Part>>::new();
    for &part in facts.work.parts.keys() {
        if let Part::Answer(block) = part
            && let Some(peer) = block.peer
        {
            by_peer.entry(peer).or_default().push(part);
        }
    }
    // The tasks that wait for an answer tell more than the poller that gets it for them.
    by_peer.retain(|&peer, _| {
        let name = facts.timeline.objects.get(peer).map(|peer| &*peer.name);
        !name.is_some_and(|name| facts.tasks.iter().any(|tasks| tasks.await_answers_of(name)))
    });
    by_peer.into_iter().filter_map(|(peer, parts)| slow_upstream(facts, peer, &parts)).collect()
}

fn slow_upstream<'a>(facts: &Facts<'a>, peer: ObjectId, parts: &[Part]) -> Option<Waiting<'a>> {
    let totals: Vec<&PartTotals> = parts.iter().map(|part| &*facts.work.parts[part]).collect();
    let mut lengths = Distribution::default();
    totals.iter().for_each(|totals| lengths.merge(&totals.lengths));
    let slow_time = time_in_slow_waits(&lengths);
    if lengths.count < MIN_ANSWERS
        || !facts.is_costly(slow_time)
        || slow_time.share_of(lengths.total) < MOST
    {
        return None;
    }

    let site = facts.timeline.sites.get(parts.iter().min()?.block()?.site)?;
    // Without clients, it may be a subscriber whose acknowledgements look like requests.
    if !site.awaits_clients() {
        return None;
    }
    let mut victims = Vec::new();
    for (thread, work) in &facts.work.threads {
        let time = parts.iter().map(|&part| work.parts.of(part)).sum();
        let mostly = ActivitySummary {
            activity: Activity::Sleep,
            stack: site.stack.clone(),
            time,
            ..ActivitySummary::default()
        };
        victims.extend(
            (time > Nanos::ZERO).then(|| thread_share(facts.timeline, thread, time, time, mostly)),
        );
    }
    let loss =
        Loss { waits: Some(lengths.count), worst: lengths.max(), ..facts.loss_by_time(victims) };
    let name = facts.timeline.objects.get(peer).map(|peer| &*peer.name);
    Some(Waiting { name, site, totals, loss, is_in_event_loop: true })
        .filter(|it| !it.loss.victims.is_empty())
}

fn finding(facts: &Facts, waiting: Waiting) -> Finding {
    let mut tcp = TcpTimes::default();
    waiting.totals.iter().for_each(|totals| tcp.merge(totals.tcp));
    let mut peers = facts.wakers_in(&waiting.totals);
    if total_share(&peers) < MOST {
        let stuck = holders_of_other_end(facts, &waiting);
        if !stuck.is_empty() {
            peers = stuck;
        }
    }
    let cause = cause_of(&tcp, waiting.loss.cost, &peers);
    let is_innocent = matches!(cause, Some(Cause::Network | Cause::Nagle));

    let mut evidence = waiters(&waiting.loss);
    if !is_innocent {
        evidence.extend(labelled("peer", words::doings(&peers)));
    }
    evidence.extend(labelled("cause", cause_in_words(cause, &tcp, &peers).map(line)));
    let headline = headline(&waiting, &peers);

    let Waiting { name, site, loss, .. } = waiting;
    let is_write = site.manner.awaits_room;
    let symptoms: &[&str] = if is_write { &["stall"] } else { &[] };
    Finding {
        culprits: if is_innocent { Vec::new() } else { culprits_among(&peers) },
        details: json!({"peer": {"name": name, "cause": cause, "round_trip_ns": tcp.round_trip, "threads": peers}}),
        symptoms: vec![
            Related::to(symptoms, &loss.victims),
            Related::to(&["sleep", "busy"], &peers),
        ],
        causes: vec![Related::to(CAUSES_AT_PEER, peers.iter().filter(|_| !is_innocent))],
        ..RULE.finding(headline, loss, evidence)
    }
}

fn total_share(threads: &[ThreadShare]) -> f64 {
    threads.iter().map(|thread| thread.share).sum()
}

/// The processes for which waits that never ended are, as far as they could be looked up.
fn holders_of_other_end(facts: &Facts, waiting: &Waiting) -> Vec<ThreadShare> {
    let timeline = facts.timeline;
    let Some(own) = waiting.loss.victims[0].thread.pid else { return Vec::new() };
    let mut pids: Vec<Pid> = if waiting.site.manner.call == Some(Call::Child) {
        timeline.children_of(own).collect()
    } else {
        let files = waiting.totals.iter().flat_map(|totals| &totals.stuck_on);
        files.filter_map(|file| timeline.observed.holders.get(file)).flatten().copied().collect()
    };
    pids.sort_unstable();
    pids.dedup();
    // A parent often keeps its copy of what it has handed to a child.
    if pids.iter().any(|&pid| !timeline.descends_from(own, pid)) {
        pids.retain(|&pid| !timeline.descends_from(own, pid));
    }
    // Of several, none is known to be the one, so none gets a culprit's share.
    let share = if pids.len() == 1 { 1.0 } else { MOST / (pids.len() + 1) as f64 };
    let holder = |pid| ThreadShare {
        share,
        time: waiting.loss.cost.scaled(share),
        ..process_share(timeline, pid, facts.window)
    };
    pids.into_iter().map(holder).collect()
}

fn cause_of(tcp: &TcpTimes, waited: Nanos, peers: &[ThreadShare]) -> Option<Cause> {
    let is_most = |time: Nanos| time.share_of(waited) >= MOST;
    if is_most(tcp.nagle) {
        Some(Cause::Nagle)
    } else if is_most(tcp.retransmitting + tcp.in_transit) {
        Some(Cause::Network)
    } else {
        (is_most(tcp.at_peer) || total_share(peers) >= MOST).then_some(Cause::Service)
    }
}

/// Where the peer's own threads are shown, nothing need be added.
fn cause_in_words(cause: Option<Cause>, tcp: &TcpTimes, peers: &[ThreadShare]) -> Option<String> {
    let round_trip = tcp.round_trip?;
    Some(match cause {
        Some(Cause::Nagle) => {
            "Nagle's algorithm held a small write back for a delayed ACK; set TCP_NODELAY".into()
        }
        Some(Cause::Network) if tcp.retransmitting > tcp.in_transit => {
            "the network: packets were lost, and sent again".into()
        }
        Some(Cause::Network) => format!("the network: a round trip takes {round_trip}"),
        Some(Cause::Service) if total_share(peers) >= MOST => return None,
        Some(Cause::Service) => {
            format!("the service: a round trip takes {round_trip}, and no request was lost")
        }
        None => format!("the service or the network; the least round trip is {round_trip}"),
    })
}

fn headline(waiting: &Waiting, peers: &[ThreadShare]) -> Headline {
    let Waiting { name, site, loss, .. } = waiting;
    let local = peers.first().filter(|_| total_share(peers) >= MOST);
    let who = local.map(|first| {
        if first.share >= MOST { words::name(&first.thread) } else { words::names(peers) }
    });
    let (nameless, suffered) = match site.manner.call {
        Some(Call::Child) => ("a child process", "waited for it to end"),
        Some(Call::Connect) => ("a socket", "waited to connect"),
        _ if site.manner.awaits_room => ("the reader of a pipe or socket", "waited to write"),
        _ => ("the other end of a pipe or socket", "waited for answers"),
    };
    let subject = match (name.map(printable), who) {
        (Some(name), Some(who)) => format!("{name} ({who})"),
        (Some(name), None) => name.into_owned(),
        (None, who) => who.unwrap_or(nameless.into()),
    };
    let effect = match loss.waits.zip(loss.worst).filter(|_| waiting.is_in_event_loop) {
        Some((count, worst)) => format!(
            "{} to {} took {} on average, worst {worst}",
            counted(count, "answer"),
            words::names(&loss.victims),
            loss.cost.scaled(1.0 / count as f64)
        ),
        None => effect(loss, suffered, "wait"),
    };
    // A local port or path may differ from run to run.
    let identity = local.map(|first| family(&first.thread)).or(*name).unwrap_or_default();
    Headline { identity: identity.to_owned(), subject, effect }
}
