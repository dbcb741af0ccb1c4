//! The findings that are new, gone, or of another size.
//!
//! A fault near a rule's threshold is found in one run and not in the next. So a finding that one
//! side lacks counts only if that side lacks much of its time too.

use rustc_hash::FxHashSet;

use super::group::Group;
use super::matched::Matched;
use crate::diff::noise::{Bar, Difference};
use crate::diff::profile::Amount;
use crate::diff::report::{Change, Direction, Subject, Unit, before_and_after};
use crate::why::report::{Finding, PartReason, Severity};

/// A part of the account stands for a finding if it has this share of the finding's cost.
const HOLDS_THE_COST: f64 = 0.5;
/// The other side must lack this share of a finding's cost.
const LACKED_SHARE: f64 = 0.4;
/// Many more busy periods than this may be the fault itself, as with a thundering herd.
const LARGEST_LOAD: f64 = 3.0;

pub struct FindingChanges<'a> {
    /// What got worse comes first. Within each direction they are in the order of `why`.
    pub changes: Vec<Change>,
    /// These changes in the account, by the group's stem, would only repeat a finding.
    pub explained: FxHashSet<(&'a str, PartReason)>,
}

#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

pub fn compare<'a>(
    mut before: Vec<Finding>,
    after: Vec<Finding>,
    groups: &[Matched<'a>],
    length_ratio: f64,
    bar: Bar,
) -> FindingChanges<'a> {
    let mut comparison = Comparison { groups, length_ratio, explained: FxHashSet::default() };
    let mut changes = Vec::new();
    for finding in after {
        let position = before.iter().position(|earlier| earlier.key == finding.key);
        changes.extend(match position.map(|position| before.remove(position)) {
            Some(earlier) => comparison.on_both_sides(&earlier, finding, bar),
            None => comparison.on_one_side(finding, Side::After),
        });
    }
    for finding in before {
        changes.extend(comparison.on_one_side(finding, Side::Before));
    }
    changes.sort_by_key(|change| !change.direction.is_worse());
    FindingChanges { changes, explained: comparison.explained }
}

struct Comparison<'a, 'b> {
    groups: &'b [Matched<'a>],
    length_ratio: f64,
    explained: FxHashSet<(&'a str, PartReason)>,
}

impl<'a, 'b> Comparison<'a, 'b> {
    fn on_one_side(&mut self, finding: Finding, side: Side) -> Option<Change> {
        let (direction, cost) = match side {
            Side::After => (Direction::New, cost_of(&finding)),
            Side::Before => (Direction::Gone, cost_of(&finding) * self.length_ratio),
        };
        let victims = self.victims_of(&finding, side);
        if finding.severity != Severity::Hang
            && self.is_on_other_side(&finding, cost, &victims, side)
        {
            return None;
        }
        self.explain(&finding, &victims);
        let (before, after) = if direction == Direction::New { (0.0, cost) } else { (cost, 0.0) };
        Some(change(finding.summary.to_string(), finding, direction, before, after))
    }

    /// Nothing tells the noise of a finding's cost, so it must clear the bar twice over.
    fn on_both_sides(&mut self, earlier: &Finding, finding: Finding, bar: Bar) -> Option<Change> {
        let victims = self.victims_of(&finding, Side::After);
        let (before, after) = (cost_of(earlier) * self.length_ratio, cost_of(&finding));
        let bar = Bar { rise: bar.rise.powi(2), fall: bar.fall.powi(2), ..bar };
        let is_large = |before: f64| {
            let [before, after] = [before, after].map(|total| Amount::sampled(total, 0.0));
            bar.is_large(&Difference { before, after })
        };
        // A fault may lower the load itself, so the change must hold with the load and without.
        let for_load = before * victims.first().and_then(|group| group.load).unwrap_or(1.0);
        let is_same_way = (after > before) == (after > for_load);
        if !(is_large(before) && is_large(for_load) && is_same_way) {
            return None;
        }
        self.explain(&finding, &victims);
        let figures = before_and_after(before, after, Unit::Nanoseconds);
        let summary = format!("{}; its cost went from {figures}", finding.summary);
        Some(change(summary, finding, Direction::of_change(after - before), before, after))
    }

    fn victims_of(&self, finding: &Finding, side: Side) -> Vec<&'b Matched<'a>> {
        let has_victim = |group: &Group| {
            finding.loss.victims.iter().any(|victim| group.tids.contains(&victim.thread.tid))
        };
        let is_hit = |group: &&Matched| match side {
            Side::Before => has_victim(group.before),
            Side::After => has_victim(group.after),
        };
        self.groups.iter().filter(is_hit).collect()
    }

    /// It is not, if the account does not hold the finding's time, as for a queue of clients.
    fn is_on_other_side(
        &self,
        finding: &Finding,
        cost: f64,
        victims: &[&Matched],
        side: Side,
    ) -> bool {
        let of_its_reason = |group: &Group| {
            let parts =
                group.parts.iter().filter(|part| is_its_reason(finding, part.account.reason));
            parts.map(|part| part.amount.total).sum::<f64>()
        };
        let measures: [&dyn Fn(&Group) -> f64; 2] = [&of_its_reason, &Group::working];
        for time_of in measures {
            let before: f64 = victims.iter().map(|group| time_of(group.before)).sum();
            let after: f64 = victims.iter().map(|group| time_of(group.after)).sum();
            let (here, there) = match side {
                Side::Before => (before * self.length_ratio, after),
                Side::After => (after, before * self.length_ratio),
            };
            if here >= HOLDS_THE_COST * cost {
                // More load explains more of the same, but no fault that was not there at all.
                let load = victims.first().and_then(|group| group.load).unwrap_or(1.0);
                let load = if matches!(side, Side::After) { load } else { 1.0 / load };
                let lacked = here - there * load.clamp(1.0, LARGEST_LOAD);
                return lacked < LACKED_SHARE * cost.min(here);
            }
        }
        false
    }

    fn explain(&mut self, finding: &Finding, victims: &[&Matched<'a>]) {
        for group in victims {
            let reasons = group.reasons().into_iter();
            let own_reasons = reasons.filter(|&reason| is_its_reason(finding, reason));
            self.explained.extend(own_reasons.map(|reason| (group.stem, reason)));
        }
    }
}

fn cost_of(finding: &Finding) -> f64 {
    finding.loss.cost.0 as f64
}

/// Most reasons are named for the kind of finding that they can become.
fn is_its_reason(finding: &Finding, reason: PartReason) -> bool {
    finding.kind == <&str>::from(reason)
}

fn change(
    summary: String,
    finding: Finding,
    direction: Direction,
    before: f64,
    after: f64,
) -> Change {
    let stack = finding.loss.victims.iter().find_map(|victim| victim.mostly.stack.as_ref());
    Change {
        subject: Subject::Finding,
        key: finding.key.to_string(),
        direction,
        summary,
        before,
        after,
        stack: stack
            .iter()
            .flat_map(|stack| &stack.frames)
            .map(|frame| frame.name.clone())
            .collect(),
        evidence: Vec::new(),
        finding: Some(finding),
    }
}
