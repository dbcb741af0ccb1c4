//! The tasks of one process, by group, with each site judged.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::purpose::{Judge, Purpose, SiteUse, holding_sites};
use super::resource::TaskAt;
use super::site::Site;
use super::totals::{ProcessTotals, TaskTotals};
use crate::model::{Nanos, Stack, Task, TaskKey, TaskState};

/// A task's entry function is among this many of its outermost frames.
const ENTRY_FRAMES: usize = 3;

pub struct TaskAccount<'a> {
    pub process: &'a ProcessTotals,
    pub groups: Vec<TaskGroup<'a>>,
}

/// The tasks that were started with one function.
pub struct TaskGroup<'a> {
    /// It stands for all of them.
    pub crowd: TaskKey,
    /// The one with the most time comes first.
    pub sites: Vec<JudgedSite<'a>>,
    /// All of its working time by place. Running time has the stacks of on-CPU samples.
    pub work: Vec<(TaskAt, Nanos)>,
    /// The share of the time in which there were any, and none was idle.
    pub saturated: f64,
}

#[derive(Clone, Copy)]
pub struct JudgedSite<'a> {
    pub used: SiteUse<'a>,
    pub purpose: Purpose,
    /// Its tasks are answering a client.
    pub delays_clients: bool,
    /// Others wait for a lock or a queue of its tasks.
    pub is_holding: bool,
}

impl TaskTotals {
    pub fn accounts(&self) -> Vec<TaskAccount<'_>> {
        let mut accounts: Vec<_> = self.processes.values().map(TaskAccount::of).collect();
        accounts.sort_by_key(|account| account.process.pid);
        accounts
    }
}

impl<'a> TaskAccount<'a> {
    fn of(process: &'a ProcessTotals) -> Self {
        let mut by_entry = BTreeMap::<&Arc<str>, Vec<SiteUse>>::new();
        for ((site, awaits), totals) in &process.sites {
            let used = SiteUse { site, awaits: awaits.as_ref(), totals };
            by_entry.entry(&site.entry).or_default().push(used);
        }
        let holding = holding_sites(process);
        let mut groups = Vec::new();
        for (entry, mut uses) in by_entry {
            uses.sort_by_cached_key(|each| {
                (Reverse(each.totals.time), each.site.order(), each.awaits)
            });
            let totals = &process.groups[entry];
            let judge = Judge::new(process, &holding, totals, &uses);
            let judged = uses.iter().map(|used| JudgedSite {
                used: *used,
                purpose: judge.purpose_of(used),
                delays_clients: judge.serves_clients() || used.site.is_in_request(),
                is_holding: holding.contains(used.site),
            });
            let sites: Vec<JudgedSite> = judged.collect();
            let idle = sites.iter().filter(|site| site.purpose != Purpose::Working);
            let any_idle =
                idle.map(|site| site.used.totals.presence.time).max().unwrap_or_default();
            let task = Task { kind: process.kind, id: None };
            let crowd = TaskKey { pid: process.pid, entry: Arc::clone(entry), task };
            groups.push(TaskGroup {
                work: work_by_place(process, &crowd, &sites),
                crowd,
                saturated: (totals.presence.time - any_idle).share_of(process.observed),
                sites,
            });
        }
        Self { process, groups }
    }

    /// Whether any task is known to wait for this peer because it has asked something.
    pub fn await_answers_of(&self, peer: &str) -> bool {
        self.groups.iter().flat_map(|group| &group.sites).any(|site| {
            let has_asked = site.used.site.state == TaskState::Answer || site.delays_clients;
            has_asked && site.used.awaits.is_some_and(|key| key.name.as_deref() == Some(peer))
        })
    }
}

impl TaskGroup<'_> {
    pub fn time_for(&self, purpose: Purpose) -> Nanos {
        let sites = self.sites.iter().filter(|site| site.purpose == purpose);
        sites.map(|site| site.used.totals.time).sum()
    }
}

fn work_by_place(
    process: &ProcessTotals,
    crowd: &TaskKey,
    sites: &[JudgedSite],
) -> Vec<(TaskAt, Nanos)> {
    let mut work = Vec::new();
    for SiteUse { site, awaits, totals } in
        sites.iter().filter(|site| site.purpose == Purpose::Working).map(|site| site.used)
    {
        let places = match site.state {
            TaskState::Running => running_stacks(process, &site.entry, totals.time),
            _ => vec![(site.stack.clone(), totals.time)],
        };
        for (stack, time) in places {
            let site = Site { stack, ..site.clone() };
            work.push((TaskAt { task: crowd.clone(), site, awaits: awaits.cloned() }, time));
        }
    }
    work
}

/// Sweeps tell how long tasks ran, and the on-CPU samples of threads tell where. The times add up to
/// `running`.
fn running_stacks(
    process: &ProcessTotals,
    entry: &str,
    running: Nanos,
) -> Vec<(Option<Arc<Stack>>, Nanos)> {
    let has_entry = |stack: &Stack| {
        stack.frames.iter().rev().take(ENTRY_FRAMES).any(|frame| frame.name == entry)
    };
    let mut samples: Vec<_> =
        process.on_cpu.iter().filter(|sample| has_entry(sample.key)).collect();
    if samples.is_empty() {
        return vec![(None, running)];
    }
    samples.sort_by_key(|sample| sample.key.id);
    let mut sampled_left: Nanos = samples.iter().map(|sample| sample.time).sum();
    let mut running_left = running;
    let mut stacks = Vec::new();
    for sample in samples {
        let time = running_left.scaled(sample.time.share_of(sampled_left));
        running_left = running_left - time;
        sampled_left = sampled_left - sample.time;
        stacks.push((Some(Arc::clone(sample.key)), time));
    }
    stacks
}
