//! Tasks that wait for another process or host.

use serde_json::json;

use super::waiting::{WORK_SHARE, Waiting};
use crate::model::text::printable;
use crate::model::{Nanos, TaskState};
use crate::why::report::Finding;
use crate::why::rules::faults::SATURATED;
use crate::why::rules::peer::RULE;
use crate::why::tasks::ResourceKind;

/// A healthy client waits for its peer too. So only waits that were seen to be slow count, and only
/// where they delay somebody.
pub fn finding(waiting: &Waiting) -> Option<Finding> {
    let name = waiting.key.name.as_ref().filter(|_| waiting.key.kind == ResourceKind::Peer)?;
    let is_saturated = waiting.groups.iter().any(|group| group.saturated >= SATURATED);
    let delaying = waiting.sites.iter().filter(|site| {
        // A task that reads without having asked may be following a stream.
        let has_asked = site.used.site.state != TaskState::Read;
        site.delays_clients
            || site.is_holding
            || (is_saturated && has_asked && site.used.makes_progress())
    });
    let slow: Nanos = delaying.map(|site| site.used.totals.slow_time).sum();
    if !waiting.is_frequent() || slow.share_of(waiting.work()) < WORK_SHARE {
        return None;
    }
    let purpose = match waiting.sites[0].used.site.state {
        TaskState::Write => "for it to read",
        _ => "for its answers",
    };
    let subject = printable(name).into_owned();
    let mut finding = waiting.finding(&RULE, name.clone(), subject, purpose, Vec::new());
    finding.details["peer"] =
        json!({"name": name, "cause": null, "round_trip_ns": null, "threads": []});
    Some(finding)
}
