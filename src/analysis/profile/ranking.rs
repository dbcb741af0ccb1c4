//! Off-CPU time by place, across threads.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Entry, Profile, Waits};
use crate::known_frames::Brief;
use crate::model::{Activity, Frame, Nanos, Thread, TimeSpent};

/// The waits of all threads in one place.
#[derive(Debug)]
pub struct Ranked<'a> {
    pub brief: Brief<'a>,
    /// The heaviest of the stacks that it joins.
    pub frames: &'a [Arc<Frame>],
    /// The stack ends before the thread's entry.
    pub cut: bool,
    /// By tid.
    pub threads: Vec<&'a Thread>,
    pub waited: TimeSpent,
    pub waits: Waits,
}

impl Ranked<'_> {
    /// Waits that left no stack are not counted.
    pub fn has_stack(&self) -> bool {
        self.waits.count > 0 && !self.frames[0].module.is_empty()
    }

    /// Whether its time is that of a runtime's tasks, and so comes from samples alone.
    pub fn is_of_tasks(&self) -> bool {
        self.threads.iter().any(|thread| thread.task.is_some())
    }

    /// Kernel threads with nothing to do have the longest waits on any machine, and are no fault.
    pub fn is_idle_kernel_thread(&self) -> bool {
        self.threads.iter().all(|thread| thread.in_kernel)
            && self.waited[Activity::Sleep].share_of(self.waited.total()) > 0.99
    }
}

impl Profile {
    /// Longest first. Stacks are joined if their briefs are equal; with `full`, if all frames are.
    pub fn ranked(&self, full: bool) -> Vec<Ranked<'_>> {
        let mut places = FxHashMap::default();
        for entry in self.entries.iter().filter(|entry| entry.waited.total() > Nanos::ZERO) {
            let Entry { thread, stack, waited, waits, .. } = entry;
            let frames = self.frames(entry);
            let (brief, cut) = (Brief::of(frames), stack.is_some() && !entry.is_whole());
            let key = (brief.clone(), cut, thread.task.is_some(), full.then_some(frames));
            let place = places.entry(key).or_insert_with(|| {
                let (threads, waited, waits) = Default::default();
                Ranked { brief, frames, cut, threads, waited, waits }
            });
            place.threads.push(thread);
            place.waited.merge(waited);
            place.waits.merge(waits);
        }
        let mut ranked: Vec<Ranked> = places.into_values().collect();
        for place in &mut ranked {
            place.threads.sort_by_key(|thread| (thread.tid, thread.pid, thread.task, &thread.comm));
            place
                .threads
                .dedup_by_key(|thread| (thread.tid, thread.pid, thread.task, &thread.comm));
        }
        ranked.sort_by_cached_key(|place| (Reverse(place.waited.total()), place.brief.clone()));
        ranked
    }
}
