//! Adds up, block by block, what `why` tells only for a whole window.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use crate::model::{Activity, Distribution, Event, EventKind, Nanos, RuntimeFrameFilter, Stack};
use crate::model::{ThreadTotals, Threads, Tid, Timestamp, Window};

/// What is left of a thread's name without its numbers. It is the same in another run.
pub fn stem_of(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit() || c == '*', "")
}

/// The times of all threads with one stem.
#[derive(Debug, Default)]
pub struct StemTimes {
    pub running: Blocks,
    pub queued: Blocks,
    pub throttled: Blocks,
    pub delays: Distribution,
    pub cpu_samples: FxHashMap<Option<Arc<Stack>>, Blocks>,
    pub blocked: FxHashMap<Arc<Stack>, Blocks>,
}

pub struct Tally {
    start: Timestamp,
    sample_interval: Nanos,
    threads: Threads,
    frame_filter: RuntimeFrameFilter,
    pub by_stem: FxHashMap<String, StemTimes>,
}

impl Tally {
    pub fn new(start: Timestamp, sample_interval: Option<Nanos>) -> Self {
        Self {
            start,
            sample_interval: sample_interval.unwrap_or_default(),
            threads: Threads::default(),
            frame_filter: RuntimeFrameFilter::default(),
            by_stem: FxHashMap::default(),
        }
    }

    pub fn add_events(&mut self, events: &[Event]) {
        let (start, sample_interval) = (self.start, self.sample_interval);
        for event in events {
            match &event.kind {
                EventKind::Thread(thread) => self.threads.update(thread),
                EventKind::CpuSample(sample) => {
                    let stack = sample.stack.as_ref().map(|stack| self.frame_filter.apply(stack));
                    if let Some(times) = self.times_of(sample.tid) {
                        let blocks = times.cpu_samples.entry(stack).or_default();
                        blocks.add(start, Window::new(event.time, event.time), sample_interval);
                    }
                }
                EventKind::WaitSample(sample) => {
                    let Some(stack) = &sample.stack else { continue };
                    let stack = self.frame_filter.apply(stack);
                    if let Some(times) = self.times_of(sample.tid) {
                        let woken = event.time - sample.queued;
                        let span = Window::new(woken - sample.blocked, woken);
                        let time = sample.weight.scaled(sample.blocked.share_of(sample.length()));
                        times.blocked.entry(stack).or_default().add(start, span, time);
                    }
                }
                _ => {}
            }
        }
    }

    /// The totals are what threads have added in this span.
    pub fn add_totals(&mut self, span: Window, threads: &[ThreadTotals]) {
        for ThreadTotals { thread, totals, .. } in threads {
            let times = self.by_stem.entry(stem_of(&thread.comm)).or_default();
            times.running.add(self.start, span, totals.time[Activity::Running]);
            times.queued.add(self.start, span, totals.time[Activity::Runnable]);
            times.throttled.add(self.start, span, totals.time[Activity::Throttled]);
            times.delays.merge(&totals.distribution);
        }
    }

    fn times_of(&mut self, tid: Tid) -> Option<&mut StemTimes> {
        let thread = self.threads.get(tid);
        thread.is_target().then(|| self.by_stem.entry(stem_of(&thread.comm)).or_default())
    }
}
