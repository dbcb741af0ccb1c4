//! Compares two captures, and puts their changes in order.

use anyhow::{Result, ensure};

use super::analysed::Analysed;
use super::group::Group;
use super::matched::{Matched, matched};
use super::stacks::{self, Time};
use super::{findings, reasons};
use crate::diff::noise::Bar;
use crate::diff::of_profiles::compare_profiles;
use crate::diff::options::Options;
use crate::diff::report::{Change, Delays, Diff, Load, Measure, Side, Unit};
use crate::diff::scale::{self, Scaling};
use crate::diff::{flame, functions};
use crate::model::{Capture, Contents, Distribution, Nanos};
use crate::why::report::PartReason;

/// A smaller change, as a share of all working time, is not reported.
const SMALLEST_SHARE: f64 = 0.05;
/// Nor is one that is a smaller share of the window. An idle machine has hiccups of that size.
const SMALLEST_SHARE_OF_WINDOW: f64 = 0.02;
/// A shorter window has few blocks, or blocks that hold few periods.
const SHORT_WINDOW: Nanos = Nanos::millis(500);
const STANDARD_ERRORS: f64 = 3.0;
/// A change goes before the findings if it is this many times the size of them all.
const OUTWEIGHS_FINDINGS: f64 = 3.0;
/// The load of a group with a smaller share of the working time goes unmentioned, and so does a
/// load that has changed by less.
const MENTIONED_SHARE: f64 = 0.1;

pub fn compare_captures(
    mut before: Analysed,
    mut after: Analysed,
    options: Options,
) -> Result<Diff> {
    if !before.contents.switches || !after.contents.switches {
        return compare_samples(before, after, options);
    }
    for (name, side) in [("BEFORE", &before), ("AFTER", &after)] {
        let hint = side.capture.notices.iter().find(|notice| notice.starts_with("--time"));
        let hint = hint.map_or("Check the target and --time.", String::as_str);
        ensure!(!side.groups.is_empty(), "{name} has no thread to compare. {hint}");
    }
    let mut notices = keep_what_both_have(&mut before, &mut after);
    let [length_before, length] = [&before, &after].map(|side| side.capture.window.length());
    if length.min(length_before) < SHORT_WINDOW {
        notices.push(format!("In less than {SHORT_WINDOW}, a hiccup may pass for a change."));
    }
    let length_ratio = match options.scaling {
        Scaling::None => 1.0,
        _ => scale::length_ratio(length_before.as_secs_f64(), length.as_secs_f64()),
    };
    let groups = matched(&before.groups, &after.groups, length_ratio, options.scaling);

    let working: f64 = groups.iter().map(Matched::working).sum();
    let smallest = (SMALLEST_SHARE * working).max(SMALLEST_SHARE_OF_WINDOW * length.0 as f64);
    let function_bar = Bar::for_functions(options.threshold, smallest);
    let bar = Bar { standard_errors: STANDARD_ERRORS, ..function_bar };
    let found = findings::compare(before.findings, after.findings, &groups, length_ratio, bar);

    let on_cpu = stacks::pair_of(&groups, Time::OnCpu)?;
    let mut others = Vec::new();
    for group in &groups {
        let functions = stacks::function_changes(&on_cpu, group, function_bar);
        let change_in_functions: f64 = functions.iter().map(|f| f.after - f.before).sum();
        for reason in group.reasons() {
            let is_in_functions = reason == PartReason::Running
                && change_in_functions / group.difference_in(reason).change() > 0.5;
            let is_explained = is_in_functions || found.explained.contains(&(group.stem, reason));
            if !is_explained && reasons::has_changed(group, reason, bar) {
                others.push(reasons::change(group, reason));
            }
        }
        others.extend(functions);
    }

    let all_stacks = stacks::pair_of(&groups, Time::Working)?;
    let measured_before: f64 = groups.iter().map(|group| group.before.working()).sum();
    let scaled_before: f64 = groups.iter().map(|group| group.before.working() * group.factor).sum();
    // One bar serves all groups here, so it is that of the busiest.
    let stack_bar = groups[0].raise(function_bar);
    Ok(Diff {
        measure: Measure { name: "working time".into(), unit: Unit::Nanoseconds },
        scale: if measured_before > 0.0 { scaled_before / measured_before } else { length_ratio },
        allowances: allowances(&groups, length_ratio, working),
        changes: in_order(found.changes, others),
        loads: groups.iter().filter_map(load).collect(),
        reasons: reasons::rows(&groups, bar),
        functions: functions::rows(&all_stacks, &stack_bar),
        flame: flame::boxes(&all_stacks, &stack_bar),
        notices,
        before: side(before.groups.values(), before.capture),
        after: side(after.groups.values(), after.capture),
    })
}

