//! Adds up the sweeps of each process.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::resource::{ResourceKey, ResourceTotals, TaskAt};
use super::site::Site;
use crate::model::{Contents, Distribution, Nanos, Pid, Stack, TaskId, TaskKeys, TaskKind};
use crate::model::{TaskSample, TaskSweep, Timestamp};
use crate::why::stats::TopK;

/// Past this many sites in a process, new ones are kept without their stacks.
const MAX_SITES: usize = 8192;
/// Past this many resources in a process, the half with the least waiting is forgotten.
const MAX_RESOURCES: usize = 2048;
/// Past this many processes, the half that was seen for the shortest time is forgotten.
const MAX_PROCESSES: usize = 256;
/// A wait is slow once it has been seen to last this long.
const SLOW_WAIT: Nanos = Nanos::millis(40);

#[derive(Clone, Debug, Default)]
pub struct TaskTotals {
    pub processes: FxHashMap<Pid, ProcessTotals>,
}

#[derive(Clone, Debug)]
pub struct ProcessTotals {
    pub pid: Pid,
    pub kind: TaskKind,
    /// The time that its sweeps stand for.
    pub observed: Nanos,
    pub groups: FxHashMap<Arc<str>, GroupTotals>,
    /// Waits at one site are kept apart by what they are for.
    pub sites: FxHashMap<(Site, Option<ResourceKey>), SiteTotals>,
    pub resources: FxHashMap<ResourceKey, ResourceTotals>,
    /// The on-CPU samples of its threads, which tell where running tasks are.
    pub on_cpu: TopK<Arc<Stack>, 2048>,
    pub pauses: Distribution,
    keys: TaskKeys,
    sweeps: u64,
}

/// The tasks that were started with one function.
#[derive(Clone, Debug, Default)]
pub struct GroupTotals {
    /// The time in which there was any.
    pub presence: Presence,
    /// The number that were seen to be new.
    pub births: u64,
    newest: Option<TaskId>,
}

#[derive(Clone, Debug, Default)]
pub struct SiteTotals {
    pub time: Nanos,
    /// The part of it in waits that had been seen to be slow.
    pub slow_time: Nanos,
    pub presence: Presence,
    /// The number of waits that were seen to begin.
    pub beginnings: u64,
    /// The longest that one wait was seen to last.
    pub longest: Nanos,
}

/// The sweeps that found any task somewhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct Presence {
    pub time: Nanos,
    pub sweeps: u64,
    last_sweep: u64,
}

impl Presence {
    fn add(&mut self, sweep: u64, interval: Nanos) {
        if self.last_sweep != sweep {
            self.last_sweep = sweep;
            self.sweeps += 1;
            self.time += interval;
        }
    }
}

impl TaskTotals {
    pub fn add_sweep(&mut self, now: Timestamp, sweep: &TaskSweep) {
        if self.processes.len() >= MAX_PROCESSES && !self.processes.contains_key(&sweep.pid) {
            let mut all: Vec<_> = self.processes.drain().collect();
            all.sort_by_key(|(pid, process)| (Reverse(process.observed), *pid));
            self.processes.extend(all.into_iter().take(MAX_PROCESSES / 2));
        }
        self.processes
            .entry(sweep.pid)
            .or_insert_with(|| ProcessTotals::new(sweep))
            .add(now, sweep);
    }

    pub fn add_cpu_sample(&mut self, pid: Pid, stack: &Arc<Stack>) {
        if let Some(process) = self.processes.get_mut(&pid) {
            // Only their proportions are used.
            process.on_cpu.add(Arc::clone(stack), Contents::USUAL_SAMPLE_INTERVAL);
        }
    }
}

impl ProcessTotals {
    fn new(sweep: &TaskSweep) -> Self {
        Self {
            pid: sweep.pid,
            kind: sweep.kind,
            observed: Nanos::ZERO,
            groups: FxHashMap::default(),
            sites: FxHashMap::default(),
            resources: FxHashMap::default(),
            on_cpu: TopK::default(),
            pauses: Distribution::default(),
            keys: TaskKeys::default(),
            sweeps: 0,
        }
    }

