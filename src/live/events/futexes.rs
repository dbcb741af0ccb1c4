//! Completes the futex waits of targets: names their addresses, and renumbers their owners.

use std::sync::Arc;

use procfs::process::Process;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Address, Blocking, Event, EventKind, Futex, FutexName, Layout, Nanos, Pid};
use crate::model::{SharedPlace, Thread, Tid, Timestamp, WakeStage};
use crate::symbols::{FileId, Mapping, status_of};

/// Past this many, what is known is forgotten and looked up again.
const REMEMBERED: usize = 1 << 16;
/// A process's files in /proc are read again at most this often.
const REREAD_AFTER: Nanos = Nanos::millis(200);

/// What was last read of a process.
#[derive(Default)]
struct Known {
    named: FxHashSet<Address>,
    shared_mappings: Reread<Vec<Mapping>>,
    numbering: Reread<Numbering>,
}

#[derive(Default)]
struct Numbering {
    /// Its PID namespace is ours.
    is_ours: bool,
    /// Otherwise, from its ids to ours.
    tids: FxHashMap<Tid, Tid>,
}

#[derive(Default)]
struct Reread<T> {
    value: T,
    read_at: Option<Timestamp>,
}

impl<T> Reread<T> {
    /// Looks something up, reading again if it is not found.
    fn find<R>(
        &mut self,
        now: Timestamp,
        read: impl FnOnce(&mut T) -> Option<()>,
        find: impl Fn(&T) -> Option<R>,
    ) -> Option<R> {
        let found = self.read_at.and_then(|_| find(&self.value));
        if found.is_some() || self.read_at.is_some_and(|then| now - then < REREAD_AFTER) {
            return found;
        }
        self.read_at = Some(now);
        read(&mut self.value);
        find(&self.value)
    }
}

#[derive(Default)]
pub struct Futexes {
    targets: FxHashMap<Tid, Arc<Thread>>,
    /// The addresses that have been named since everything was last forgotten.
    named_count: usize,
    processes: FxHashMap<Pid, Known>,
}

impl Futexes {
    /// The processes of the live targets that the events have introduced, in order.
    pub fn target_processes(&self) -> Vec<Pid> {
        let of_programs = self.targets.values().filter(|thread| !thread.in_kernel);
        let mut pids: Vec<Pid> = of_programs.filter_map(|thread| thread.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        pids
    }

    /// Forgets what it has read of the processes and threads that have exited.
    pub fn trim(&mut self) {
        let (alive, targets) = (self.target_processes(), &self.targets);
        self.processes.retain(|pid, known| {
            known.numbering.value.tids.retain(|_, ours| targets.contains_key(ours));
            alive.binary_search(pid).is_ok()
        });
    }

    /// Goes through `events[from..]`, and puts a name before the first wait on each address.
    pub fn complete(
        &mut self,
        events: &mut Vec<Event>,
        from: usize,
        variable: impl Fn(Pid, Address) -> Option<String>,
    ) {
        // A listing may tell of a waiter before it introduces the lock's owner.
        for event in &events[from..] {
            if let EventKind::Thread(thread) = &event.kind
                && thread.is_target()
            {
                self.targets.entry(thread.tid).or_insert_with(|| Arc::clone(thread));
            }
        }
        let mut names = Vec::new();
        for (index, event) in events.iter_mut().enumerate().skip(from) {
            match &mut event.kind {
                EventKind::Thread(thread) if thread.is_target() => {
                    self.targets.insert(thread.tid, Arc::clone(thread));
                    if let Some(known) = thread.pid.and_then(|pid| self.processes.get_mut(&pid)) {
                        known.numbering.value.add(thread.tid);
                    }
                }
                EventKind::Thread(thread) => _ = self.targets.remove(&thread.tid),
                EventKind::Switch(switch) if switch.state.is_final() => {
                    _ = self.targets.remove(&switch.prev)
                }
                // A new process may have the pid of an earlier one.
                EventKind::Wake(wake) if wake.stage == WakeStage::New => {
                    _ = self.processes.remove(&Pid(wake.tid.0))
                }
                EventKind::Blocking(Blocking { tid, futex: Some(futex), .. })
                    if self.targets.contains_key(tid) =>
                {
                    if let Some(name) = self.complete_wait(futex, event.time, &variable) {
                        let kind = EventKind::FutexName(Arc::new(name));
                        names.push((index, Event { time: event.time, cpu: event.cpu, kind }));
                    }
                }
                _ => {}
            }
        }
        let Some(&(first, _)) = names.first() else { return };
        let mut names = names.into_iter().peekable();
        for (index, event) in (first..).zip(events.split_off(first)) {
            events.extend(names.next_if(|name| name.0 == index).map(|name| name.1));
            events.push(event);
        }
    }

    fn complete_wait(
        &mut self,
        futex: &mut Futex,
        now: Timestamp,
        variable: impl Fn(Pid, Address) -> Option<String>,
    ) -> Option<FutexName> {
        let Futex { pid, address, .. } = *futex;
        if self.named_count > REMEMBERED {
            self.named_count = 0;
            self.processes.clear();
        }
        let is_gil = futex.layout == Some(Layout::Gil);
        if let Some(owner) = futex.owner.filter(|_| !is_gil) {
            // After a fork, a lock may still name a thread of the parent.
            let parent = self.targets.get(&Tid(pid.0)).and_then(|leader| leader.parent);
            futex.owner =
                self.renumber(owner, pid, now).or_else(|| self.renumber(owner, parent?, now));
        }
        // An rwlock's memory is mostly zeros, so only a real writer sets it apart from other data.
        let has_real_owner = futex.owner.is_some_and(|owner| self.targets.contains_key(&owner));
        if futex.layout == Some(Layout::RwLock) && !has_real_owner {
            futex.layout = None;
            futex.owner = None;
        }
        let known = self.processes.entry(pid).or_default();
        if !known.named.insert(address) {
            return None;
        }
        self.named_count += 1;
        let mappings = &mut known.shared_mappings;
        let shared = (futex.shared)
            .then(|| {
                mappings.find(
                    now,
                    |all| shared_mappings(pid).map(|read| *all = read),
                    |all| place_in(all, address),
                )
            })
            .flatten();
        let variable = if is_gil { Some("GIL".into()) } else { variable(pid, address) };
        (variable.is_some() || shared.is_some()).then_some(FutexName {
            pid,
            address,
            variable,
            shared,
        })
    }

    /// Our id for a thread that a process knows by this one.
    fn renumber(&mut self, tid: Tid, pid: Pid, now: Timestamp) -> Option<Tid> {
        let look_up =
            |known: &Numbering| known.is_ours.then_some(tid).or(known.tids.get(&tid).copied());
        let numbering = &mut self.processes.entry(pid).or_default().numbering;
        numbering.find(now, |known| known.update(pid), look_up).or_else(|| {
            // The process has gone from /proc, but its events show a thread with that id.
            let is_its_own = self.targets.get(&tid).is_some_and(|thread| thread.pid == Some(pid));
            (is_its_own && numbering.value.tids.is_empty()).then_some(tid)
        })
    }
}

impl Numbering {
    /// A new thread may own a lock before its process may be read again.
    fn add(&mut self, ours: Tid) -> Option<()> {
        if !self.is_ours && !self.tids.is_empty() {
            self.tids.insert(Tid(*status_of(ours.0)?.nspid?.last()?), ours);
        }
        Some(())
    }

