//! Finds the lock that a wait is for.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lock::{Lock, LockId};
use super::site::WaitSite;
use super::wait::{ThreadState, Wait};
use crate::known_frames::{FutexCaller, LockKind, StackReading, file_lock_name, own_function};
use crate::model::{
    Address, Blocking, Call, Futex, FutexName, Inode, KernelLock, Pid, SharedPlace,
};
use crate::model::{Nanos, Stack, Tid, Timestamp, WaitSample};

/// After this many names have come, those of locks that were forgotten go too.
const NAMES_BETWEEN_SWEEPS: usize = 1 << 18;
/// The two futexes of an rwlock or a condvar lie this many bytes apart.
const WORD_BYTES: u64 = 4;

/// Identifies a lock that is not in the private memory of one process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Place {
    Shared(SharedPlace),
    Kernel(Address),
    /// All locks on one file count as one.
    File(Inode),
    /// All locks that only stacks show, and that are taken at one place in the code, count as one.
    Code(Arc<str>),
}

/// What the addresses of one process mean.
#[derive(Debug, Default)]
struct ProcessLocks {
    ids: FxHashMap<Address, LockId>,
    names: FxHashMap<Address, Arc<FutexName>>,
}

#[derive(Debug, Default)]
pub struct LockTable {
    locks: FxHashMap<LockId, Lock>,
    last_id: Option<LockId>,
    by_place: FxHashMap<Place, LockId>,
    by_process: FxHashMap<Pid, ProcessLocks>,
    names_learnt: usize,
    readings: FxHashMap<Arc<Stack>, StackReading>,
}

impl LockTable {
    /// Returns `None` for no id, and for a lock that has been forgotten.
    pub fn get(&self, id: impl Into<Option<LockId>>) -> Option<&Lock> {
        self.locks.get(&id.into()?)
    }

    pub(super) fn get_mut(&mut self, id: Option<LockId>) -> Option<&mut Lock> {
        self.locks.get_mut(&id?)
    }

    pub fn count(&self) -> usize {
        self.locks.len()
    }

    pub(super) fn learn_name(&mut self, name: &Arc<FutexName>) {
        self.names_learnt += 1;
        if self.names_learnt.is_multiple_of(NAMES_BETWEEN_SWEEPS) {
            for ProcessLocks { ids, names } in self.by_process.values_mut() {
                names.retain(|address, _| ids.contains_key(address));
            }
        }
        self.by_process.entry(name.pid).or_default().names.insert(name.address, Arc::clone(name));
    }

    /// Notes that a target blocks, and returns on what. `is_new` is false when a listing repeats a
    /// wait that is known.
    pub(super) fn add_wait(
        &mut self,
        blocking: &Blocking,
        file_name: Option<&str>,
        now: Timestamp,
        is_new: bool,
    ) -> Option<LockId> {
        if let Some(kernel_lock) = blocking.kernel_lock {
            let lock = self.in_kernel(kernel_lock);
            if blocking.is_mmap_lock {
                lock.name.get_or_insert_with(|| "mmap_lock".into());
            } else if let Some(path) = file_name {
                lock.name.get_or_insert_with(|| format!("inode lock of {path}").into());
            }
            return Some(lock.id);
        }
        if let (Call::FileLock, Some(file), Some(path)) = (blocking.call, blocking.file, file_name)
        {
            let lock = self.at(Place::File(file.inode));
            lock.name.get_or_insert_with(|| path.into());
            lock.certain_kind = Some(LockKind::File);
            lock.file = Some(file.inode);
            return Some(lock.id);
        }
        let futex = blocking.futex.as_ref()?;
        let lock = self.of_futex(futex);
        lock.add_wait(blocking.tid, futex, now, is_new);
        Some(lock.id)
    }

    fn in_kernel(&mut self, KernelLock { address, has_readers }: KernelLock) -> &mut Lock {
        let lock = self.at(Place::Kernel(address));
        lock.address = Some(address);
        lock.certain_kind =
            Some(if has_readers { LockKind::KernelRwsem } else { LockKind::KernelMutex });
        lock
    }

    fn of_futex(&mut self, futex: &Futex) -> &mut Lock {
        let process = self.by_process.entry(futex.pid).or_default();
        let name = process.names.get(&futex.address);
        let id = match name.and_then(|name| name.shared).filter(|_| futex.shared) {
            Some(place) => *(self.by_place.entry(Place::Shared(place)))
                .or_insert_with(|| take_next(&mut self.last_id)),
            None => {
                *process.ids.entry(futex.address).or_insert_with(|| take_next(&mut self.last_id))
            }
        };
        self.locks.entry(id).or_insert_with(|| {
            let mut lock = Lock::new(id);
            lock.pid = Some(futex.pid);
            lock.address = Some(futex.address);
            lock.name = name.and_then(|name| name.variable.as_deref().map(Arc::from));
            lock
        })
    }

    fn at(&mut self, place: Place) -> &mut Lock {
        let id = *self.by_place.entry(place).or_insert_with(|| take_next(&mut self.last_id));
        self.locks.entry(id).or_insert_with(|| Lock::new(id))
    }

