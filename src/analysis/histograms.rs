//! How delay, wait or run time is distributed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::groups::{GroupBy, Groups, Members};
use crate::model::{Batch, Cpu, Distribution, Per};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Overall,
    Cpu,
    Threads(GroupBy),
}

impl Split {
    pub fn per(self) -> Per {
        if let Self::Threads(_) = self { Per::Thread } else { Per::Cpu }
    }
}

/// What a histogram is of.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Subject {
    Everything {},
    Cpu { cpu: Cpu },
    Threads(Members),
}

#[derive(Debug)]
pub struct Histograms {
    split: Split,
    groups: Groups,
    cpus: BTreeMap<Cpu, Distribution>,
}

impl Histograms {
    pub fn new(split: Split) -> Self {
        let by = if let Split::Threads(by) = split { by } else { GroupBy::Name };
        Self { split, groups: Groups::new(by), cpus: BTreeMap::new() }
    }

    pub fn add(&mut self, batch: &mut Batch) {
        if self.split.per() == Per::Thread {
            self.groups.add(batch.threads.drain(..));
        }
        for (cpu, distribution) in &batch.cpus {
            self.cpus.entry(*cpu).or_default().merge(distribution);
        }
    }

    /// CPUs in their order; groups by their total, the largest first.
    pub fn finish(self) -> Vec<(Subject, Distribution)> {
        match self.split {
            Split::Overall => {
                let mut all = Distribution::default();
                self.cpus.values().for_each(|distribution| all.merge(distribution));
                vec![(Subject::Everything {}, all)]
            }
            Split::Cpu => {
                self.cpus.into_iter().map(|(cpu, times)| (Subject::Cpu { cpu }, times)).collect()
            }
            Split::Threads(_) => {
                let mut groups = self.groups.finish();
                groups.retain(|group| group.totals.distribution.count > 0);
                groups.sort_by_key(|group| (Reverse(group.totals.distribution.total), group.worst));
                groups
                    .into_iter()
                    .map(|group| (Subject::Threads(group.members), group.totals.distribution))
                    .collect()
            }
        }
    }
}
