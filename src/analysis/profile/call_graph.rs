//! Which functions of a profile call which, and for how much time.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::functions::identity;
use super::{Function, Profile, Weight};

/// The time during which one function had another above it on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallEdge {
    /// This is an index into the functions that the edges were asked for, and so is `callee`.
    pub caller: usize,
    pub callee: usize,
    /// A stack counts once, however often it repeats the call.
    pub weight: Weight,
    /// Some of the calls pass through functions that were left out.
    pub is_indirect: bool,
}

impl Profile {
    /// The calls among these functions, heaviest first. A function that calls itself is no edge.
    pub fn call_edges(&self, functions: &[Function]) -> Vec<CallEdge> {
        let mut indexes = FxHashMap::default();
        for (index, function) in functions.iter().enumerate() {
            indexes.insert(identity(&function.frame), index);
        }
        let mut edges = FxHashMap::default();
        let mut counted = FxHashSet::default();
        for entry in &self.entries {
            counted.clear();
            let mut last_function = None;
            let mut has_skipped = false;
            for frame in self.frames(entry).iter().rev() {
                let Some(&callee) = indexes.get(&identity(frame)) else {
                    has_skipped = true;
                    continue;
                };
                if let Some(caller) = last_function
                    && caller != callee
                    && counted.insert((caller, callee))
                {
                    let new = CallEdge { caller, callee, weight: 0, is_indirect: false };
                    let edge = edges.entry((caller, callee)).or_insert(new);
                    edge.weight = edge.weight.saturating_add(self.weight(entry));
                    edge.is_indirect |= has_skipped;
                }
                last_function = Some(callee);
                has_skipped = false;
            }
        }
        let mut edges: Vec<CallEdge> = edges.into_values().collect();
        edges.sort_by_key(|edge| (Reverse(edge.weight), edge.caller, edge.callee));
        edges
    }
}

#[cfg(test)]
mod tests {
    use super::super::FunctionOrder;
    use super::super::fixtures::Script;

    /// The edges among all functions but one, with their samples.
    fn edges_without(left_out: &str) -> Vec<String> {
        let mut script = Script::default();
        script.thread(1, "walker");
        script.run(1, "visit < walk < visit < walk < walk < main", 5);
        script.run(1, "print < main", 2);
        let profile = script.on_cpu();
        let mut functions = profile.functions(FunctionOrder::TotalTime);
        functions.retain(|function| function.frame.name != left_out);
        let mut lines = Vec::new();
        for edge in profile.call_edges(&functions) {
            let caller = &functions[edge.caller].frame.name;
            let callee = &functions[edge.callee].frame.name;
            let arrow = if edge.is_indirect { "..>" } else { "->" };
            lines.push(format!("{caller} {arrow} {callee} {}", edge.weight / 10_000_000));
        }
        lines
    }

    #[test]
    fn a_stack_counts_once_for_each_call_that_it_repeats() {
        let expected = ["main -> walk 5", "visit -> walk 5", "walk -> visit 5", "main -> print 2"];
        assert_eq!(edges_without(""), expected);
    }

    #[test]
    fn a_call_passes_through_a_function_that_is_left_out() {
        assert_eq!(edges_without("walk"), ["main ..> visit 5", "main -> print 2"]);
    }
}
