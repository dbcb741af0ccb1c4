//! One thing that threads wait on and that has an identity: a lock, or a mere signal.
//!
//! What kind it is comes out bit by bit. The memory around a futex gives a first guess at the
//! switch, and the waiter's stack confirms or refutes it when the wait ends.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::usage::Usage;
use crate::known_frames::{FutexCaller, LockKind, StackReading};
use crate::model::{Address, Futex, FutexOperation, Inode, Layout, Pid, Tid, Timestamp, Window};
use crate::why::stats::History;

/// A thread may have moved on to its next wait when its stack is read, so one stack does not overrule
/// many. But memory is reused, so a few do.
const MAX_AGREEMENT: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LockId(NonZeroU64);

impl LockId {
    pub(super) const FIRST: Self = Self(NonZeroU64::MIN);

    pub(super) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// The thread that a lock's memory names.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub tid: Tid,
    pub since: Timestamp,
}

#[derive(Debug)]
pub struct Lock {
    pub id: LockId,
    /// The first process in which it was seen.
    pub pid: Option<Pid>,
    /// A lock that only stacks show has neither an address nor a file.
    pub address: Option<Address>,
    pub file: Option<Inode>,
    /// Its memory has named an owner at some time.
    pub has_had_owner: bool,
    /// Its variable, or for a lock without an address its place in the code.
    pub name: Option<Arc<str>>,
    /// The function that acquires a [`LockKind::Custom`] lock.
    pub acquired_in: Option<Arc<str>>,
    /// A program's own lock parks its waiters on this one, which is then not shown itself.
    pub is_beneath_custom: bool,
    pub operation: Option<FutexOperation>,
    pub usage: Usage,
    /// For each stretch between two releases, the thread that ended it.
    pub releasers: History<Tid>,
    pub last_release: Timestamp,
    /// Only the threads of `pid` can take or release it.
    pub(super) is_private: bool,
    /// This is unchecked. `Timeline::owner_of` tells whether to believe it.
    pub(super) seeming_owner: Option<Owner>,
    /// Its kind where that needs no guess: for the kernel's locks, and those without an address.
    pub(super) certain_kind: Option<LockKind>,
    pub(super) caller: FutexCaller,
    layout: Option<Layout>,
    kind_by_stack: Option<LockKind>,
    /// How many more stacks have agreed with that than not, up to [`MAX_AGREEMENT`].
    agreement: u8,
}

impl Lock {
    pub(super) fn new(id: LockId) -> Self {
        Self {
            id,
            pid: None,
            address: None,
            file: None,
            has_had_owner: false,
            name: None,
            acquired_in: None,
            is_beneath_custom: false,
            operation: None,
            usage: Usage::default(),
            releasers: History::default(),
            last_release: Timestamp::default(),
            is_private: false,
            seeming_owner: None,
            certain_kind: None,
            caller: FutexCaller::Unknown,
            layout: None,
            kind_by_stack: None,
            agreement: 0,
        }
    }

    pub fn kind(&self) -> LockKind {
        if let Some(kind) = self.certain_kind {
            return kind;
        }
        match LockKind::settle(self.kind_by_stack, self.kind_by_futex()) {
            Some(kind) => kind,
            None if self.is_glibcs_plain_lock() => LockKind::Mutex,
            None => LockKind::Futex,
        }
    }

    /// Whether only the waits that got a stack are known to be for it.
    pub fn is_seen_by_stacks(&self) -> bool {
        self.address.is_none() && self.file.is_none()
    }

    fn kind_by_futex(&self) -> Option<LockKind> {
        if self.operation == Some(FutexOperation::LockPi) {
            return Some(LockKind::Mutex);
        }
        LockKind::of_layout(self.layout?, self.caller)
    }

    /// glibc's inner locks, such as malloc's, are one word and name no owner. From glibc 2.43 a join
    /// expects the same value as they do, but it waits with a bit set.
    fn is_glibcs_plain_lock(&self) -> bool {
        self.caller == FutexCaller::Glibc
            && self.operation == Some(FutexOperation::Wait)
            && self.usage.always_expects_contended()
    }

    /// Whether its memory is known to have a field for the owner.
    pub(super) fn has_owner_field(&self) -> bool {
        // musl's rwlock counts its readers where its mutex names the owner, so only a stack can tell.
        let is_in_doubt = self.layout == Some(Layout::MuslMutex) && self.kind_by_stack.is_none();
        self.kind_by_futex() == Some(self.kind()) && !is_in_doubt
    }

