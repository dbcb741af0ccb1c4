//! Everything that targets wait on and that has an identity: locks, and also mere signals.

use std::num::NonZeroU64;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::actor::{Doing, Via};
use super::history::History;
use super::primitives::{CONTENDED, Primitive, Reading};
use crate::analysis::profile::is_runtime;
use crate::known_frames::FutexCaller;
use crate::model::{
    Address, Blocking, Call, FutexName, FutexOperation, Layer, Layout, Pid, SharedPlace, Stack,
    Tid, Timestamp, WaitSample, Window,
};

/// Of each lock's waiters, this many are remembered.
const KNOWN_WAITERS: usize = 64;
/// Past this many names, those of locks that have been forgotten go too.
const NAMES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LockId(NonZeroU64);

/// Identifies a lock that is not in the private memory of one process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Shared(SharedPlace),
    Kernel(Address),
    /// All locks that are taken at one place in the code.
    Site(Arc<str>),
}

#[derive(Debug, Default)]
pub struct Lock {
    /// The first process in which it was seen.
    pub pid: Option<Pid>,
    pub address: Option<Address>,
    /// Its variable, or else its place in the code.
    pub name: Option<Arc<str>>,
    /// A program's own lock parks its waiters on it.
    pub is_beneath_custom: bool,
    /// Only the threads of `pid` can take or release it.
    pub is_private: bool,
    /// Whom its memory seems to name, and since when. [`super::World::owner_of`] checks that.
    pub owner: Option<(Tid, Timestamp)>,
    /// Who ended each stretch between two releases.
    pub releasers: History<Tid>,
    pub released: Timestamp,
    operation: Option<FutexOperation>,
    /// What the latest waiter expected the word to hold.
    expected: u32,
    layout: Option<Layout>,
    by_kernel: Option<Primitive>,
    by_stack: Option<Primitive>,
    caller: FutexCaller,
    waiters: FxHashSet<Tid>,
    waits: u64,
    contended_waits: u64,
    wakes: u64,
    /// Wakes by the thread that was woken last, as if it had held something meanwhile.
    handovers: u64,
    last_woken: Option<Tid>,
    timeouts: u64,
}

impl Lock {
    pub fn primitive(&self) -> Primitive {
        match (self.by_stack, self.by_futex()) {
            // A condvar takes its mutex again before it returns.
            (Some(Primitive::Condvar | Primitive::Park), Some(Primitive::Mutex)) => {
                Primitive::Mutex
            }
            // Such as malloc's, which name no owner.
            (None, None) if self.is_glibcs_plain_lock() => Primitive::Mutex,
            (_, Some(Primitive::Gil)) => Primitive::Gil,
            (Some(Primitive::Semaphore), Some(Primitive::PythonLock)) => Primitive::PythonLock,
            (by_stack, by_futex) => by_stack.or(by_futex).unwrap_or(Primitive::Futex),
        }
    }

    /// What the arguments and the memory of its waits tell.
    fn by_futex(&self) -> Option<Primitive> {
        if self.operation == Some(FutexOperation::LockPi) {
            return Some(Primitive::Mutex);
        }
        self.by_kernel.or_else(|| Primitive::of_layout(self.layout?, self.caller))
    }

    /// From glibc 2.43 a join expects the same value as these do, but it waits with a bit set.
    fn is_glibcs_plain_lock(&self) -> bool {
        self.caller == FutexCaller::Glibc
            && self.operation == Some(FutexOperation::Wait)
            && self.is_always_contended()
    }

    /// The thread that its memory names, if that memory is known to have such a field.
    pub fn named_owner(&self) -> Option<(Tid, Timestamp)> {
        self.owner.filter(|_| self.by_futex() == Some(self.primitive()))
    }

    /// Whether its waiters want something that another thread holds, as against being idle.
    pub fn is_lock(&self) -> bool {
        match self.primitive() {
            // What mostly times out is a periodic job. Those who are stuck may look up once.
            Primitive::Custom => self.timeouts <= self.wakes.max(self.waiters.len() as u64),
            ambiguous if ambiguous.is_ambiguous() => {
                // musl's condvars expect the same value, but each has one waiter and no bit set.
                let may_be_mutex = self.has_several_waiters()
                    || self.operation == Some(FutexOperation::WaitBitset);
                self.wakes >= 4
                    && (self.handovers * 4 >= self.wakes
                        || (may_be_mutex && self.is_always_contended()))
            }
            other => !other.is_signal(),
        }
    }

