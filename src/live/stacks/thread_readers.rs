//! Has each target's runtime name its threads, and tell what they really wait for.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::collector::{SharedProcesses, lock};
use super::memory::Remote;
use crate::live::now;
use crate::model::{Address, Blocking, Call, Layout, Nanos, Pid, Tid, Timestamp};
use crate::runtimes::{RawNote, RuntimeProcess, RuntimeWait, ThreadReader, Waiter};
use crate::symbols::status_of;

/// For this long, what was read of a process serves all of its waits.
const FRESH_FOR: Nanos = Nanos::millis(10);
/// Past these numbers, all is forgotten.
const MAX_PROCESSES: usize = 1 << 12;
const MAX_NAMES: usize = 1 << 16;

struct Process {
    runtime: Arc<dyn RuntimeProcess>,
    reader: Box<dyn ThreadReader>,
    memory: Remote,
    refreshed: Timestamp,
}

/// What a thread was called while the kernel had this name for it.
struct Name {
    comm: String,
    whole: String,
}

pub struct ThreadReaders {
    processes: SharedProcesses,
    known: FxHashMap<Pid, Process>,
    /// A thread is described once more after it has ended.
    names: FxHashMap<Tid, Name>,
}

impl ThreadReaders {
    pub(super) fn new(processes: SharedProcesses) -> Self {
        Self { processes, known: FxHashMap::default(), names: FxHashMap::default() }
    }

    /// The whole name of a target's thread, if its runtime has one.
    pub fn name(&mut self, pid: Pid, tid: Tid, comm: &str) -> Option<String> {
        let process = self.process(pid);
        let read =
            |process: &mut Process| process.reader.name(own_tid(tid)?, comm, &Remote::new(tid));
        let Some(whole) = process.and_then(read) else {
            let known = self.names.get(&tid).filter(|name| name.comm == comm);
            return known.map(|name| name.whole.clone());
        };
        if self.names.len() >= MAX_NAMES {
            self.names.clear();
        }
        self.names.insert(tid, Name { comm: comm.into(), whole: whole.clone() });
        Some(whole)
    }

    /// Corrects a wait on a futex by what the kernel has noted of it.
    pub fn explain_note(&mut self, blocking: &mut Blocking, note: &RawNote) {
        let Some(futex) = blocking.futex else { return };
        let Some(Process { reader, memory, .. }) = self.process(futex.pid) else { return };
        let waiter = Waiter { tid: blocking.tid, site: blocking.site, futex: futex.address };
        if let Some(wait) = reader.noted_wait(waiter, note, memory) {
            correct(blocking, wait);
        }
    }

    /// Corrects a target's wait on a futex that is under way.
    pub fn explain_present(&mut self, blocking: &mut Blocking) -> Option<()> {
        let futex = blocking.futex?;
        let Process { reader, memory, .. } = self.process(futex.pid)?;
        let waiter = Waiter { tid: blocking.tid, site: blocking.site, futex: futex.address };
        let wait = reader.present_wait(waiter, own_tid(blocking.tid)?, memory)?;
        correct(blocking, wait);
        Some(())
    }

    pub fn lock_name(&self, pid: Pid, address: Address) -> Option<String> {
        self.known.get(&pid)?.reader.lock_name(address)
    }

    /// A process that has ended keeps its reader, as its last events are still to come.
    fn process(&mut self, pid: Pid) -> Option<&mut Process> {
        let now = now();
        if self.known.get(&pid).is_none_or(|known| now - known.refreshed >= FRESH_FOR) {
            self.refresh(pid, now);
        }
        self.known.get_mut(&pid)
    }

    fn refresh(&mut self, pid: Pid, now: Timestamp) -> Option<()> {
        let earlier = self.known.remove(&pid);
        let runtime = lock(&self.processes).runtime_of(pid).cloned()?;
        let reader = match earlier.filter(|earlier| Arc::ptr_eq(&earlier.runtime, &runtime)) {
            Some(earlier) => earlier.reader,
            None => runtime.thread_reader()?,
        };
        if self.known.len() >= MAX_PROCESSES {
            self.known.clear();
        }
        let memory = Remote::new(Tid(pid.0));
        self.known.insert(pid, Process { runtime, reader, memory, refreshed: now });
        Some(())
    }
}

/// A live thread's id in its own PID namespace.
fn own_tid(tid: Tid) -> Option<Tid> {
    let ids = status_of(tid.0)?.nspid;
    Some(ids.and_then(|ids| ids.last().copied()).map_or(tid, Tid))
}

fn correct(blocking: &mut Blocking, wait: RuntimeWait) {
    let Some(futex) = &mut blocking.futex else { return };
    match wait {
        RuntimeWait::Sleep => {
            blocking.call = Call::Sleep;
            blocking.futex = None;
        }
        RuntimeWait::Pause => futex.layout = Some(Layout::Pause),
        RuntimeWait::Object { address, layout, owner } => {
            futex.address = address;
            futex.layout = Some(layout);
            futex.owner = owner;
            futex.value = 0;
            // Nobody can give up waiting for a monitor. A waiter only wakes now and then to look.
            futex.timed &= layout != Layout::Monitor;
        }
    }
}
