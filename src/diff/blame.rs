//! Names the few functions that account for the difference between two sets of stacks.
//!
//! Every caller of a slower function is slower too. So the most striking function is named, its
//! stacks are set aside, and the search goes on in the rest.

use std::collections::BTreeMap;

use super::noise::{Bar, Difference};
use super::pair::{Pair, PairedStack, sum};
use super::profile::{FunctionId, Origin};
use super::report::{Change, Direction, Subject, Unit};
use crate::model::text::printable;
use crate::why::report::EvidenceLine;

const MAX_FUNCTIONS: usize = 30;
/// A callee with this share of its caller's change is named in its place.
const MOST_OF_THE_CHANGE: f64 = 0.75;
/// It must also have changed nearly as much in proportion, or it is a helper that others use too.
const NEARLY_AS_CHANGED: f64 = 0.8;
/// A callee needs only this share of the change if it has changed far more in proportion.
const PART_OF_THE_CHANGE: f64 = 0.25;
/// That is so if the share of it that has changed is higher by this much.
const FAR_MORE_CHANGED: f64 = 0.15;

/// The functions that clear the bar, each with the sum of its stacks.
type Candidates = BTreeMap<FunctionId, Difference>;

pub struct Blamed<'a> {
    pub function: FunctionId,
    /// This leaves out the stacks of the functions that were blamed earlier.
    pub difference: Difference,
    /// This is the stack with the largest part in the change.
    pub stack: &'a PairedStack,
}

impl Blamed<'_> {
    pub fn change(&self, pair: &Pair, unit: Unit) -> Change {
        let name = &pair.functions.get(self.function).name;
        let key = format!("function:{name}");
        let mut change = Change::new(Subject::Function, key, name, &self.difference, unit);
        // The part that is left of a function may be new, while the function is not.
        let whole = sum(pair.stacks.iter().filter(|stack| stack.calls.contains(&self.function)));
        if whole.unchanged_share() > 0.0 {
            change.direction = Direction::of_change(self.difference.change());
        }
        change.stack = pair.names(&self.stack.calls);
        let calls = pair.names(&self.shown_calls(pair));
        let calls = calls.iter().map(|call| printable(call).into_owned()).collect();
        change.evidence.push(EvidenceLine { calls, ..EvidenceLine::default() });
        change
    }

    /// Of the runtime's and the kernel's frames above the function, only the first is kept.
    fn shown_calls(&self, pair: &Pair) -> Vec<FunctionId> {
        let calls = &self.stack.calls;
        let is_of_interest = |&id: &FunctionId| {
            id == self.function || pair.functions.get(id).origin == Origin::Application
        };
        let first = calls.iter().position(is_of_interest).unwrap_or(0);
        let mut shown = calls[first.saturating_sub(1)..first].to_vec();
        shown.extend(calls[first..].iter().copied().filter(is_of_interest));
        shown
    }
}

pub fn blame<'a>(pair: &Pair, mut stacks: Vec<&'a PairedStack>, bar: &Bar) -> Vec<Blamed<'a>> {
    let mut blamed = Vec::new();
    while blamed.len() < MAX_FUNCTIONS {
        let mut candidates = Candidates::new();
        for stack in &stacks {
            for function in stack.functions() {
                *candidates.entry(function).or_default() += &stack.difference;
            }
        }
        candidates.retain(|&id, difference| pair.is_function(id) && bar.is_cleared_by(difference));
        let Some(next) = most_striking(pair, &stacks, &candidates) else { break };
        stacks.retain(|stack| !stack.calls.contains(&next.function));
        blamed.push(next);
    }
    blamed
}

fn most_striking<'a>(
    pair: &Pair,
    stacks: &[&'a PairedStack],
    candidates: &Candidates,
) -> Option<Blamed<'a>> {
    let origin = |function: FunctionId| pair.functions.get(function).origin;
    let score = |function: FunctionId| {
        let difference = &candidates[&function];
        let preference = if origin(function) == Origin::Application { 2.0 } else { 1.0 };
        let both_sides = difference.before.total + difference.after.total;
        preference * difference.change().powi(2) / both_sides
    };
    let caller = candidates.keys().copied().max_by(|&a, &b| score(a).total_cmp(&score(b)))?;
    let sign = candidates[&caller].change().signum();
    let stack =
        stacks.iter().copied().filter(|stack| stack.calls.contains(&caller)).max_by(|a, b| {
            (sign * a.difference.change()).total_cmp(&(sign * b.difference.change()))
        })?;

    // The stack begins at its leaf, so the first that will do is the deepest.
    let function = stack.calls.iter().copied().find(|&callee| {
        let Some(of_callee) = candidates.get(&callee) else { return false };
        origin(callee) <= origin(caller) && accounts_for(of_callee, &candidates[&caller])
    })?;
    Some(Blamed { function, difference: candidates[&function].clone(), stack })
}

fn accounts_for(callee: &Difference, caller: &Difference) -> bool {
    let share = callee.change() / caller.change();
    let changed_share = |difference: &Difference| 1.0 - difference.unchanged_share();
    let is_nearly_as_changed = changed_share(callee) >= NEARLY_AS_CHANGED * changed_share(caller);
    let is_far_more_changed = changed_share(callee) >= changed_share(caller) + FAR_MORE_CHANGED;
    (share >= MOST_OF_THE_CHANGE && is_nearly_as_changed)
        || (share >= PART_OF_THE_CHANGE && is_far_more_changed)
}