    pub fn has_several_waiters(&self) -> bool {
        self.waiters.len() > 1
    }

    fn is_always_contended(&self) -> bool {
        self.contended_waits == self.waits
    }

    fn add_waiter(&mut self, tid: Tid) {
        self.waits += 1;
        if self.waiters.len() < KNOWN_WAITERS {
            self.waiters.insert(tid);
        }
    }

    /// A thread has woken one of the waiters, in the run that `waker_ran` spans.
    pub fn wake(&mut self, waiter: Tid, by: Tid, waker_ran: Window) {
        // The GIL's last holder woke nobody if all its waiters were between two timeouts.
        if let Some((earlier, since)) = self.owner
            && earlier != by
            && self.primitive() == Primitive::Gil
        {
            self.release(earlier, waker_ran.start.max(since));
        }
        self.wakes += 1;
        self.handovers += u64::from(self.last_woken.replace(waiter) == Some(by));
        self.release(by, waker_ran.end);
    }

    fn release(&mut self, by: Tid, now: Timestamp) {
        self.owner = None;
        if !self.primitive().is_signal() {
            self.releasers.push(Window::new(self.released, now), by);
            self.released = now;
        }
    }
}

/// What the addresses of one process mean.
#[derive(Debug, Default)]
struct ProcessLocks {
    ids: FxHashMap<Address, LockId>,
    names: FxHashMap<Address, Arc<FutexName>>,
}

#[derive(Debug, Default)]
pub struct Locks {
    ids: FxHashMap<Key, LockId>,
    processes: FxHashMap<Pid, ProcessLocks>,
    locks: FxHashMap<LockId, Lock>,
    next_id: u64,
    learnt_names: usize,
    readings: FxHashMap<Arc<Stack>, Reading>,
}

impl Locks {
    pub fn get(&self, id: LockId) -> Option<&Lock> {
        self.locks.get(&id)
    }

    pub fn is_gil(&self, id: Option<LockId>) -> bool {
        id.and_then(|id| self.get(id)).is_some_and(|lock| lock.primitive() == Primitive::Gil)
    }

    pub fn get_mut(&mut self, id: LockId) -> Option<&mut Lock> {
        self.locks.get_mut(&id)
    }

    pub fn count(&self) -> usize {
        self.locks.len()
    }

    pub fn retain(&mut self, keeps: impl Fn(LockId) -> bool) {
        self.locks.retain(|&id, _| keeps(id));
        self.ids.retain(|_, &mut id| keeps(id));
        for process in self.processes.values_mut() {
            process.ids.retain(|_, &mut id| keeps(id));
        }
        self.processes.retain(|_, process| !process.ids.is_empty() || !process.names.is_empty());
    }

