//! A profile by function: what each has on top of the stack, and anywhere in it.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Entry, Profile, Weight};
use crate::model::{Frame, Layer, Nanos};

#[derive(Clone, Debug)]
pub struct Function {
    /// One of its frames.
    pub frame: Arc<Frame>,
    pub own: Split,
    /// A stack counts once, however deep its recursion.
    pub total: Split,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split {
    pub samples: u64,
    pub on_cpu: Weight,
    pub off_cpu: Nanos,
}

/// The times differ from the samples only where a profile holds off-CPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionOrder {
    OwnSamples,
    TotalSamples,
    OwnTime,
    TotalTime,
}

impl Split {
    pub fn weight(&self) -> Weight {
        self.on_cpu.saturating_add(self.off_cpu.0)
    }

    fn add(&mut self, profile: &Profile, entry: &Entry) {
        self.samples += entry.samples;
        self.on_cpu = self.on_cpu.saturating_add(profile.on_cpu(entry));
        self.off_cpu += entry.waited.total();
    }
}

impl Function {
    /// The source file, else the module.
    pub fn filename(&self) -> &str {
        self.frame.file.as_deref().unwrap_or(&self.frame.module)
    }
}

impl Profile {
    pub fn functions(&self, order: FunctionOrder) -> Vec<Function> {
        // Each with the entry that it was last counted for.
        let mut functions = FxHashMap::<_, (Function, Option<usize>)>::default();
        for (index, entry) in self.entries.iter().enumerate() {
            let frames = self.frames(entry);
            let top = frames.iter().position(|frame| owns_its_time(frame)).unwrap_or(0);
            for (depth, frame) in frames.iter().enumerate() {
                let (function, counted) = functions.entry(identity(frame)).or_insert_with(|| {
                    let (own, total) = Default::default();
                    (Function { frame: Arc::clone(frame), own, total }, None)
                });
                if depth == top {
                    function.own.add(self, entry);
                }
                if counted.replace(index) != Some(index) {
                    function.total.add(self, entry);
                }
            }
        }
        let mut functions: Vec<Function> = functions.into_values().map(|found| found.0).collect();
        let rank = |Function { own, total, .. }: &Function| match order {
            FunctionOrder::OwnSamples => Reverse([own.samples, total.samples, total.weight()]),
            FunctionOrder::TotalSamples => Reverse([total.samples, own.samples, total.weight()]),
            FunctionOrder::OwnTime => Reverse([own.weight(), total.weight(), 0]),
            FunctionOrder::TotalTime => Reverse([total.weight(), own.weight(), 0]),
        };
        functions.sort_by(|a, b| {
            (rank(a), &a.frame.name, a.filename()).cmp(&(rank(b), &b.frame.name, b.filename()))
        });
        functions
    }

    /// Who calls a function, heaviest first. A recursion counts for its outermost caller.
    pub fn callers(&self, function: &Function) -> Vec<(&str, Weight)> {
        let mut callers = FxHashMap::<&str, Weight>::default();
        for entry in &self.entries {
            let frames = self.frames(entry);
            let at = frames.iter().rposition(|frame| identity(frame) == identity(&function.frame));
            if let Some(caller) = at.and_then(|at| frames.get(at + 1)) {
                let sum = callers.entry(&caller.name).or_default();
                *sum = sum.saturating_add(self.weight(entry));
            }
        }
        let mut callers = Vec::from_iter(callers);
        callers.sort_by_key(|&(name, weight)| (Reverse(weight), name));
        callers
    }
}

pub(super) fn identity(frame: &Frame) -> (&str, &str, Option<&str>) {
    // In a managed language, names repeat from file to file.
    (&frame.name, &frame.module, frame.file.as_deref().filter(|_| frame.layer == Layer::Managed))
}

/// Inlined code is its host's own, as in perf, so that debug information changes no figure. Go's
/// profiler charges the inlined function, and its users compare with that.
fn owns_its_time(frame: &Frame) -> bool {
    !frame.inlined || frame.file.as_ref().is_some_and(|file| file.ends_with(".go"))
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{Script, bank};
    use super::*;

    #[test]
    fn recursion_counts_once() {
        let mut script = Script::default();
        script.thread(1, "walker");
        script.run(1, "walk < walk < walk < main", 3);
        script.run(1, "visit < walk < walk < main", 5);
        let functions = script.on_cpu().functions(FunctionOrder::TotalSamples);
        let rows = functions.iter().map(|f| (&*f.frame.name, f.own.samples, f.total.samples));
        assert_eq!(rows.collect::<Vec<_>>(), [("walk", 3, 8), ("main", 0, 8), ("visit", 5, 5)]);
    }

    #[test]
    fn inlined_code_is_its_hosts_own() {
        let mut script = Script::default();
        script.thread(1, "hasher");
        script.run(1, "i:rotate < hash < main", 4);
        let functions = script.on_cpu().functions(FunctionOrder::OwnSamples);
        let rows = functions.iter().map(|f| (&*f.frame.name, f.own.samples, f.total.samples));
        assert_eq!(rows.collect::<Vec<_>>(), [("hash", 4, 4), ("main", 0, 4), ("rotate", 0, 4)]);
    }

    #[test]
    fn only_the_orders_by_time_count_waits() {
        let first = |order| bank().wall().functions(order).remove(0);
        let longest = first(FunctionOrder::OwnTime);
        assert_eq!(longest.frame.name, "futex_wait");
        assert_eq!(longest.own.off_cpu, Nanos::millis(6500));
        assert_eq!(first(FunctionOrder::OwnSamples).frame.name, "format_reply");
    }
}