    /// glibc's reader-writer lock names its writer, and none of its readers.
    pub fn would_name_writer(&self) -> bool {
        self.caller == FutexCaller::Glibc
    }

    pub(super) fn named_owner(&self) -> Option<Owner> {
        self.seeming_owner.filter(|_| self.has_owner_field())
    }

    /// Whether a stack has shown that its memory only looks like a C library's lock.
    pub(super) fn is_lookalike(&self) -> bool {
        self.layout.is_some() && self.kind_by_futex().is_none()
    }

    /// Whether a wait is only a step in passing the lock on. Those who await their turn have a timeout.
    pub(super) fn is_handover(&self, has_timeout: bool) -> bool {
        !has_timeout && self.kind().is_taken_in_turns()
    }

    pub fn is_named_by_class(&self) -> bool {
        self.name.is_some() && self.layout.is_some_and(Layout::is_of_object)
    }

    /// Its variable, or else its address.
    pub fn short_name(&self) -> String {
        let Some(name) = &self.name else { return self.address.unwrap_or_default().to_string() };
        let Some((variable, offset)) =
            name.rsplit_once('+').filter(|_| self.certain_kind.is_none())
        else {
            return name.to_string();
        };
        let Ok(offset) = offset.parse::<u64>() else { return name.to_string() };
        // A futex may lie in the middle of its lock, and is then no member of anything.
        match offset.saturating_sub(self.kind().futex_offset(self.caller)) {
            start if start == 0 || offset < self.kind().bytes_with_futexes() => variable.to_owned(),
            start => format!("{variable}+{start}"),
        }
    }

    /// Learns from a wait on its futex. `is_new` is false when a listing repeats a known wait.
    pub(super) fn add_wait(&mut self, waiter: Tid, futex: &Futex, now: Timestamp, is_new: bool) {
        // An earlier likeness was chance if the memory now holds something else, or a counter.
        let is_same_use = self.operation.replace(futex.operation) == Some(futex.operation)
            && futex.value <= self.usage.last_expected();
        self.layout = futex.layout.or(self.layout.filter(|_| is_same_use));
        self.is_private = !futex.shared;
        if is_new {
            self.usage.add_futex_wait(waiter, futex.value);
        }
        if let Some(tid) = futex.owner.filter(|_| futex.layout != Some(Layout::Join)) {
            self.see_owner(Owner { tid, since: now }, is_new);
        }
    }

    fn see_owner(&mut self, owner: Owner, is_new_wait: bool) {
        if let Some(known) = self.seeming_owner {
            // A listing reads memory a moment after its time, when the lock may have moved on.
            if known.tid == owner.tid || !is_new_wait {
                return;
            }
            // A turn may end unseen, while all waiters are awake between two timeouts.
            if self.kind().is_taken_in_turns() {
                self.release(known.tid, owner.since);
            }
        }
        self.seeming_owner = Some(owner);
        self.has_had_owner = true;
    }

    pub(super) fn add_reading(&mut self, reading: &StackReading) {
        match reading.kind {
            None => {}
            kind if kind == self.kind_by_stack => {
                self.agreement = (self.agreement + 1).min(MAX_AGREEMENT)
            }
            _ if self.agreement > 0 => self.agreement -= 1,
            kind => self.kind_by_stack = kind,
        }
        if reading.caller != FutexCaller::Unknown {
            self.caller = reading.caller;
        }
    }

    /// A thread has woken one of the waiters, at the end of the run that `wakers_run` spans so far.
    pub(super) fn wake(&mut self, waiter: Tid, waker: Tid, wakers_run: Window) {
        // If the memory still names another thread, that one's turn ended without a wake. It did so
        // at the latest when the waker began its run.
        if let Some(earlier) = self.seeming_owner
            && earlier.tid != waker
            && self.kind().is_taken_in_turns()
        {
            self.release(earlier.tid, wakers_run.start.max(earlier.since));
        }
        self.usage.add_wake(waiter, waker, wakers_run.end);
        self.release(waker, wakers_run.end);
    }

    fn release(&mut self, holder: Tid, now: Timestamp) {
        self.seeming_owner = None;
        if !self.kind().is_signal() {
            self.releasers.push(Window::new(self.last_release, now), holder);
            self.last_release = now;
        }
    }
}