    /// A new process has taken this pid, so its addresses are of other locks.
    pub fn forget_process(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    pub fn learn(&mut self, name: &Arc<FutexName>) {
        self.learnt_names += 1;
        if self.learnt_names.is_multiple_of(NAMES) {
            for ProcessLocks { ids, names } in self.processes.values_mut() {
                names.retain(|address, _| ids.contains_key(address));
            }
        }
        self.processes.entry(name.pid).or_default().names.insert(name.address, Arc::clone(name));
    }

    /// What a target blocks on. `is_new` is false when a listing repeats a wait that is known.
    pub fn awaited(&mut self, blocking: &Blocking, now: Timestamp, is_new: bool) -> Option<LockId> {
        if let Some(kernel) = blocking.kernel_lock {
            let (id, lock) = self.find(Key::Kernel(kernel.address));
            lock.address = Some(kernel.address);
            lock.by_kernel = Some(if kernel.has_readers {
                Primitive::KernelRwsem
            } else {
                Primitive::KernelMutex
            });
            return Some(id);
        }
        let futex = blocking.futex?;
        let process = self.processes.entry(futex.pid).or_default();
        let name = process.names.get(&futex.address).cloned();
        let (id, lock) = match name.as_ref().and_then(|name| name.shared).filter(|_| futex.shared) {
            Some(place) => self.find(Key::Shared(place)),
            None => {
                let id =
                    *process.ids.entry(futex.address).or_insert_with(|| new_id(&mut self.next_id));
                (id, self.locks.entry(id).or_default())
            }
        };
        lock.is_private = !futex.shared;
        if lock.address.is_none() {
            (lock.pid, lock.address) = (Some(futex.pid), Some(futex.address));
            lock.name = name.and_then(|name| name.variable.as_deref().map(Arc::from));
        }
        // The memory may have been freed, and now hold something else.
        let is_same = lock.operation.replace(futex.operation) == Some(futex.operation);
        lock.layout = futex.layout.or(lock.layout.filter(|_| is_same));
        if futex.value > lock.expected {
            // The word counts rounds, as a barrier's does, so its last waiter has held nothing.
            lock.last_woken = None;
        }
        lock.expected = futex.value;
        if is_new {
            lock.add_waiter(blocking.tid);
            lock.contended_waits += u64::from(futex.value == CONTENDED);
        }
        let owner = futex.owner.filter(|_| futex.layout != Some(Layout::Join));
        // A listing reads memory a moment after its time, when the lock may have moved on.
        if let Some(owner) =
            owner.filter(|&owner| lock.owner.is_none_or(|known| is_new && known.0 != owner))
        {
            // The GIL may change hands while its waiters are awake between two timeouts.
            if let Some((earlier, _)) = lock.owner.filter(|_| lock.primitive() == Primitive::Gil) {
                lock.release(earlier, now);
            }
            lock.owner = Some((owner, now));
        }
        Some(id)
    }

    /// Learns from the stack of a wait, and returns what it turns out to be for.
    pub fn read_stack(
        &mut self,
        stack: &Arc<Stack>,
        sample: &WaitSample,
        doing: &Doing,
    ) -> Option<LockId> {
        let Via { call, lock: id } = doing.via;
        let (primitive, name) = match call? {
            Call::FileLock => {
                let caller = stack
                    .frames
                    .iter()
                    .find(|frame| frame.layer != Layer::Kernel && !is_runtime(frame));
                (
                    Primitive::File,
                    caller
                        .map_or("file lock".into(), |frame| format!("file lock in {}", frame.name))
                        .into(),
                )
            }
            Call::Futex | Call::Poll | Call::Other => {
                let reading =
                    self.readings.entry(Arc::clone(stack)).or_insert_with(|| Reading::of(stack));
                if let Some(lock) = id.and_then(|id| self.locks.get_mut(&id)) {
                    lock.by_stack = reading.primitive.or(lock.by_stack);
                    if reading.caller != FutexCaller::Unknown {
                        lock.caller = reading.caller;
                    }
                    if matches!(
                        lock.primitive(),
                        Primitive::Mutex | Primitive::RwLock | Primitive::Gil
                    ) {
                        return id;
                    }
                    lock.is_beneath_custom |= reading.custom.is_some();
                }
                let Some(name) = reading.custom.clone() else { return id };
                (Primitive::Custom, name)
            }
            _ => return id,
        };
        let (id, lock) = self.find(Key::Site(Arc::clone(&name)));
        (lock.name, lock.by_stack) = (Some(name), Some(primitive));
        lock.add_waiter(sample.tid);
        lock.wakes += u64::from(doing.waker.is_some());
        lock.timeouts += u64::from(doing.waker.is_none() && !sample.open);
        Some(id)
    }

    /// The other word of the same rwlock or condvar, if that is waited on too and comes first.
    pub fn first_word_of(&self, id: LockId) -> Option<LockId> {
        let lock = self.get(id).filter(|lock| match lock.primitive() {
            Primitive::RwLock => true,
            // Other condvars are one word, so their neighbour is another condvar.
            Primitive::Condvar => lock.caller == FutexCaller::Glibc,
            _ => false,
        })?;
        let process = self.processes.get(&lock.pid?)?;
        let address = Address(lock.address?.0.checked_sub(4)?);
        let first = match process.names.get(&address).and_then(|name| name.shared) {
            Some(place) => *self.ids.get(&Key::Shared(place))?,
            None => *process.ids.get(&address)?,
        };
        (self.get(first)?.primitive() == lock.primitive()).then_some(first)
    }

    /// Whether two waits are for one lock, if perhaps on different words of it.
    pub fn are_same(&self, one: Option<LockId>, other: Option<LockId>) -> bool {
        let whole = |id: LockId| self.first_word_of(id).unwrap_or(id);
        one.zip(other).is_some_and(|(one, other)| one == other || whole(one) == whole(other))
    }

    fn find(&mut self, key: Key) -> (LockId, &mut Lock) {
        let id = *self.ids.entry(key).or_insert_with(|| new_id(&mut self.next_id));
        (id, self.locks.entry(id).or_default())
    }
}

fn new_id(last: &mut u64) -> LockId {
    *last += 1;
    LockId(NonZeroU64::MIN.saturating_add(*last))
}
