//! Where threads run and wait, by stack: what `offcpu`, `top` and `top --wall` share.

mod call_graph;
#[cfg(test)]
pub mod fixtures;
mod functions;
mod profiler;
mod ranking;
mod tasks;
mod working;

use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashSet;

pub use call_graph::CallEdge;
pub use functions::{Function, FunctionOrder};
pub use profiler::{Profiler, Scope, WaitFilter};
pub use ranking::Ranked;

use crate::known_frames::{from_application, split_layers};
use crate::model::{Activity, Frame, Layer, Nanos, Stack, TaskKind, Thread, TimeSpent};

/// The ways of being off the CPU, in the order of reports.
pub const WAITING: [Activity; 5] = [
    Activity::Sleep,
    Activity::Io,
    Activity::Uninterruptible,
    Activity::Runnable,
    Activity::Throttled,
];

/// Nanoseconds, or occurrences in a profile of [`Period::Events`].
pub type Weight = u64;

/// What one on-CPU sample stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Period {
    Time(Nanos),
    Events { name: &'static str, count: u64 },
}

impl Period {
    pub fn weight(&self) -> Weight {
        match *self {
            Self::Time(interval) => interval.0,
            Self::Events { count, .. } => count,
        }
    }
}

/// Which frames of a stack are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layers {
    #[default]
    Both,
    User,
    Kernel,
    /// From the application's innermost function, if the stack has one.
    Application,
}

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Set if it holds on-CPU samples.
    pub period: Option<Period>,
    /// Whether it holds off-CPU time.
    pub has_waits: bool,
    pub layers: Layers,
    /// Heaviest first.
    pub entries: Vec<Entry>,
    /// The number of exited threads that share entries by name, without ids.
    pub merged_threads: u64,
    /// What it leaves out that its reader would expect, one sentence each.
    pub notices: Vec<String>,
}

/// What one thread did under one stack.
#[derive(Clone, Debug)]
pub struct Entry {
    pub thread: Arc<Thread>,
    /// `None` for what no stack stands for.
    pub stack: Option<Arc<Stack>>,
    pub samples: u64,
    pub waited: TimeSpent,
    pub waits: Waits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Waits {
    pub count: u64,
    /// Some were too short to be sampled every time, so `count` is an estimate.
    pub estimated: bool,
    /// Of those that were sampled.
    pub longest: Nanos,
    /// The number of threads that were blocked here when the capture ended.
    pub still_blocked: u64,
}

impl Waits {
    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.estimated |= other.estimated;
        self.longest = self.longest.max(other.longest);
        self.still_blocked += other.still_blocked;
    }
}

impl Entry {
    /// Also tells apart threads that had the same ids in turn.
    pub fn thread_key(&self) -> impl Ord + Hash + use<> {
        (self.thread.tid, self.thread.pid, self.thread.task, Arc::as_ptr(&self.thread))
    }

    pub fn is_whole(&self) -> bool {
        self.stack.as_ref().is_some_and(|stack| stack.whole)
    }
}

impl Profile {
    /// Leaf first, and never empty: a placeholder stands in for frames that are missing.
    pub fn frames<'a>(&self, entry: &'a Entry) -> &'a [Arc<Frame>] {
        static NO_STACK: LazyLock<Arc<Frame>> = LazyLock::new(|| placeholder("[no stack]"));
        static NO_USER: LazyLock<Arc<Frame>> = LazyLock::new(|| placeholder("[no user frames]"));
        static NO_KERNEL: LazyLock<Arc<Frame>> =
            LazyLock::new(|| placeholder("[no kernel frames]"));

        let all = entry.stack.as_ref().map_or(&[][..], |stack| &stack.frames);
        let (kernel, user) = split_layers(all);
        let (shown, missing) = match self.layers {
            Layers::User if !all.is_empty() => (user, &NO_USER),
            Layers::Kernel if !all.is_empty() => (kernel, &NO_KERNEL),
            Layers::Application if !user.is_empty() => (from_application(user), &NO_USER),
            _ => (all, &NO_STACK),
        };
        if shown.is_empty() { std::slice::from_ref(missing) } else { shown }
    }

    pub fn on_cpu(&self, entry: &Entry) -> Weight {
        entry.samples.saturating_mul(self.period.as_ref().map_or(0, Period::weight))
    }

    pub fn weight(&self, entry: &Entry) -> Weight {
        self.on_cpu(entry).saturating_add(entry.waited.total().0)
    }

    /// An entry's weight by activity, without those that have none.
    pub fn parts(&self, entry: &Entry) -> impl Iterator<Item = (Activity, Weight)> + use<> {
        let waiting = WAITING.map(|activity| (activity, entry.waited[activity].0));
        let running = (Activity::Running, self.on_cpu(entry));
        std::iter::once(running).chain(waiting).filter(|part| part.1 > 0)
    }

    pub fn total(&self) -> Weight {
        self.weight_where(|_| true)
    }

    pub fn thread_count(&self) -> u64 {
        let with_ids = self.entries.iter().filter(|entry| entry.thread.tid.is_thread());
        let apart: FxHashSet<_> = with_ids.map(Entry::thread_key).collect();
        apart.len() as u64 + self.merged_threads
    }

    /// The kind of the runtimes' tasks that it has, with the time that they waited.
    pub fn tasks(&self) -> Option<(TaskKind, Nanos)> {
        let kind = self.entries.iter().find_map(|entry| entry.thread.task)?.kind;
        let of_tasks = self.entries.iter().filter(|entry| entry.thread.task.is_some());
        Some((kind, of_tasks.map(|entry| entry.waited.total()).sum()))
    }

    pub fn samples(&self) -> u64 {
        self.entries.iter().map(|entry| entry.samples).sum()
    }

    pub fn waited(&self) -> TimeSpent {
        TimeSpent::from_fn(|activity| self.entries.iter().map(|e| e.waited[activity]).sum())
    }

    /// The share of the weight whose stack was unwound to the thread's entry.
    pub fn whole_share(&self) -> Option<f64> {
        let total = self.total();
        (total > 0).then(|| self.weight_where(Entry::is_whole) as f64 / total as f64)
    }

    fn weight_where(&self, counts: impl Fn(&Entry) -> bool) -> Weight {
        let weights = self.entries.iter().filter(|e| counts(e)).map(|e| self.weight(e));
        weights.fold(0, Weight::saturating_add)
    }
}

/// The kernel's frames, and the rest.
fn placeholder(name: &str) -> Arc<Frame> {
    Arc::new(Frame {
        name: name.into(),
        named: false,
        layer: Layer::Native,
        module: String::new(),
        file: None,
        line: None,
        definition_line: None,
        inlined: false,
        build_id: None,
    })
}
