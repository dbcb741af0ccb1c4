//! A process that its runtime pauses, mostly to collect garbage.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::facts::Facts;
use super::rule::{Headline, Rule};
use crate::model::text::{counted, printable};
use crate::model::{Activity, Distribution, Pid};
use crate::why::attribute::PauseTotals;
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{Finding, Loss};
use crate::why::summarize::shares;

const CAUSES_SHOWN: usize = 4;
/// The time that threads take to stop is shown if it is this share of the pauses.
const NOTABLE_STOPPING: f64 = 0.1;

pub const RULE: Rule = Rule { kind: "gc", meaning: "A garbage collector pauses its process", find };

fn find(facts: &Facts) -> Vec<Finding> {
    let matter =
        |pauses: &Distribution| facts.matters(pauses.total, pauses.max(), facts.window.length());
    let processes = facts.totals.pauses.iter().filter(|(_, pauses)| matter(&pauses.all));
    processes.map(|(&pid, pauses)| finding(facts, pid, pauses)).collect()
}

fn finding(facts: &Facts, pid: Pid, pauses: &PauseTotals) -> Finding {
    let all = &pauses.all;
    let collectors = shares(facts.timeline, pauses.culprits.iter(), all.total);
    let mut waiters = facts.waiters_for(WaitReason::RuntimePause);
    waiters.retain(|waiter| waiter.thread.pid == Some(pid));
    let stalled = facts.loss_of(&waiters, Activity::Sleep);

    let generations = pauses.by_generation.iter().map(|(generation, pauses)| {
        let generation = generation.map_or("unknown".into(), |number| number.to_string());
        line(format!("generation {generation}: {}", in_words(pauses)))
    });
    let mut causes: Vec<_> = pauses.by_cause.iter().collect();
    causes.sort_by_key(|(_, pauses)| Reverse(pauses.total));
    let causes = causes.into_iter().take(CAUSES_SHOWN).map(|(cause, pauses)| {
        let aside = if cause.is_collection { "" } else { ", no collection" };
        line(format!("{}{aside}: {}", printable(&cause.name), in_words(pauses)))
    });
    let mut evidence = labelled("pauses", generations.chain(causes));
    let stopping = &pauses.time_to_stop;
    if stopping.total.share_of(all.total) >= NOTABLE_STOPPING {
        let worst = stopping.max().unwrap_or_default();
        let text = format!(
            "{} of the pauses went by until all threads had stopped; worst {worst}",
            stopping.total
        );
        evidence.extend(labelled("stopping", [line(text)]));
    }
    let label = if pauses.by_cause.is_empty() { "in" } else { "last" };
    evidence.extend(labelled(label, words::places(&collectors)));
    evidence.extend(labelled("stalled", words::places(&stalled.victims)));

    // A pause costs at least its length, if only to the thread that collects.
    let loss = Loss {
        cost: stalled.cost.max(all.total),
        share: all.total.share_of(facts.window.length()),
        waits: Some(all.count),
        worst: all.max(),
        victims: if stalled.victims.is_empty() { collectors.clone() } else { stalled.victims },
    };
    let headline = Headline {
        identity: String::new(),
        subject: format!("of process {pid}"),
        effect: format!("{} of the time in {}", words::percent(loss.share), in_words(all)),
    };
    Finding {
        culprits: collectors,
        details: json!({"pid": pid, "pauses": details(pauses)}),
        ..RULE.finding(headline, loss, evidence)
    }
}

/// `7 pauses, 1.05 s; p50 148 ms, p95 160 ms, worst 161 ms`
pub(super) fn in_words(pauses: &Distribution) -> String {
    let [p50, p95] = pauses.quantiles([0.5, 0.95]).map(Option::unwrap_or_default);
    let worst = pauses.max().unwrap_or_default();
    let count = counted(pauses.count, "pause");
    format!("{count}, {}; p50 {p50}, p95 {p95}, worst {worst}", pauses.total)
}

fn details(pauses: &PauseTotals) -> Value {
    let generations = pauses.by_generation.iter().map(|(generation, pauses)| {
        let mut object = figures(pauses);
        object["generation"] = json!(generation);
        object
    });
    let mut object = figures(&pauses.all);
    object["generations"] = generations.collect();
    if !pauses.by_cause.is_empty() {
        let causes = pauses.by_cause.iter().map(|(cause, pauses)| {
            let mut object = figures(pauses);
            object["name"] = json!(cause.name);
            object["is_collection"] = json!(cause.is_collection);
            object
        });
        object["causes"] = causes.collect();
        object["time_to_stop"] = figures(&pauses.time_to_stop);
    }
    object
}

pub(super) fn figures(pauses: &Distribution) -> Value {
    let [p50, p95] = pauses.quantiles([0.5, 0.95]);
    json!({
        "count": pauses.count,
        "total_ns": pauses.total,
        "p50_ns": p50,
        "p95_ns": p95,
        "max_ns": pauses.max(),
    })
}
