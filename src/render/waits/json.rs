//! `locks` and `why` as JSON.

use std::io::{self, Write};
use std::sync::Arc;

use serde_json::{Value, json};

use super::why::{COLUMNS, columns};
use super::{timeline, verdicts};
use crate::analysis::waits::{
    Block, Cause, Contended, Deadlock, Explanation, Finding, Party, Path, Report,
};
use crate::model::{Capture, Distribution, Stack, Thread};
use crate::render::json::report as write_report;

/// With `with_idle`, condvars, joins and pools follow the locks.
pub fn locks(
    out: &mut dyn Write,
    capture: &Capture,
    report: &Report,
    top: usize,
    with_idle: bool,
) -> io::Result<()> {
    let those = |is_lock| report.locks.iter().filter(move |lock| lock.is_lock == is_lock).take(top);
    let locks: Value =
        those(true).chain(those(false).filter(|_| with_idle)).map(|one| lock(one)).collect();
    let deadlocks: Value = report.deadlocks.iter().map(|one| deadlock(one)).collect();
    write_report(out, "locks", capture, json!({"locks": locks, "deadlocks": deadlocks}))
}

pub fn why(out: &mut dyn Write, capture: &Capture, report: &Report, top: usize) -> io::Result<()> {
    let times = report.threads.iter().map(|(thread, time)| {
        let named =
            COLUMNS.iter().zip(columns(time)).map(|(name, time)| (format!("{name}_ns"), time.0));
        with(json!(thread), named.collect())
    });
    let body = json!({
        "threads": times.collect::<Value>(),
        "findings": report.findings.iter().take(top).map(finding).collect::<Value>(),
        "waits": report.explanations.iter().map(|wait| explanation(wait)).collect::<Value>(),
    });
    write_report(out, "why", capture, body)
}

/// The members of two objects.
fn with(mut object: Value, more: Value) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut object, more) {
        members.extend(more);
    }
    object
}

fn stack(stack: &Option<Arc<Stack>>) -> Value {
    stack
        .as_ref()
        .map_or(Value::Null, |stack| stack.frames.iter().map(|frame| &*frame.name).collect())
}

fn waiters(parties: &[Party]) -> Value {
    let waiter = |party: &Party| {
        with(
            json!(party.thread),
            json!({"wait_ns": party.time, "stack": stack(&party.conduct.stack)}),
        )
    };
    parties.iter().map(waiter).collect()
}

fn cause(party: &Party) -> Value {
    let details = json!({
        "share": party.share,
        "state": party.conduct.activity,
        "stack": stack(&party.conduct.stack),
        "priority": party.priority,
        "allowed_cpus": party.thread.allowed_cpus,
        "in_target": party.thread.is_target(),
    });
    with(json!(party.thread), details)
}

fn causes(parties: &[Party]) -> Value {
    parties.iter().map(cause).collect()
}

fn lock(lock: &Contended) -> Value {
    let [p50, p99] = lock.waits.quantiles([0.5, 0.99]);
    json!({
        "name": lock.name,
        "address": lock.address,
        "pid": lock.pid,
        "kind": lock.primitive,
        "idle": !lock.is_lock,
        "waits": lock.waits.count,
        "wait_ns": lock.waits.total,
        "p50_ns": p50,
        "p99_ns": p99,
        "max_ns": lock.waits.max(),
        "estimated": lock.is_estimated,
        "waiters": waiters(&lock.waiters),
        "holders": causes(&lock.holders),
        "inherited_from": lock.inherited_from,
    })
}

fn deadlock(deadlock: &Deadlock) -> Value {
    let (threads, locks): (Vec<&Thread>, Vec<&str>) =
        deadlock.steps.iter().map(|(party, lock)| (&*party.thread, &*lock.name)).unzip();
    json!({"threads": threads, "locks": locks})
}

fn block(block: &Block) -> Value {
    json!({"call": block.call, "lock": block.on.as_ref().map(|on| &on.1)})
}

fn links(path: &Path) -> Value {
    path.links.iter().map(|(via, thread)| with(json!(thread), block(via))).collect()
}

fn finding(finding: &Finding) -> Value {
    let common = json!({
        "kind": finding.kind(),
        "summary": verdicts::summary(finding),
        "cost_ns": finding.cost,
        "waits": finding.waits.as_ref().map(|waits| waits.count),
        "max_ns": finding.worst(),
        "lock": finding.lock(),
        "victims": waiters(&finding.victims),
        "culprits": causes(&finding.culprits),
    });
    let own = match &finding.cause {
        Cause::Deadlock(cycle) => json!({"cycle": deadlock(cycle)}),
        Cause::Lock(lock) | Cause::Inversion(lock) | Cause::Gil(lock) => {
            let is_in_doubt = lock.is_undecided || !finding.suspects.is_empty();
            let undecided = is_in_doubt && finding.culprits.is_empty();
            json!({
                "holders": causes(&lock.holders),
                "undecided": undecided,
                "estimated": lock.is_estimated,
                "inherited_from": lock.inherited_from,
            })
        }
        Cause::Chain { path, .. } => json!({"chain": links(path)}),
        Cause::Cpu { rivals, pinned_to, .. } => json!({"ran": causes(rivals), "cpu": pinned_to}),
        Cause::Quota(quota) => json!({"quota": quota}),
        Cause::Disk => Value::Null,
        Cause::Gc(pid, pauses) => {
            let each = pauses.by_generation.iter();
            let generations: Value = each
                .map(|(number, pauses)| with(json!({"generation": number}), lengths(pauses)))
                .collect();
            json!({"pid": pid, "pauses": with(lengths(&pauses.all), json!({"generations": generations}))})
        }
    };
    with(common, own)
}

fn lengths(pauses: &Distribution) -> Value {
    let [p50, p95] = pauses.quantiles([0.5, 0.95]);
    json!({"count": pauses.count, "total_ns": pauses.total, "p50_ns": p50, "p95_ns": p95, "max_ns": pauses.max()})
}

fn explanation(wait: &Explanation) -> Value {
    let paths =
        wait.paths.iter().map(|path| with(cause(&path.root), json!({"chain": links(path)})));
    let details = json!({
        "summary": timeline::summary(wait),
        "start_ns": wait.window.start,
        "ready_ns": wait.ready,
        "end_ns": wait.window.end,
        "lost_ns": wait.lost,
        "clipped": wait.cut.contains(&true),
        "state": wait.blocked_as,
        "stack": stack(&wait.stack),
        "waited_for": paths.collect::<Value>(),
        "waker": wait.waker,
        "cpus": wait.cpus,
        "ran": causes(&wait.rivals),
    });
    with(with(json!(wait.thread), block(&wait.block)), details)
}
