//! Every slot, connection or worker is taken, or a queue is full.
//!
//! That shows in one of three ways. Threads wait for a slot in the middle of their work. Or clients
//! wait to be accepted, while no worker is idle. Or no worker of a job queue is ever idle.

use serde_json::json;

use super::facts::{Facts, key_of};
use super::faults::{Line, MOST, SATURATED, culprits_among, were_wakers_idle};
use super::rule::{Headline, Rule, effect, waiters};
use crate::known_frames::Intent;
use crate::model::text::{counted, printable};
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{EvidenceLine, Finding, PartReason, Related, ThreadShare};
use crate::why::summarize::{Demand, ThreadGroup};

pub const RULE: Rule =
    Rule { kind: "pool", meaning: "Every worker or slot is taken, or a queue is full", find };

/// A pool has workers to spare if all of them are at work for less than this share of the window.
const SPARE_BELOW: f64 = 0.05;

fn find(facts: &Facts) -> Vec<Finding> {
    let slots = facts.faults(PartReason::Pool, Line::function);
    let slots = slots.iter().filter_map(|lines| waiting_for_slots(facts, lines));
    slots.chain(facts.groups.iter().filter_map(|group| all_workers_taken(facts, group))).collect()
}

fn waiting_for_slots(facts: &Facts, lines: &[Line]) -> Option<Finding> {
    let totals = facts.totals_in(lines);
    if were_wakers_idle(&totals) && !facts.has_intent(&lines[0], Intent::AwaitsResource) {
        return None;
    }

    let loss = facts.loss_in(lines);
    let mut holders = facts.wakers_in(&totals);
    let known: f64 = holders.iter().map(|holder| holder.share).sum();
    holders.iter_mut().for_each(|holder| holder.share /= known.max(f64::MIN_POSITIVE));
    if have_spare_fellows(facts, lines[0].group, &holders) {
        return None;
    }
    let mut evidence = waiters(&loss);
    let unknown = holders.is_empty().then(|| line("unknown: nothing came free during the capture"));
    evidence.extend(labelled("holders", words::doings(&holders).into_iter().chain(unknown)));

    let headline =
        Headline::in_function(lines[0].function(), effect(&loss, "waited for a slot", "wait"));
    let involved = || holders.iter().chain(&loss.victims);
    Some(Finding {
        culprits: culprits_among(&holders),
        details: json!({"holders": holders, "queue": null}),
        symptoms: vec![Related::to(&["peer", "sleep", "busy", "chain", "disk"], involved())],
        causes: vec![Related::to(&["deadlock", "stopped", "quota"], &holders)],
        ..RULE.finding(headline, loss, evidence)
    })
}

/// Those who wait for a pool that has idle workers wait for a slow job, and not for a worker.
fn have_spare_fellows(facts: &Facts, waiters: &ThreadGroup, holders: &[ThreadShare]) -> bool {
    let has_spare = |group: &ThreadGroup| {
        !std::ptr::eq(group, waiters)
            && group.demand == Demand::Threads
            && group.account.threads > 1
            && group.account.saturated < SPARE_BELOW
    };
    let with_spare = holders.iter().filter(|it| facts.group_of(&key_of(it)).is_some_and(has_spare));
    with_spare.map(|holder| holder.share).sum::<f64>() >= MOST
}

fn all_workers_taken(facts: &Facts, group: &ThreadGroup) -> Option<Finding> {
    let account = &group.account;
    let has_process = |pid| group.threads.iter().any(|thread| thread.pid == Some(pid));
    let mut backlogs = facts.timeline.observed.lasting_backlogs(facts.window.length());
    let backlog =
        backlogs.find(|&(pid, ..)| has_process(pid)).filter(|_| group.demand == Demand::Clients);
    let main = Line { group, part: group.parts.first()? };
    let is_exhausted = match backlog {
        Some(_) => account.saturated >= SATURATED && !facts.is_event_loop(group),
        None => {
            let waits = matches!(
                main.part.shown.reason,
                PartReason::Peer | PartReason::Sleep | PartReason::Disk | PartReason::Other
            );
            group.demand == Demand::Threads
                && account.threads > 1
                && account.saturated >= SATURATED
                && waits
        }
    };
    if !is_exhausted {
        return None;
    }

    let loss = facts.loss_in(&[main]);
    let mut evidence = labelled("workers", what_they_do(group));
    let mut effect =
        format!("no worker was free for {} of the time", words::percent(account.saturated));
    if let Some((_, address, backlog)) = backlog {
        effect += &format!("; up to {} waited", counted(backlog.longest, "connection"));
        evidence.extend(labelled(
            "queue",
            [line(format!("clients wait to be accepted at {}", printable(address)))],
        ));
    }
    let headline =
        Headline { identity: account.name.clone(), subject: words::group_name(account), effect };
    // Workers that only sleep or compute are too few. Anything else that holds them is the cause.
    let symptoms: &[&str] = if backlog.is_some() { &["sleep", "busy"] } else { &[] };
    let causes = &[
        "lock", "deadlock", "cpu", "quota", "peer", "disk", "memory", "stopped", "kernel", "gil",
        "gc",
    ];
    let queue = backlog
        .map(|(_, address, backlog)| json!({"address": address, "max_length": backlog.longest}));
    Some(Finding {
        details: json!({"holders": loss.victims, "queue": queue}),
        symptoms: vec![Related::to(symptoms, &loss.victims)],
        causes: vec![Related::to(causes, &loss.victims)],
        ..RULE.finding(headline, loss, evidence)
    })
}

fn what_they_do(group: &ThreadGroup) -> impl Iterator<Item = EvidenceLine> {
    words::part_lines(&group.account).into_iter().map(|part| EvidenceLine {
        text: format!("{} {}", words::percent(part.share), part.line.text),
        ..part.line
    })
}
