//! Matches the groups of the two sides, and finds how the load of each has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::group::Group;
use crate::diff::noise::{Bar, Difference};
use crate::diff::scale::Scaling;
use crate::why::report::PartReason;

/// Under more load a period finds the caches warmer, but may hold several requests. So its time may
/// differ by the ratio of the loads, raised to this power.
const EFFECT_OF_LOAD: f64 = 0.6;

static ABSENT: LazyLock<Group> = LazyLock::new(Group::default);

/// One group, on both sides. A side that lacks it has an empty one.
pub struct Matched<'a> {
    /// This is the same in any comparison.
    pub stem: &'a str,
    pub before: &'a Group,
    pub after: &'a Group,
    /// BEFORE is multiplied by this.
    pub factor: f64,
    /// This is how many times as many busy periods AFTER has in a second, if both sides count them.
    pub load: Option<f64>,
    /// A time may rise by this factor for no other reason than the load.
    doubt_of_rise: f64,
    doubt_of_fall: f64,
}

impl Matched<'_> {
    pub fn name(&self) -> &str {
        if self.after.name.is_empty() { &self.before.name } else { &self.after.name }
    }

    pub fn difference_in(&self, reason: PartReason) -> Difference {
        let before = self.before.time_for(reason).scaled(self.factor);
        Difference { before, after: self.after.time_for(reason) }
    }

    pub fn reasons(&self) -> BTreeSet<PartReason> {
        self.before.parts.iter().chain(&self.after.parts).map(|part| part.account.reason).collect()
    }

    pub fn working(&self) -> f64 {
        self.after.working().max(self.before.working() * self.factor)
    }

    /// Raises a bar by what is not known of the load's effect.
    pub fn raise(&self, bar: Bar) -> Bar {
        Bar { rise: bar.rise * self.doubt_of_rise, fall: bar.fall * self.doubt_of_fall, ..bar }
    }
}

/// Returns the group with the most working time first.
pub fn matched<'a>(
    before: &'a BTreeMap<String, Group>,
    after: &'a BTreeMap<String, Group>,
    length_ratio: f64,
    scaling: Scaling,
) -> Vec<Matched<'a>> {
    let unscaled = |stem, before, after| Matched {
        stem,
        before,
        after,
        factor: length_ratio,
        load: None,
        doubt_of_rise: 1.0,
        doubt_of_fall: 1.0,
    };
    let mut gone: Vec<_> = before.iter().filter(|(stem, _)| !after.contains_key(*stem)).collect();
    let new_count = after.keys().filter(|stem| !before.contains_key(*stem)).count();
    // A program's threads are often named after its file, which two builds need not share.
    let renamed = if gone.len() == 1 && new_count == 1 { gone.pop() } else { None };

    let mut groups = Vec::new();
    for (stem, group) in after {
        let earlier = before.get(stem).or(renamed.map(|(_, group)| group));
        groups.push(unscaled(stem.as_str(), earlier.unwrap_or(&ABSENT), group));
    }
    groups.extend(gone.into_iter().map(|(stem, group)| unscaled(stem.as_str(), group, &ABSENT)));
    if scaling == Scaling::LengthAndLoad {
        allow_for_load(&mut groups, length_ratio);
    }
    groups.sort_by(|one, other| other.working().total_cmp(&one.working()));
    groups
}

fn allow_for_load(groups: &mut [Matched], length_ratio: f64) {
    for group in groups.iter_mut() {
        if let (Some(before), Some(after)) = (group.before.load(), group.after.load()) {
            group.factor = after as f64 / before as f64;
            let load = group.factor / length_ratio;
            group.load = Some(load);
            group.doubt_of_rise = load.max(1.0 / load).powf(EFFECT_OF_LOAD);
            group.doubt_of_fall = group.doubt_of_rise;
        }
    }
    // A group that has no periods to count may well follow the load of the busiest that has.
    let counted = groups.iter().filter(|group| group.load.is_some());
    let busiest = counted.max_by(|one, other| one.working().total_cmp(&other.working()));
    let load = busiest.and_then(|group| group.load).unwrap_or(1.0);
    for group in groups.iter_mut().filter(|group| group.load.is_none()) {
        group.doubt_of_rise = load.max(1.0);
        group.doubt_of_fall = (1.0 / load).max(1.0);
        // Threads that are stuck run less, which is no gain. Nor is it a loss if they run again.
        if may_have_done_less(group.after, group.before, length_ratio) {
            group.doubt_of_fall = f64::INFINITY;
        }
        if may_have_done_less(group.before, group.after, 1.0 / length_ratio) {
            group.doubt_of_rise = f64::INFINITY;
        }
    }
}

/// Whether a group, in a window so many times as long, may have served far fewer requests.
fn may_have_done_less(group: &Group, other_side: &Group, length_ratio: f64) -> bool {
    let Some(other_periods) = other_side.load() else { return false };
    let has_far_fewer = (group.periods as f64) < other_periods as f64 * length_ratio / 2.0;
    !group.tids.is_empty() && (group.is_saturated() || has_far_fewer)
}
