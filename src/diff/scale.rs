//! Finds by how much a profile must be multiplied to allow for another's length and load.
//!
//! A profile does not count requests. But more load or a longer run raises all functions alike,
//! while a regression raises a few. So the ratio of the typical function is taken for the load.

use rustc_hash::FxHashMap;

use super::noise::Difference;
use super::pair::{Pair, sum};
use super::profile::FunctionId;

/// Ratios that are closer than this count as the same.
const SAME_RATIO: f64 = 1.1;
/// Functions this close to the median ratio make it more exact.
const NEAR_MEDIAN: f64 = 1.3;
/// If this share of the weight is as it was, the load has not changed.
const STEADY_SHARE: f64 = 0.25;
/// The ratio of a function with a smaller share of each side is not asked.
const SMALLEST_SHARE: f64 = 0.005;
/// Nor is that of a function whose standard error is more than this share of its weight.
const LARGEST_ERROR: f64 = 0.35;
/// Two captures that were meant to be equally long differ by less than this ratio.
const SAME_LENGTH: f64 = 1.02;

/// What BEFORE is scaled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    LengthAndLoad,
    Length,
    None,
}

/// How many times as long AFTER is. It is exactly 1 for lengths that are nearly the same.
pub fn length_ratio(before: f64, after: f64) -> f64 {
    let ratio = after / before;
    if is_within(ratio, 1.0, SAME_LENGTH) { 1.0 } else { ratio }
}

/// Returns `None` if the difference in length is all that there is to allow for.
pub fn typical_ratio(pair: &Pair, length_ratio: f64) -> Option<f64> {
    let mut by_leaf = FxHashMap::<FunctionId, Difference>::default();
    for stack in &pair.stacks {
        *by_leaf.entry(stack.calls[0]).or_default() += &stack.difference;
    }
    let mut functions: Vec<Difference> = by_leaf.into_values().collect();
    let whole = sum(&pair.stacks);

    let steady = functions.iter().filter(|own| is_within(ratio(own), length_ratio, SAME_RATIO));
    let steady_weight: f64 = steady.map(|own| own.after.total).sum();
    if steady_weight >= STEADY_SHARE * whole.after.total.min(whole.before.total * length_ratio) {
        return None;
    }

    functions.retain(|own| is_well_measured(own, &whole));
    functions.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    // Of two ratios in the middle, the lower makes a doubtful case read as worse, not as better.
    let median = match functions.len() {
        0 => ratio_of_shared_functions(pair)?,
        count => ratio(&functions[(count - 1) / 2]),
    };
    let mut typical = Difference::default();
    for own in functions.iter().filter(|own| is_within(ratio(own), median, NEAR_MEDIAN)) {
        typical += own;
    }
    let typical = if functions.is_empty() { median } else { ratio(&typical) };
    // On a full CPU, a slower part squeezes the rest. Its own ratio must not pass for the load,
    // however many functions it has, so no more load is assumed than the whole shows.
    let typical = typical.min(ratio(&whole).max(length_ratio));
    (!is_within(typical, length_ratio, SAME_RATIO)).then_some(typical)
}

/// This serves a profile that is spread so thinly that no single function has a reliable ratio.
fn ratio_of_shared_functions(pair: &Pair) -> Option<f64> {
    let is_shared = |difference: &Difference| difference.unchanged_share() > 0.0;
    let shared = sum(pair.stacks.iter().filter(|stack| is_shared(&stack.difference)));
    is_shared(&shared).then(|| ratio(&shared))
}

/// One good side is enough. Asking for both would leave out just those that have shrunk.
fn is_well_measured(own: &Difference, whole: &Difference) -> bool {
    let sides = [(&own.before, &whole.before), (&own.after, &whole.after)];
    let has_good_side = sides.iter().any(|(own, whole)| {
        own.total > SMALLEST_SHARE * whole.total
            && own.variance().sqrt() <= LARGEST_ERROR * own.total
    });
    has_good_side && own.unchanged_share() > 0.0
}

fn ratio(difference: &Difference) -> f64 {
    difference.after.total / difference.before.total
}

fn is_within(ratio: f64, other: f64, factor: f64) -> bool {
    ratio <= other * factor && other <= ratio * factor
}
