//! A process that its garbage collector pauses.

use serde_json::{Value, json};

use super::facts::Facts;
use super::rule::{Headline, Rule};
use crate::model::text::counted;
use crate::model::{Activity, Distribution, Pid};
use crate::why::attribute::PauseTotals;
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{Finding, Loss};
use crate::why::summarize::shares;

pub const RULE: Rule = Rule { kind: "gc", meaning: "A garbage collector pauses its process", find };

fn find(facts: &Facts) -> Vec<Finding> {
    let matter =
        |pauses: &Distribution| facts.matters(pauses.total, pauses.max(), facts.window.length());
    let processes = facts.totals.pauses.iter().filter(|(_, pauses)| matter(&pauses.all));
    processes.map(|(&pid, pauses)| finding(facts, pid, pauses)).collect()
}

fn finding(facts: &Facts, pid: Pid, pauses: &PauseTotals) -> Finding {
    let all = &pauses.all;
    let collectors = shares(facts.timeline, pauses.collectors.iter(), all.total);
    let mut waiters = facts.waiters_for(WaitReason::RuntimePause);
    waiters.retain(|waiter| waiter.thread.pid == Some(pid));
    let stalled = facts.loss_of(&waiters, Activity::Sleep);

    let generations = pauses.by_generation.iter().map(|(generation, pauses)| {
        let generation = generation.map_or("unknown".into(), |number| number.to_string());
        line(format!("generation {generation}: {}", in_words(pauses)))
    });
    let mut evidence = labelled("pauses", generations);
    evidence.extend(labelled("in", words::places(&collectors)));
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
fn in_words(pauses: &Distribution) -> String {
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
    object
}

fn figures(pauses: &Distribution) -> Value {
    let [p50, p95] = pauses.quantiles([0.5, 0.95]);
    json!({
        "count": pauses.count,
        "total_ns": pauses.total,
        "p50_ns": p50,
        "p95_ns": p95,
        "max_ns": pauses.max(),
    })
}
