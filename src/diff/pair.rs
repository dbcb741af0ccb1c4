//! Matches the stacks of the two sides, whatever their addresses and thread ids.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::noise::Difference;
use super::profile::{FunctionId, Functions, Origin, Stacks};

/// One stack, on both sides.
#[derive(Clone, Debug)]
pub struct PairedStack {
    /// The leaf comes first.
    pub calls: Vec<FunctionId>,
    /// This is what BEFORE had, until it was scaled.
    pub measured_before: f64,
    pub difference: Difference,
}

impl PairedStack {
    /// Each function once, however deep the recursion.
    pub fn functions(&self) -> Vec<FunctionId> {
        let mut functions = self.calls.clone();
        functions.sort_unstable();
        functions.dedup();
        functions
    }

    pub fn root(&self) -> FunctionId {
        *self.calls.last().expect("no stack is empty")
    }

    pub fn scale_before(&mut self, factor: f64) {
        self.difference.before = self.difference.before.scaled(factor);
    }
}

#[derive(Debug)]
pub struct Pair {
    pub functions: Functions,
    pub stacks: Vec<PairedStack>,
}

impl Pair {
    pub fn of(before: &Stacks, after: &Stacks) -> Self {
        let joined_names = joined_names(before, after);
        let mut functions = Functions::default();
        let mut common_ids = |side: &Stacks| -> FxHashMap<FunctionId, FunctionId> {
            let mut ids = FxHashMap::default();
            for (id, function) in side.functions.iter() {
                let name = joined_names.get(&*function.name).map_or(&*function.name, |name| name);
                ids.insert(id, functions.id_of(name, function.origin));
            }
            ids
        };
        let (ids_before, ids_after) = (common_ids(before), common_ids(after));

        let mut differences = BTreeMap::<Vec<FunctionId>, Difference>::new();
        for (calls, amount) in &before.amounts {
            let calls = calls.iter().map(|id| ids_before[id]).collect();
            differences.entry(calls).or_default().before += amount;
        }
        for (calls, amount) in &after.amounts {
            let calls = calls.iter().map(|id| ids_after[id]).collect();
            differences.entry(calls).or_default().after += amount;
        }
        let paired = |(calls, difference): (_, Difference)| PairedStack {
            calls,
            measured_before: difference.before.total,
            difference,
        };
        Self { functions, stacks: differences.into_iter().map(paired).collect() }
    }

    pub fn is_function(&self, id: FunctionId) -> bool {
        self.functions.get(id).origin != Origin::Label
    }

    /// Labels are left out.
    pub fn names(&self, calls: &[FunctionId]) -> Vec<String> {
        let functions = calls.iter().filter(|&&id| self.is_function(id));
        functions.map(|&id| self.functions.get(id).name.to_string()).collect()
    }
}

pub fn sum<'a>(stacks: impl IntoIterator<Item = &'a PairedStack>) -> Difference {
    let mut sum = Difference::default();
    for stack in stacks {
        sum += &stack.difference;
    }
    sum
}

/// Names that differ only in an address or an id.
#[derive(Default)]
struct Family<'a> {
    names: FxHashSet<&'a str>,
    weight: f64,
    /// This is the weight of the names that both sides have.
    shared_weight: f64,
}

/// Returns the name under which each name with an address or an id is compared, if that is another.
///
/// An offset into a binary is as good as a name while both sides have the same build. So the names
/// of a family are joined only if most of its weight is in names that one side lacks.
fn joined_names<'a>(before: &'a Stacks, after: &'a Stacks) -> FxHashMap<&'a str, String> {
    let sides = [before, after].map(numbered_names);
    let mut families = FxHashMap::<&str, Family>::default();
    for side in &sides {
        for (&name, numbered) in side {
            let family = families.entry(&numbered.pattern).or_default();
            family.names.insert(name);
            family.weight += numbered.weight;
            if sides.iter().all(|side| side.contains_key(name)) {
                family.shared_weight += numbered.weight;
            }
        }
    }
    let mut joined = FxHashMap::default();
    for (pattern, family) in families {
        // Threads of one pool take turns at the same work, even if they keep their names.
        let is_pool = pattern.ends_with(THREAD_NUMBER);
        let has_moved = family.shared_weight < family.weight / 2.0;
        if family.names.len() > 1 && (is_pool || has_moved) {
            joined.extend(family.names.into_iter().map(|name| (name, pattern.to_owned())));
        }
    }
    joined
}

const THREAD_NUMBER: char = '*';

struct NumberedName {
    pattern: String,
    weight: f64,
}

/// The names that may hold an address or an id, each with the weight of its stacks.
fn numbered_names(side: &Stacks) -> FxHashMap<&str, NumberedName> {
    let mut weights = FxHashMap::<FunctionId, f64>::default();
    let mut called = FxHashSet::<FunctionId>::default();
    for (calls, amount) in &side.amounts {
        for &id in calls {
            *weights.entry(id).or_default() += amount.total;
        }
        called.extend(&calls[..calls.len().saturating_sub(1).max(1)]);
    }
    let mut numbered = FxHashMap::default();
    for (id, weight) in weights {
        let name = &*side.functions.get(id).name;
        let mut pattern = without_addresses(name);
        if side.roots_are_threads && !called.contains(&id) && pattern == name {
            pattern = without_thread_number(name);
        }
        if pattern != name {
            numbered.insert(name, NumberedName { pattern, weight });
        }
    }
    numbered
}

/// `libc.so.6+0x85f16` becomes `libc.so.6+0x…`. The hashes that compilers append go the same way.
fn without_addresses(name: &str) -> String {
    let mut pattern = name.to_owned();
    for (mark, fewest_digits) in [("0x", 1), (".llvm.", 1), ("::h", 16)] {
        let mut parts = pattern.split(mark);
        let mut replaced = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let rest = part.trim_start_matches(|c: char| c.is_ascii_hexdigit());
            let follows_word = mark == "0x" && replaced.ends_with(char::is_alphanumeric);
            replaced += mark;
            if part.len() - rest.len() >= fewest_digits && !follows_word {
                replaced.push('…');
                replaced += rest;
            } else {
                replaced += part;
            }
        }
        pattern = replaced;
    }
    pattern
}

/// `worker-3` becomes `worker-*`, and so does perf's `worker-4242/4250`.
fn without_thread_number(name: &str) -> String {
    if !name.ends_with(|c: char| c.is_ascii_digit()) {
        return name.to_owned();
    }
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '/');
    format!("{stem}{THREAD_NUMBER}")
}