    /// Reads only the threads that are new, as there may be thousands.
    fn update(&mut self, pid: Pid) -> Option<()> {
        let process = Process::new(pid.0).ok()?;
        self.is_ours = status_of(pid.0)?.nspid.is_none_or(|ids| ids.len() == 1);
        let mut known: FxHashMap<Tid, Tid> =
            self.tids.drain().map(|(inner, ours)| (ours, inner)).collect();
        for task in process.tasks().ok()?.take_while(|_| !self.is_ours).flatten() {
            let read = || Some(Tid(*status_of(task.tid)?.nspid?.last()?));
            self.tids.extend(
                known.remove(&Tid(task.tid)).or_else(read).map(|inner| (inner, Tid(task.tid))),
            );
        }
        Some(())
    }
}

fn shared_mappings(pid: Pid) -> Option<Vec<Mapping>> {
    let mappings = Mapping::list(pid).ok()?.into_iter();
    Some(mappings.filter_map(|(mapping, access)| access.shared.then_some(mapping)).collect())
}

pub fn place_in(mappings: &[Mapping], Address(address): Address) -> Option<SharedPlace> {
    let mapping = mappings.iter().find(|mapping| mapping.range.contains(&address))?;
    let FileId { device: (major, minor), inode } = mapping.file;
    let offset = mapping.offset + (address - mapping.range.start);
    Some(SharedPlace { device: major << 20 | minor, inode, offset })
}

#[cfg(test)]
mod tests {
    use nix::sys::memfd::{MFdFlags, memfd_create};

    use super::*;
    use crate::model::FutexOperation;

    #[test]
    fn an_owner_outlasts_its_process_if_it_was_one_of_its_threads() {
        let gone = Pid(i32::MAX);
        let mut futexes = Futexes::default();
        let thread_of = |pid| Arc::new(Thread { pid: Some(pid), ..Thread::default() });
        futexes.targets.extend([(Tid(7), thread_of(gone)), (Tid(8), thread_of(Pid(8)))]);
        let owners = [7, 8, 9].map(|owner| {
            let mut futex = Futex {
                pid: gone,
                address: Address(0x1000),
                operation: FutexOperation::Wait,
                value: 2,
                shared: false,
                timed: false,
                layout: Some(Layout::Mutex),
                owner: Some(Tid(owner)),
            };
            futexes.complete_wait(&mut futex, Timestamp::default(), |_, _| None);
            futex.owner
        });
        assert_eq!(owners, [Some(Tid(7)), None, None]);
    }

    #[test]
    fn a_lock_is_placed_in_a_file_of_any_name() {
        let file = std::fs::File::from(memfd_create(c"\xff", MFdFlags::MFD_CLOEXEC).unwrap());
        file.set_len(64).unwrap();
        let memory = memmap2::MmapRaw::map_raw(&file).unwrap();
        let mappings = shared_mappings(Pid(std::process::id() as i32)).unwrap();
        let place = place_in(&mappings, Address(memory.as_ptr() as u64 + 40));
        assert_eq!(place.unwrap().offset, 40);
    }
}