    /// Learns from the stack of a wait, and returns the lock that the wait turns out to be for.
    pub(super) fn add_stack(
        &mut self,
        stack: &Arc<Stack>,
        sample: &WaitSample,
        state: &ThreadState,
    ) -> Option<LockId> {
        let futex = state.blocked_on.lock;
        let lock = match state.blocked_on.call? {
            Call::Futex if self.reading_of(stack).is_paused => {
                self.in_code("of the runtime".into(), LockKind::Pause)
            }
            Call::FileLock if futex.is_none() => {
                self.in_code(file_lock_name(stack).into(), LockKind::File)
            }
            Call::Futex | Call::Poll | Call::Other => match self.custom_lock_in(stack, futex) {
                Some(custom) => custom,
                None => return futex,
            },
            _ => return futex,
        };
        lock.usage.add_waiter(sample.tid);
        if state.waker.is_some() {
            lock.usage.wakes += 1;
        } else if !sample.open {
            lock.usage.timeouts += 1;
        }
        Some(lock.id)
    }

    fn reading_of(&mut self, stack: &Arc<Stack>) -> &StackReading {
        self.readings.entry(Arc::clone(stack)).or_insert_with(|| StackReading::of(stack))
    }

    /// The program's own lock that a stack shows, which may park its waiters on `futex`.
    fn custom_lock_in(&mut self, stack: &Arc<Stack>, futex: Option<LockId>) -> Option<&mut Lock> {
        let reading =
            self.readings.entry(Arc::clone(stack)).or_insert_with(|| StackReading::of(stack));
        if let Some(futex) = futex.and_then(|id| self.locks.get_mut(&id)) {
            futex.add_reading(reading);
            if futex.kind().may_name_owner() {
                return None;
            }
            futex.is_beneath_custom |= reading.custom.is_some();
        }
        let custom = reading.custom.clone()?;
        let lock = self.in_code(custom.name, LockKind::Custom);
        lock.acquired_in = Some(custom.acquired_in);
        Some(lock)
    }

    /// A lock whose functions have no telling names may park each waiter on a condvar of its own, as
    /// InnoDB's row locks do. This makes such a wait one for that lock.
    pub(super) fn adopt_into_own_lock(&mut self, site: &WaitSite, waiter: Tid, wait: &mut Wait) {
        let is_own_condvar = |lock: &&mut Lock| {
            lock.kind() == LockKind::Condvar && !lock.usage.has_several_waiters()
        };
        let Some(function) = site.stack.as_deref().and_then(own_function) else { return };
        let Some(condvar) = self.get_mut(wait.state.blocked_on.lock).filter(is_own_condvar) else {
            return;
        };
        condvar.is_beneath_custom = true;
        let lock = self.in_code(format!("a lock in {function}").into(), LockKind::Custom);
        lock.usage.add_waiter(waiter);
        lock.usage.wakes += u64::from(wait.state.waker.is_some());
        wait.state.blocked_on.lock = Some(lock.id);
        // Every wait is seen, so none stands for others.
        wait.stack_weight = Nanos::ZERO;
    }

    fn in_code(&mut self, name: Arc<str>, kind: LockKind) -> &mut Lock {
        let lock = self.at(Place::Code(Arc::clone(&name)));
        lock.name = Some(name);
        lock.certain_kind = Some(kind);
        lock
    }

    /// An rwlock or a condvar may have two futexes. This returns the first for both.
    pub fn first_word_of(&self, id: LockId) -> LockId {
        self.word_before(id).unwrap_or(id)
    }

    fn word_before(&self, id: LockId) -> Option<LockId> {
        let lock = self.get(id).filter(|lock| match lock.kind() {
            LockKind::RwLock => true,
            // Other condvars are one word, so their neighbour is another condvar.
            LockKind::Condvar => lock.caller == FutexCaller::Glibc,
            _ => false,
        })?;
        let process = self.by_process.get(&lock.pid?)?;
        let address = Address(lock.address?.0.checked_sub(WORD_BYTES)?);
        let before = match process.names.get(&address).and_then(|name| name.shared) {
            Some(place) => *self.by_place.get(&Place::Shared(place))?,
            None => *process.ids.get(&address)?,
        };
        (self.get(before)?.kind() == lock.kind()).then_some(before)
    }

    /// Whether two waits are for one lock, if perhaps on different words of it.
    pub fn are_same(&self, one: Option<LockId>, other: Option<LockId>) -> bool {
        let (Some(one), Some(other)) = (one, other) else { return false };
        one == other || self.first_word_of(one) == self.first_word_of(other)
    }

    /// The futexes of these processes whose memory only looks like a C library's lock.
    pub(super) fn lookalikes_in(&self, pids: &FxHashSet<Pid>) -> impl Iterator<Item = LockId> {
        let lookalikes = self.locks.values().filter(|lock| lock.is_lookalike());
        lookalikes
            .filter(|lock| lock.pid.is_some_and(|pid| pids.contains(&pid)))
            .map(|lock| lock.id)
    }

    pub fn forget_except(&mut self, kept: &FxHashSet<LockId>) {
        self.locks.retain(|id, _| kept.contains(id));
        self.by_place.retain(|_, id| kept.contains(id));
        self.by_process.retain(|_, process| {
            process.ids.retain(|_, id| kept.contains(id));
            !process.ids.is_empty() || !process.names.is_empty()
        });
    }

    /// A new process has taken this pid, so its addresses are of other locks.
    pub(super) fn forget_process(&mut self, pid: Pid) {
        self.by_process.remove(&pid);
    }

    pub(super) fn forget_processes_except(&mut self, kept: &FxHashSet<Pid>) {
        self.by_process.retain(|pid, _| kept.contains(pid));
    }

    pub(super) fn forget_stacks(&mut self) {
        self.readings.clear();
    }
}

fn take_next(last: &mut Option<LockId>) -> LockId {
    *last.insert(last.map_or(LockId::FIRST, LockId::next))
}
