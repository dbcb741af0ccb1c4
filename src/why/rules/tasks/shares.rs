//! Tasks as the victims and the culprits of a finding.

use std::sync::Arc;

use crate::model::{Nanos, Serial};
use crate::why::report::words::{self, line_at};
use crate::why::report::{ActivitySummary, EvidenceLine, ThreadShare};
use crate::why::stats::group_by;
use crate::why::tasks::{TaskAt, doing};

/// At most this many places get a line, each with at least this share.
const MAX_LINES: usize = 3;
const MIN_SHARE: f64 = 0.05;

/// A task in one place, and its time there.
pub type Timed<'a> = (&'a TaskAt, Nanos);

pub fn timed(work: &[(TaskAt, Nanos)]) -> impl Iterator<Item = Timed<'_>> {
    work.iter().map(|(at, time)| (at, *time))
}

pub fn total(timed: &[Timed]) -> Nanos {
    timed.iter().map(|(_, time)| *time).sum()
}

fn share(at: &TaskAt, time: Nanos, whole: Nanos) -> ThreadShare {
    let TaskAt { task, site, .. } = at;
    ThreadShare {
        thread: Arc::new(task.as_thread()),
        serial: Serial::OF_TASK,
        priority: None,
        allowed_cpus: None,
        in_target: true,
        title: None,
        time,
        share: time.share_of(whole),
        mostly: ActivitySummary {
            activity: site.state.activity(),
            stack: site.stack.clone(),
            time,
            ..ActivitySummary::default()
        },
    }
}

/// Each task with its usual place. The one with the most time comes first.
pub fn shares(timed: &[Timed], whole: Nanos) -> Vec<ThreadShare> {
    let by_task = group_by(timed, |(_, time)| *time, |(at, _)| &at.task);
    let of_task = by_task.iter().map(|each| {
        let by_function =
            group_by(&each.items, |(_, time)| *time, |(at, _)| at.site.own_function());
        let (usual, _) = by_function[0].heaviest();
        share(usual, each.time, whole)
    });
    of_task.collect()
}

/// `main.flush [goroutine 7], 96% of the wait, asleep: time.Sleep < main.flush`, for each of the few
/// things that these tasks did.
pub fn doings(timed: &[Timed], whole: Nanos, of_what: &str) -> Vec<EvidenceLine> {
    let alike = group_by(
        timed,
        |(_, time)| *time,
        |(at, _)| (&at.site.entry, at.site.state, at.site.own_function(), &at.awaits),
    );
    let major = alike.iter().take(MAX_LINES).filter(|each| each.time.share_of(whole) >= MIN_SHARE);
    let lines = major.map(|each| {
        let (at, _) = each.heaviest();
        let timed: Vec<Timed> = each.items.iter().map(|item| **item).collect();
        let text = format!(
            "{}, {} of {of_what}, {}",
            words::names(&shares(&timed, whole)),
            words::percent(each.time.share_of(whole)),
            doing(at)
        );
        line_at(text, &at.site.stack)
    });
    lines.collect()
}
