//! Threads that a signal, a tracer or a freezer has stopped.

use serde_json::json;

use super::facts::{Facts, Waiter};
use super::faults::culprits_among;
use super::rule::{Headline, Rule, effect, waiters};
use crate::known_frames::KernelCause;
use crate::model::Activity;
use crate::model::text::printable;
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{Finding, PartReason, Related, ThreadShare};
use crate::why::stats::group_by;
use crate::why::summarize::process_share;

pub const RULE: Rule =
    Rule { kind: "stopped", meaning: "A signal, a tracer or the freezer stops threads", find };

/// Whatever waits for a stopped thread only shows that it is stopped.
const SYMPTOMS: &[&str] = &["cpu", "stall", "sleep", "peer", "pool", "chain", "lock", "kernel"];

/// There is one finding for each way of stopping.
fn find(facts: &Facts) -> Vec<Finding> {
    let cause_of = |waiter: &Waiter| {
        facts.site_of(facts.lines_of(PartReason::Stopped, &[*waiter]).first()?)?.manner.cause
    };
    let by_cause = group_by(facts.victims_of(WaitReason::Stopped), Waiter::time, cause_of);
    by_cause
        .iter()
        .map(|victims| finding(facts, cause_of(victims.heaviest()), &victims.items))
        .collect()
}

fn finding(facts: &Facts, cause: Option<KernelCause>, victims: &[Waiter]) -> Finding {
    let loss = facts.loss_of(victims, Activity::Sleep);
    // Whoever lets a thread go on has nearly always stopped it too.
    let mut stoppers =
        facts.wakers_in(&facts.totals_in(&facts.lines_of(PartReason::Stopped, victims)));
    if stoppers.is_empty() && cause == Some(KernelCause::Tracer) {
        stoppers.extend(tracer_of(facts, &loss.victims[0]));
    }

    let cgroup = loss.victims[0].thread.cgroup.as_ref().filter(|cgroup| cgroup.path != "/");
    let (identity, subject) = match (cause, cgroup) {
        (Some(KernelCause::Freezer), Some(cgroup)) => {
            ("freezer", format!("by the freezer, in {}", printable(&cgroup.path)))
        }
        (Some(KernelCause::Freezer), None) => ("freezer", "by the freezer".into()),
        (Some(KernelCause::Tracer), _) => ("tracer", "by a tracer".into()),
        _ => ("signal", "by a signal".into()),
    };
    let headline = Headline {
        identity: identity.into(),
        subject,
        effect: effect(&loss, "stood still", "stop"),
    };
    let mut evidence = waiters(&loss);
    let by = match &stoppers[..] {
        [] => "unknown: nobody let it go on during the capture".into(),
        stoppers if cause == Some(KernelCause::Tracer) => words::names(stoppers),
        stoppers => format!("{}, going by who let it go on", words::names(stoppers)),
    };
    evidence.extend(labelled("by", [line(by)]));
    Finding {
        culprits: culprits_among(&stoppers),
        details: json!({"cause": cause, "stoppers": stoppers}),
        symptoms: vec![Related::to(SYMPTOMS, &loss.victims)],
        ..RULE.finding(headline, loss, evidence)
    }
}

fn tracer_of(facts: &Facts, victim: &ThreadShare) -> Option<ThreadShare> {
    let tracer = facts.timeline.observed.tracers.get(&victim.thread.pid?)?;
    Some(process_share(facts.timeline, *tracer, facts.window))
}