fn compare_samples(before: Analysed, after: Analysed, options: Options) -> Result<Diff> {
    ensure!(
        [&before, &after].iter().all(|side| side.contents.cpu_sample_interval.is_some()),
        "one file has only on-CPU samples, and the other has none; record both in the same way"
    );
    let (before, capture_before) = before.into_profile();
    let (after, capture_after) = after.into_profile();
    let mut diff = compare_profiles(&before, &after, options)?;
    diff.before.capture = Some(capture_before);
    diff.after.capture = Some(capture_after);
    Ok(diff)
}

/// What only one side can see would pass for new or gone. Returns the notices of what is dropped.
fn keep_what_both_have(before: &mut Analysed, after: &mut Analysed) -> Vec<String> {
    let of_waits =
        |contents: Contents| (contents.calls, contents.exact_states, contents.wait_samples);
    let has_samples = |contents: Contents| contents.cpu_sample_interval.is_some();
    let differ_in_waits = of_waits(before.contents) != of_waits(after.contents);
    let differ_in_samples = has_samples(before.contents) != has_samples(after.contents);
    for side in [before, after] {
        if differ_in_waits {
            side.findings.clear();
            side.groups.values_mut().for_each(Group::keep_running_and_delay);
        }
        if differ_in_samples {
            side.groups.values_mut().for_each(|group| group.cpu_samples.clear());
        }
    }
    let notices = [
        (differ_in_waits, "One file tells less of waits, so only running and delay are compared."),
        (differ_in_samples, "One file has no on-CPU samples, so functions are not compared."),
    ];
    notices.iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_string()).collect()
}

/// Findings name causes, so they come before the other changes of their direction.
fn in_order(findings: Vec<Change>, mut others: Vec<Change>) -> Vec<Change> {
    others.sort_by(Change::worst_first);
    let size_of_findings = |is_worse: bool| -> f64 {
        let alike = findings.iter().filter(|finding| finding.direction.is_worse() == is_worse);
        alike.map(Change::size).sum()
    };
    let (worse_size, better_size) = (size_of_findings(true), size_of_findings(false));
    let (mut changes, lesser): (Vec<Change>, Vec<Change>) = others.into_iter().partition(|other| {
        let size = if other.direction.is_worse() { worse_size } else { better_size };
        other.size() > OUTWEIGHS_FINDINGS * size
    });
    changes.extend(findings);
    changes.extend(lesser);
    changes.sort_by_key(|change| !change.direction.is_worse());
    changes
}

fn allowances(groups: &[Matched], length_ratio: f64, working: f64) -> Vec<String> {
    let mut sentences = Vec::new();
    if length_ratio != 1.0 {
        sentences.push(format!("BEFORE is multiplied by {length_ratio:.2}, for its length."));
    }
    for group in groups.iter().filter(|group| group.working() >= MENTIONED_SHARE * working) {
        if let Some(load) = group.load.filter(|load| (load - 1.0).abs() >= MENTIONED_SHARE) {
            sentences.push(format!(
                "Load: {} has {load:.2} times as many busy periods a second, which is allowed for.",
                group.name()
            ));
        }
    }
    sentences
}

fn load(group: &Matched) -> Option<Load> {
    Some(Load { group: group.name().into(), ratio: group.load? })
}

fn side<'a>(groups: impl Iterator<Item = &'a Group>, capture: Capture) -> Side {
    let mut total = 0.0;
    let mut delays = Distribution::default();
    for group in groups {
        total += group.working();
        delays.merge(&group.delays);
    }
    let [p50, p99] = delays.quantiles([0.5, 0.99]);
    Side {
        length: Some(capture.window.length()),
        total,
        delays: Some(Delays { count: delays.count, p50, p99, worst: delays.max() }),
        capture: Some(capture),
    }
}
