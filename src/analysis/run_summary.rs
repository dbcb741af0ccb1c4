//! Run times by thread: the summary of `perf sched timehist`.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::model::{Cpu, Nanos, Slice, Thread, Tid};

#[derive(Debug, Default, Serialize)]
pub struct Runs {
    #[serde(flatten)]
    pub thread: Arc<Thread>,
    pub slices: u64,
    pub run_ns: Nanos,
    pub min_run_ns: Option<Nanos>,
    pub avg_run_ns: Option<Nanos>,
    pub max_run_ns: Option<Nanos>,
    /// The standard error of the mean, in percent of the mean, as in perf.
    pub stddev_pct: Option<f64>,
    /// Slices on another CPU than the one before.
    pub migrations: u64,
    #[serde(skip)]
    last_cpu: Option<Cpu>,
    #[serde(skip)]
    known: u64,
    #[serde(skip)]
    sum_of_squares: f64,
}

#[derive(Debug, Default)]
pub struct RunSummary {
    live: FxHashMap<Tid, Runs>,
    exited: Vec<Runs>,
}

impl RunSummary {
    pub fn add(&mut self, thread: &Arc<Thread>, cpu: Cpu, slice: &Slice) {
        let runs = self.live.entry(slice.tid).or_default();
        runs.thread.clone_from(thread);
        runs.slices += 1;
        runs.migrations += u64::from(runs.last_cpu.replace(cpu).is_some_and(|last| last != cpu));
        if let Some(run) = slice.run {
            runs.known += 1;
            runs.run_ns += run;
            runs.sum_of_squares += (run.0 as f64).powi(2);
            runs.min_run_ns = Some(runs.min_run_ns.map_or(run, |min| min.min(run)));
            runs.max_run_ns = runs.max_run_ns.max(Some(run));
        }
        if slice.state.is_final() {
            self.exited.extend(self.live.remove(&slice.tid));
        }
    }

    /// In the order of their tids.
    pub fn finish(self) -> Vec<Runs> {
        let mut all: Vec<Runs> = self.exited.into_iter().chain(self.live.into_values()).collect();
        all.sort_by_key(|runs| runs.thread.tid);
        for runs in &mut all {
            let (count, sum) = (runs.known as f64, runs.run_ns.0 as f64);
            let variance = (runs.sum_of_squares - sum * sum / count).max(0.0) / (count - 1.0);
            runs.avg_run_ns = runs.run_ns.0.checked_div(runs.known).map(Nanos);
            runs.stddev_pct =
                Some(100.0 * (variance * count).sqrt() / sum).filter(|pct| pct.is_finite());
        }
        all
    }
}
