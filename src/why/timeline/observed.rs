//! What the feed has looked up about the target's processes in this window.

use rustc_hash::FxHashMap;

use crate::model::{AcceptQueue, Inode, MemoryLimit, Nanos, Observation, Pid};

/// Of each kind of observation, those about further processes or files are dropped.
const MAX_ENTRIES: usize = 4096;

/// The connections that have waited at one listening socket.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    /// The time for which some were waiting, as far as the sightings tell.
    pub time: Nanos,
    pub sightings: u32,
    pub longest: u32,
}

#[derive(Debug, Default)]
pub struct Observed {
    pub holders: FxHashMap<Inode, Vec<Pid>>,
    /// By the process that has the socket, and its address.
    pub backlogs: FxHashMap<(Pid, String), Backlog>,
    /// Their counts are added up.
    pub memory_limits: FxHashMap<Pid, MemoryLimit>,
    pub titles: FxHashMap<Pid, String>,
    pub tracers: FxHashMap<Pid, Pid>,
}

impl Observed {
    pub(super) fn add(&mut self, observation: &Observation) {
        match observation {
            Observation::FileHolder(holder) if self.holders.len() < MAX_ENTRIES => {
                let holders = self.holders.entry(holder.inode).or_default();
                if !holders.contains(&holder.pid) && holders.len() < MAX_ENTRIES {
                    holders.push(holder.pid);
                }
            }
            Observation::AcceptQueue(queue) if self.backlogs.len() < MAX_ENTRIES => {
                self.add_queue(queue)
            }
            Observation::MemoryLimit(limit) if self.memory_limits.len() < MAX_ENTRIES => {
                self.add_limit(limit)
            }
            Observation::Title(title) if self.titles.len() < MAX_ENTRIES => {
                self.titles.insert(title.pid, title.text.clone());
            }
            Observation::Tracer(traced) if self.tracers.len() < MAX_ENTRIES => {
                self.tracers.insert(traced.pid, traced.tracer);
            }
            _ => {}
        }
    }

    fn add_queue(&mut self, queue: &AcceptQueue) {
        let backlog = self.backlogs.entry((queue.pid, queue.address.clone())).or_default();
        backlog.time += queue.interval;
        backlog.sightings = backlog.sightings.saturating_add(1);
        backlog.longest = backlog.longest.max(queue.length);
    }

    fn add_limit(&mut self, limit: &MemoryLimit) {
        let mut sum = limit.clone();
        if let Some(earlier) = self.memory_limits.get(&limit.pid) {
            sum.hits = sum.hits.saturating_add(earlier.hits);
            sum.refaults =
                sum.refaults.zip(earlier.refaults).map(|(new, old)| new.saturating_add(old));
        }
        self.memory_limits.insert(limit.pid, sum);
    }

    /// The sockets at which connections waited for most of a window of this length.
    pub fn lasting_backlogs(&self, window: Nanos) -> impl Iterator<Item = (Pid, &str, &Backlog)> {
        let all = self.backlogs.iter().map(|((pid, address), backlog)| (*pid, &**address, backlog));
        all.filter(move |(.., backlog)| {
            backlog.sightings >= 2 && backlog.time.share_of(window) >= 0.5
        })
    }
}
