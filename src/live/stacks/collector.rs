//! Keeps up with the kernel: applies changes to processes and unwinds samples, in time order.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::changes::Change;
use super::cpus::CpuEvents;
use super::memory::{Remote, Remotes};
use super::ring::{Record, SampleRing};
use super::runtimes::RuntimePublisher;
use super::sample::Unwound;
use super::watchers::Watchers;
use crate::live::bpf::abi::types;
use crate::live::now;
use crate::live::pacing::courtesy::Courtesy;
use crate::model::{Nanos, Pid, Request, Tid, Timestamp};
use crate::runtimes::Processes;
use crate::symbols::Notices;

/// An exited process is known for at least this long.
const SWEEP_INTERVAL: Nanos = Nanos::millis(2000);
/// The pause between collections while samples come fast, or programs start whose files may soon
/// be gone.
const BUSY_PAUSE: Nanos = Nanos::millis(10);
/// Otherwise fewer wakeups, with more work for each, disturb the target less.
const CALM_PAUSE: Nanos = Nanos::millis(50);
/// How long the pauses stay short after the last reason for it.
const CALM_AFTER: Nanos = Nanos::millis(1000);
/// More records than this in one pause, whoever caused them, may soon overflow their rings.
const BUSY_ITEMS: usize = 100;
/// So many threads share the pages that are read for them. The pages of a stack are needed only once.
const THREADS_PER_CACHE: usize = 256;

pub type SharedProcesses = Arc<Mutex<Processes>>;

pub fn lock(processes: &SharedProcesses) -> MutexGuard<'_, Processes> {
    processes.lock().expect("no holder panics")
}

enum Item {
    Change(Change),
    Record(Record),
}

pub struct Collector {
    ring: SampleRing,
    cpus: CpuEvents,
    runtimes: RuntimePublisher,
    watchers: Watchers,
    processes: SharedProcesses,
    notices: Notices,
    /// These are so new that something earlier may yet follow.
    held: Vec<(Timestamp, Item)>,
    swept: Timestamp,
    busy_until: Timestamp,
    /// No process can become a target, except by descent from one that is followed.
    knows_targets: bool,
}

impl Collector {
    pub fn new(
        ring: SampleRing,
        cpus: CpuEvents,
        runtimes: RuntimePublisher,
        watchers: Watchers,
        processes: SharedProcesses,
        notices: Notices,
        request: &Request,
    ) -> Self {
        let target = &request.target;
        let knows_targets = target.lists_ids() && target.comm.is_none() && !target.names_cgroup();
        let started = now();
        let starts_calm = request.gives_way && !target.command;
        Self {
            ring,
            cpus,
            runtimes,
            watchers,
            processes,
            notices,
            held: Vec::new(),
            swept: started,
            busy_until: if starts_calm { started } else { started + CALM_AFTER },
            knows_targets,
        }
    }

    /// The time until the next collection.
    pub fn pause(&self) -> Nanos {
        let now = now();
        let usual = if now < self.busy_until { BUSY_PAUSE } else { CALM_PAUSE };
        self.watchers.time_until_next_look(now).map_or(usual, |next| next.min(usual))
    }

    /// Empties the kernel's rings, and unwinds the samples up to a time that has passed.
    pub fn collect(&mut self, until: Timestamp, courtesy: &mut Courtesy) -> Vec<Unwound> {
        if self.drain() {
            self.busy_until = until + CALM_AFTER;
            *courtesy = Courtesy::default();
        }
        let mut unwound = self.unwind(until, courtesy);
        unwound.extend(self.watchers.look(now()));
        unwound
    }

    fn collect_all(&mut self) -> Vec<Unwound> {
        let until = now();
        self.drain();
        self.unwind(until, &mut Courtesy::default())
    }

    /// Returns whether programs of the target may be starting, or records come fast.
    fn drain(&mut self) -> bool {
        let before = self.held.len();
        self.held.extend(self.ring.drain().map(|record| (record.time(), Item::Record(record))));
        self.cpus.drain(|time, change| self.held.push((time, Item::Change(change))));
        let new = &self.held[before..];
        let is_urgent = |item: &Item| matches!(item, Item::Change(change) if self.concerns(change));
        new.len() > BUSY_ITEMS || new.iter().any(|(_, item)| is_urgent(item))
    }

    fn concerns(&self, change: &Change) -> bool {
        match *change {
            Change::Forked { parent: pid, .. }
            | Change::Executed { pid, .. }
            | Change::Mapped(pid, ..) => {
                !self.knows_targets || lock(&self.processes).get(pid).is_some()
            }
            Change::Lost | Change::Unlogged => true,
        }
    }

