//! Adds what `why` has found to the metrics.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::analysis::metrics::{Meter, WatchLabels};
use crate::model::Thread;
use crate::why::RULES;
use crate::why::report::{Finding, PartReason, Report};

fn is_loss(reason: &PartReason) -> bool {
    *reason != PartReason::Running
}

pub fn labels() -> WatchLabels {
    WatchLabels {
        reasons: PartReason::ALL.into_iter().filter(is_loss).map(Into::into).collect(),
        kinds: RULES.iter().map(|rule| rule.kind).collect(),
    }
}

pub fn add_lost_time(meter: &mut Meter, report: &Report) {
    for row in &report.threads {
        for (&reason, &time) in row.by_reason.iter().filter(|(reason, _)| is_loss(reason)) {
            meter.add_lost_time(&row.thread, reason.into(), time);
        }
    }
}

/// It counts once for each cgroup that has a victim.
pub fn add_incident(meter: &mut Meter, finding: &Finding) {
    let mut seen = FxHashSet::default();
    let victims = finding.loss.victims.iter().map(|victim| &victim.thread);
    let is_first_in_cgroup = |thread: &&Arc<Thread>| {
        seen.insert(thread.cgroup.as_ref().map(|cgroup| cgroup.path.clone()))
    };
    meter.add_incident(victims.filter(is_first_in_cgroup).map(|thread| &**thread), finding.kind);
}
