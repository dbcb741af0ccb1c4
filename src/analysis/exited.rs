//! Bounds what a report that runs for ever keeps of the threads that have exited.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::model::{Thread, Tid};

/// So many of the latest stay apart.
const KEPT_APART: usize = 4096;
/// Past so many names, the rest share one.
const NAMES: usize = 1024;

/// What a report has added up for a thread.
pub trait Sum {
    fn thread_mut(&mut self) -> &mut Arc<Thread>;
    fn merge(&mut self, other: Self);
}

#[derive(Clone, Debug)]
pub struct Exited<T> {
    latest: VecDeque<T>,
    /// By name, and whether they are the kernel's. They have no ids.
    merged: BTreeMap<(String, bool), T>,
    merged_threads: u64,
}

impl<T> Default for Exited<T> {
    fn default() -> Self {
        Self { latest: VecDeque::new(), merged: BTreeMap::new(), merged_threads: 0 }
    }
}

impl<T: Sum> Exited<T> {
    pub fn push(&mut self, sum: T) {
        self.latest.push_back(sum);
        if self.latest.len() > KEPT_APART
            && let Some(oldest) = self.latest.pop_front()
        {
            self.merge(oldest);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.latest.iter().chain(self.merged.values())
    }

    /// The number of threads that have no sum of their own.
    pub fn merged_threads(&self) -> u64 {
        self.merged_threads
    }

    fn merge(&mut self, mut sum: T) {
        self.merged_threads += 1;
        let thread = sum.thread_mut();
        let mut key = (format!("{} (exited)", thread.comm), thread.in_kernel);
        if self.merged.len() >= NAMES && !self.merged.contains_key(&key) {
            key.0 = "<other> (exited)".into();
        }
        match self.merged.entry(key) {
            Entry::Occupied(entry) => entry.into_mut().merge(sum),
            Entry::Vacant(entry) => {
                let (comm, in_kernel) = entry.key().clone();
                *thread =
                    Arc::new(Thread { comm, tid: Tid::UNKNOWN, in_kernel, ..Thread::default() });
                entry.insert(sum);
            }
        }
    }
}