    fn unwind(&mut self, until: Timestamp, courtesy: &mut Courtesy) -> Vec<Unwound> {
        let mut items = std::mem::take(&mut self.held);
        items.sort_by_key(|(time, _)| *time);
        self.held = items.split_off(items.partition_point(|(time, _)| *time <= until));

        let mut unwound = Vec::new();
        let mut remotes = Remotes::default();
        let mut sampled = FxHashSet::default();
        for (_, item) in items {
            courtesy.give_way();
            let mut processes = lock(&self.processes);
            match item {
                Item::Record(Record::Sample(raw)) => {
                    let pid = Pid(raw.fields.pid);
                    unwound.push(Unwound::from_ring(&raw, remotes.of(pid), &mut processes));
                    sampled.insert(pid);
                }
                Item::Record(Record::Collection(raw)) => {
                    let runtime = processes.runtime_of(Pid(raw.pid));
                    let is_apart = runtime.is_some_and(|runtime| runtime.has_heap_per_thread());
                    if raw.tid == raw.pid || !is_apart {
                        unwound.push(Unwound::from_collection(&raw));
                    }
                }
                Item::Change(Change::Forked { parent, child }) => processes.forked(parent, child),
                Item::Change(Change::Executed { pid, comm }) => processes.executed(pid, comm),
                Item::Change(Change::Mapped(pid, tid, new)) => processes.mapped(pid, tid, &new),
                Item::Change(Change::Unlogged) => processes.read_all_again(),
                Item::Change(Change::Lost) => {
                    processes.forget_all();
                    self.notices.add("Some mappings were lost: short processes may lack stacks.");
                }
            }
        }
        let mut processes = lock(&self.processes);
        self.runtimes.publish(&mut processes, &mut self.watchers);
        // The kernel samples only targets.
        for pid in sampled {
            self.watchers.add_target(pid, &processes);
        }
        unwound
    }

    /// Forgets exited processes once the feed is done with their events, whose locks it names.
    pub fn sweep(&mut self, done_until: Timestamp) {
        if done_until - self.swept >= SWEEP_INTERVAL {
            lock(&self.processes).sweep();
            self.swept = now();
        }
    }

    /// The last samples, with those of the threads that `list` finds still waiting.
    /// One that has run meanwhile was sampled as it resumed.
    pub fn finish(
        mut self,
        end: Timestamp,
        list: impl Fn() -> Result<Vec<types::sample>>,
    ) -> Result<Vec<Unwound>> {
        let mut unwound = self.watchers.last_look(end);
        unwound.extend(self.collect_all());
        let mut waiting = read_waiting(&self.processes, list()?, list)?;
        unwound.extend(self.collect_all());

        let resumed: FxHashSet<Tid> = unwound.iter().filter_map(Unwound::open_wait_of).collect();
        waiting.retain(|sample| sample.open_wait_of().is_none_or(|tid| !resumed.contains(&tid)));
        unwound.append(&mut waiting);
        Ok(unwound)
    }
}

/// Tells one wait of one thread from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WaitId {
    tid: Tid,
    switches: u64,
}

impl WaitId {
    pub fn of(listed: &types::sample) -> Self {
        Self { tid: Tid(listed.tid), switches: listed.switches }
    }
}

/// Unwinds threads that `list` has found waiting. A stack that is read from here is valid if a
/// second listing shows that its thread has not run.
pub fn read_waiting(
    processes: &SharedProcesses,
    waiting: Vec<types::sample>,
    list: impl Fn() -> Result<Vec<types::sample>>,
) -> Result<Vec<Unwound>> {
    let mut read = Vec::new();
    for threads in
        waiting.chunk_by(|a, b| a.pid == b.pid).flat_map(|all| all.chunks(THREADS_PER_CACHE))
    {
        let mut memory = Remote::new(Tid(threads[0].tid));
        for raw in threads {
            memory.tid = Tid(raw.tid);
            read.push(Unwound::new(raw, &memory, &memory, &mut lock(processes)).shrunk());
        }
    }
    let ids: Vec<WaitId> = waiting.iter().map(WaitId::of).collect();
    drop(waiting);
    let unmoved: FxHashSet<_> = list()?.iter().map(WaitId::of).collect();
    let checked = |(id, sample): (WaitId, Unwound)| {
        if unmoved.contains(&id) { sample } else { sample.without_stack() }
    };
    Ok(ids.into_iter().zip(read).map(checked).collect())
}