    fn add(&mut self, now: Timestamp, sweep: &TaskSweep) {
        self.sweeps += 1;
        self.observed += sweep.interval;
        for &pause in &sweep.pauses {
            self.pauses.record(pause, now);
        }
        // By the index of each resource, what it is and the time of its waiters.
        let mut waiting = FxHashMap::<usize, (ResourceKey, Nanos)>::default();
        for sample in &sweep.samples {
            self.add_to_group(sweep, sample);
            let stack = sweep.stack(sample.stack).cloned();
            let site = Site { entry: Arc::clone(&sample.entry), state: sample.state, stack };
            let resource = sample.resource.and_then(|index| sweep.resources.get(index));
            let awaits = resource.and_then(|resource| ResourceKey::of(resource, sample.state));
            if let Some((index, key)) = sample.resource.zip(awaits.clone()) {
                let time = sweep.time_of(sample);
                let task = self.keys.of(sweep, &sample.entry, sample.id);
                let totals = self.resources.entry(key.clone()).or_default();
                totals.capacity = sweep.resources[index].capacity;
                totals.waiters.add(TaskAt { task, site: site.clone(), awaits: None }, time);
                let (_, sum) = waiting.entry(index).or_insert((key, Nanos::ZERO));
                *sum += time;
            }
            self.add_to_site(now, sweep, sample, site, awaits);
        }
        for (index, (key, time)) in waiting {
            self.add_holders(sweep, index, &key, time);
        }
        if self.resources.len() > MAX_RESOURCES {
            self.forget_resources();
        }
    }

    fn add_to_group(&mut self, sweep: &TaskSweep, sample: &TaskSample) {
        let group = self.groups.entry(Arc::clone(&sample.entry)).or_default();
        group.presence.add(self.sweeps, sweep.interval);
        // Runtimes number their tasks in about the order in which they start.
        if sample.id > group.newest {
            group.newest = sample.id;
            group.births += u64::from(self.sweeps > 1);
        }
    }

    fn add_to_site(
        &mut self,
        now: Timestamp,
        sweep: &TaskSweep,
        sample: &TaskSample,
        site: Site,
        awaits: Option<ResourceKey>,
    ) {
        let mut key = (site, awaits);
        if self.sites.len() >= MAX_SITES && !self.sites.contains_key(&key) {
            let (site, _) = key;
            key = (Site { stack: None, ..site }, None);
        }
        let totals = self.sites.entry(key).or_default();
        let age = sample.since.map_or(Nanos::ZERO, |since| now - since);
        totals.time += sweep.time_of(sample);
        if age >= SLOW_WAIT {
            totals.slow_time += sweep.time_of(sample);
        }
        totals.presence.add(self.sweeps, sweep.interval);
        totals.beginnings += u64::from(self.sweeps > 1 && sample.since == Some(now));
        totals.longest = totals.longest.max(age);
    }

    /// The holders share the time that was waited for them.
    fn add_holders(&mut self, sweep: &TaskSweep, index: usize, key: &ResourceKey, time: Nanos) {
        let holders = &sweep.resources[index].holders;
        for holder in holders {
            let resource = holder.resource.and_then(|index| sweep.resources.get(index));
            let task = self.keys.of(sweep, &holder.entry, holder.id);
            let stack = sweep.stack(holder.stack).cloned();
            let held_by = TaskAt {
                task,
                site: Site { entry: Arc::clone(&holder.entry), state: holder.state, stack },
                awaits: resource.and_then(|resource| ResourceKey::of(resource, holder.state)),
            };
            let share = time.scaled(1.0 / holders.len() as f64);
            self.resources.entry(key.clone()).or_default().holders.add(held_by, share);
        }
    }

    /// Their time stays at its sites.
    fn forget_resources(&mut self) {
        let mut all: Vec<_> = self.resources.drain().collect();
        all.sort_by_key(|(key, totals)| (Reverse(totals.waiters.total()), key.address));
        let forgotten: FxHashSet<_> = all.drain(MAX_RESOURCES / 2..).map(|(key, _)| key).collect();
        self.resources.extend(all);
        let is_forgotten = |key: &ResourceKey| forgotten.contains(key);
        let orphans = self.sites.extract_if(|(_, key), _| key.as_ref().is_some_and(is_forgotten));
        for ((site, _), totals) in orphans.collect::<Vec<_>>() {
            let kept = self.sites.entry((site, None)).or_default();
            kept.time += totals.time;
            kept.slow_time += totals.slow_time;
            kept.beginnings += totals.beginnings;
            kept.longest = kept.longest.max(totals.longest);
            if totals.presence.time > kept.presence.time {
                kept.presence = totals.presence;
            }
        }
    }
}
