//! Measures what no event of the scheduler tells of a lock, beside a live capture.
//!
//! [`held`] reads each known lock at random times. With `--acquisitions`, a [`counter`] for each
//! process puts [`probes`] on the [`sites`] that release locks, as far as its [`budget`] allows.

mod address_space;
mod budget;
mod bursts;
mod counter;
mod held;
mod probe_cost;
mod probes;
mod sites;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use self::counter::{Counter, Start};
use self::held::{MAX_WATCHED, Tallies, Watch};
use self::probes::ProbeCosts;
use crate::live::host::{self, privilege, targets};
use crate::model::{CountedLock, Event, EventKind, Futex, FutexOperation, HeldSign, Layout};
use crate::model::{LockPlace, LockReadings, Pid, SharedPlace, Target, Window};

const MAX_COUNTED_PROCESSES: usize = 64;
const NO_PROBES: &str = "--acquisitions needs root, and a kernel with CONFIG_UPROBE_EVENTS";

pub struct LockMeter {
    watches: Sender<Option<Watch>>,
    watched: FxHashSet<Watch>,
    sampler: JoinHandle<Tallies>,
    /// This is `None` unless acquisitions are counted.
    counters: Option<BTreeMap<Pid, Counter>>,
    probe_costs: ProbeCosts,
    has_skipped_processes: bool,
}

impl LockMeter {
    pub fn start() -> Self {
        let (watches, received) = mpsc::channel();
        Self {
            watches,
            watched: FxHashSet::default(),
            sampler: thread::spawn(move || held::sample(&received)),
            counters: None,
            probe_costs: ProbeCosts::default(),
            has_skipped_processes: false,
        }
    }

    /// Puts probes into the target's processes. Call it before the capture starts.
    pub fn count_acquisitions(&mut self, target: &Target) -> Result<()> {
        privilege::check()?;
        libbpf_rs::set_print(None);
        host::check_proc()?;
        target.pids.iter().copied().try_for_each(targets::check_process)?;
        self.probe_costs = probe_cost::measure().context(NO_PROBES)?;
        self.counters = Some(BTreeMap::new());
        for pid in targets::processes(target) {
            self.count_in(pid, Start::BeforeWindow);
        }
        Ok(())
    }

    pub fn counts_acquisitions(&self) -> bool {
        self.counters.is_some()
    }

    pub fn open_window(&self) {
        self.counters.iter().flat_map(BTreeMap::values).for_each(Counter::begin);
    }

    /// Call it while the process that will execute this program is held back.
    pub fn prepare_for_exec(&mut self, pid: Pid, program: &OsStr) {
        self.count_in(pid, Start::BeforeExec(sites::of_command(program)));
    }

    /// Learns of the locks that are waited for, and of new processes.
    pub fn follow(&mut self, events: &[Event]) {
        for event in events {
            match &event.kind {
                EventKind::Blocking(blocking) => {
                    if let Some(futex) = &blocking.futex {
                        self.watch(futex);
                    }
                }
                EventKind::Thread(thread) if thread.is_target() && !thread.in_kernel => {
                    if let Some(pid) = thread.pid.filter(|&pid| pid != Pid::own()) {
                        self.count_in(pid, Start::Late);
                    }
                }
                _ => {}
            }
        }
    }

    pub fn close_window(&self) {
        let now = host::now();
        self.counters.iter().flat_map(BTreeMap::values).for_each(|counter| counter.end(now));
        _ = self.watches.send(None);
    }

    /// Fails if acquisitions were asked for, and could be counted in no process.
    pub fn finish(self, window: Window) -> Result<LockReadings> {
        self.close_window();
        let tallies = self.sampler.join().expect("the sampler does not panic");
        let mut found =
            LockReadings { held_shares: tallies.shares(window), ..LockReadings::default() };
        let mut shared = BTreeMap::<SharedPlace, CountedLock>::new();
        let mut last_error = None;
        let mut has_counted = false;
        for (pid, counter) in self.counters.into_iter().flatten() {
            match counter.finish() {
                Ok(counts) => {
                    has_counted = true;
                    found.notices.extend(counts.notices);
                    for (lock, place) in counts.locks {
                        match place {
                            Some(place) => add_shared(&mut shared, place, lock),
                            None => found.counted.push(lock),
                        }
                    }
                }
                Err(error) => {
                    let notice = format!("No acquisitions are counted in process {pid}: {error}.");
                    found.notices.push(notice);
                    last_error = Some(error);
                }
            }
        }
        if let Some(error) = last_error.filter(|_| !has_counted) {
            return Err(error).context(NO_PROBES);
        }
        found.counted.extend(shared.into_values());
        if self.has_skipped_processes {
            found.notices.push(format!(
                "Acquisitions are counted in only {MAX_COUNTED_PROCESSES} processes; name fewer."
            ));
        }
        found.notices.sort();
        found.notices.dedup();
        Ok(found)
    }

    fn count_in(&mut self, pid: Pid, start: Start) {
        let Some(counters) = &mut self.counters else { return };
        if counters.contains_key(&pid) {
            return;
        }
        if counters.len() < MAX_COUNTED_PROCESSES {
            counters
                .insert(pid, Counter::spawn(pid, start, self.probe_costs, self.watches.clone()));
        } else {
            self.has_skipped_processes = true;
        }
    }

    fn watch(&mut self, futex: &Futex) {
        let place = LockPlace { pid: futex.pid, address: futex.address };
        for &sign in possible_signs(futex) {
            if self.watched.len() < MAX_WATCHED && self.watched.insert((place, sign)) {
                _ = self.watches.send(Some((place, sign)));
            }
        }
    }
}

/// Only a waiter's stack settles what a futex is, and that comes later. So each sign is read that
/// fits the call. The value that a waiter expects is that of a lock that is held.
fn possible_signs(futex: &Futex) -> &'static [HeldSign] {
    match (futex.layout, futex.operation, futex.value) {
        (Some(Layout::Gil), ..) => &[HeldSign::GlobalLockFlag],
        (Some(Layout::RuntimeLock), ..) => &[HeldSign::LockedBit],
        (Some(Layout::Semaphore), ..) => &[HeldSign::NoPermit],
        (Some(Layout::Mutex | Layout::MuslMutex), ..) => &[HeldSign::MutexWord],
        (Some(Layout::RwLock), ..) => &[HeldSign::GlibcRwLock],
        (None, FutexOperation::WaitBitset, 2 | 3) => &[HeldSign::MutexWord, HeldSign::GlibcRwLock],
        (None, FutexOperation::Wait, 2) => &[HeldSign::MutexWord],
        (None, FutexOperation::Wait, 0x8000_0000..) => &[HeldSign::NoPermit, HeldSign::MuslRwLock],
        _ => &[],
    }
}

fn add_shared(
    shared: &mut BTreeMap<SharedPlace, CountedLock>,
    place: SharedPlace,
    mut lock: CountedLock,
) {
    if let Some(known) = shared.remove(&place) {
        lock.places.extend(known.places);
        lock.acquisitions.count += known.acquisitions.count;
        lock.acquisitions.precision = lock.acquisitions.precision.max(known.acquisitions.precision);
    }
    shared.insert(place, lock);
}
