//! The changes in each group's working time, by reason.

use super::group::{Group, Part};
use super::matched::Matched;
use crate::diff::noise::{Bar, Difference};
use crate::diff::report::{Change, ReasonRow, Subject, Unit};
use crate::known_frames::Brief;
use crate::model::{Distribution, Nanos};
use crate::why::report::{EvidenceLine, PartReason, words};

/// Returns the largest difference first.
pub fn rows(groups: &[Matched], bar: Bar) -> Vec<ReasonRow> {
    let mut rows = Vec::new();
    for group in groups {
        for reason in group.reasons() {
            let difference = group.difference_in(reason);
            rows.push(ReasonRow {
                group: group.name().into(),
                reason,
                before: difference.before.total,
                after: difference.after.total,
                has_changed: has_changed(group, reason, bar),
            });
        }
    }
    let size = |row: &ReasonRow| (row.after - row.before).abs();
    rows.sort_by(|one, other| size(other).total_cmp(&size(one)));
    rows
}

pub fn has_changed(group: &Matched, reason: PartReason, bar: Bar) -> bool {
    group.raise(bar).is_cleared_by(&group.difference_in(reason))
}

pub fn change(group: &Matched, reason: PartReason) -> Change {
    let difference = group.difference_in(reason);
    let is_delay = reason == PartReason::Cpu;
    let subject = if is_delay { Subject::Delay } else { Subject::Reason };
    let key = format!("time:{}:{}", <&str>::from(reason), group.stem);
    let part = most_changed_part(group, reason, &difference);
    let doing = match part.filter(|_| reason != PartReason::Running) {
        Some(part) => words::part_name(&part.account),
        None => words::reason_name(reason).into(),
    };
    let what = format!("{} {doing}", group.name());
    let mut change = Change::new(subject, key, &what, &difference, Unit::Nanoseconds);

    // Running and queueing have no one place.
    let has_place = !matches!(reason, PartReason::Running | PartReason::Cpu | PartReason::Quota);
    if let Some(stack) = part.and_then(|part| part.account.stack.clone()).filter(|_| has_place) {
        change.stack = stack.frames.iter().map(|frame| frame.name.clone()).collect();
        change.evidence.push(words::line_at("", &Some(stack)));
    }
    if is_delay {
        change.evidence.extend(delays(&group.before.delays, &group.after.delays));
    }
    change.evidence.extend(in_each_period(group, &difference));
    change
}

/// It is taken from the side that has more time, and matched with the other side by its place.
fn most_changed_part<'a>(
    group: &Matched<'a>,
    reason: PartReason,
    difference: &Difference,
) -> Option<&'a Part> {
    let (more, less, factor) = if difference.change() > 0.0 {
        (group.after, group.before, group.factor)
    } else {
        (group.before, group.after, 1.0 / group.factor)
    };
    let excess = |part: &Part| part.amount.total - factor * time_at_same_place(less, part);
    more.parts_for(reason).max_by(|one, other| excess(one).total_cmp(&excess(other)))
}

fn time_at_same_place(group: &Group, part: &Part) -> f64 {
    fn place(part: &Part) -> Option<Vec<&str>> {
        Some(Brief::of(&part.account.stack.as_ref()?.frames).calls)
    }
    let alike = group.parts_for(part.account.reason).filter(|other| place(other) == place(part));
    alike.map(|other| other.amount.total).sum()
}

/// `delays   p50 4.10 µs to 1.20 ms, p99 30.0 µs to 8.00 ms`
fn delays(before: &Distribution, after: &Distribution) -> Option<EvidenceLine> {
    let [p50_before, p99_before] = before.quantiles([0.5, 0.99]);
    let [p50_after, p99_after] = after.quantiles([0.5, 0.99]);
    let text =
        format!("p50 {} to {}, p99 {} to {}", p50_before?, p50_after?, p99_before?, p99_after?);
    Some(EvidenceLine { label: "delays", ..words::line(text) })
}

/// `each     210 µs to 5.20 ms in a busy period`
fn in_each_period(group: &Matched, difference: &Difference) -> Option<EvidenceLine> {
    let periods = group.load.and(group.after.load())? as f64;
    let [before, after] =
        [&difference.before, &difference.after].map(|time| Nanos((time.total / periods) as u64));
    let text = format!("{before} to {after} in a busy period");
    Some(EvidenceLine { label: "each", ..words::line(text) })
}
