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
            for (depth, frame) in self.charged_frames(entry).iter().enumerate() {
                // Python names repeat from file to file.
                let file = frame.file.as_ref().filter(|_| frame.layer == Layer::Python);
                let (function, counted) =
                    functions.entry((&frame.name, &frame.module, file)).or_insert_with(|| {
                        let (own, total) = Default::default();
                        (Function { frame: Arc::clone(frame), own, total }, None)
                    });
                if depth == 0 {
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

    /// Every wait ends in the scheduler, so its caller is the one to charge.
    fn charged_frames<'a>(&self, entry: &'a Entry) -> &'a [Arc<Frame>] {
        let frames = self.frames(entry);
        let is_scheduler = |frame: &Arc<Frame>| {
            frame.layer == Layer::Kernel && matches!(&*frame.name, "__schedule" | "schedule")
        };
        match frames.iter().position(|frame| !is_scheduler(frame)) {
            Some(caller) if entry.samples == 0 => &frames[caller..],
            _ => frames,
        }
    }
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
    fn a_wait_is_charged_to_the_caller_of_the_scheduler() {
        let first = |order| bank().wall().functions(order).remove(0);
        let longest = first(FunctionOrder::OwnTime);
        assert_eq!(longest.frame.name, "futex_wait");
        assert_eq!(longest.own.off_cpu, Nanos::millis(6500));
        assert_eq!(first(FunctionOrder::OwnSamples).frame.name, "format_reply");
    }
}
