//! Tells from a parked goroutine's frames what it waits for.

use super::goroutine::{Goroutine, word_at};
use super::layout::Layout;
use super::network;
use super::roles::Role;
use super::sections::READER_SEMAPHORE;
use super::stack::{Frame, StackCopy};
use crate::model::TaskState;
use crate::symbols::Memory;

/// Where the semaphore is in a `Mutex`, and where that of its writer is in a `RWMutex`.
const MUTEX_SEMAPHORE: u64 = 4;
const WRITER_SEMAPHORE: u64 = 8;
/// The later cases of a larger `select` are not looked at.
const MAX_CASES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    Lock { address: u64 },
    Channel { address: u64, capacity: u64 },
    Pool { address: u64 },
    Peer { name: String },
}

#[derive(Clone, Debug)]
pub struct Wait {
    pub state: TaskState,
    pub awaited: Option<Awaited>,
}

impl From<TaskState> for Wait {
    fn from(state: TaskState) -> Self {
        Self { state, awaited: None }
    }
}

pub struct Parked<'a> {
    pub goroutine: &'a Goroutine,
    pub frames: &'a [Frame],
    pub stack: &'a StackCopy,
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
}

/// A channel in whose queue of waiters a goroutine is.
struct Case {
    channel: u64,
    capacity: u64,
    /// Senders and receivers never wait on one channel at once.
    has_senders: bool,
    has_several_receivers: bool,
}

impl Parked<'_> {
    pub fn wait(&self) -> Wait {
        if self.frame(Role::Collector).is_some() {
            return TaskState::Collector.into();
        }
        let Some(first) = self.frames.iter().position(|frame| frame.function.role != Role::None)
        else {
            return TaskState::Other.into();
        };
        match self.frames[first].function.role {
            Role::Semaphore => self.on_semaphore(&self.frames[first], &self.frames[first + 1..]),
            Role::Condition => TaskState::Condition.into(),
            Role::Sleep => TaskState::Sleep.into(),
            Role::Send => {
                Wait { state: TaskState::Send, awaited: self.cases().first().map(Case::awaited) }
            }
            Role::Receive | Role::Select => self.on_channels(),
            Role::Poll => self.on_descriptor(),
            _ => TaskState::Other.into(),
        }
    }

    fn frame(&self, role: Role) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.function.role == role)
    }

    fn argument_of(&self, role: Role, index: u64) -> Option<u64> {
        self.stack.argument(self.frame(role)?, index)
    }

    fn on_semaphore(&self, frame: &Frame, callers: &[Frame]) -> Wait {
        let roles: Vec<Role> = callers.iter().take(3).map(|frame| frame.function.role).collect();
        let (state, offset) = match roles[..] {
            [_, Role::MutexLock, Role::WriteLock] => (TaskState::RwLock, MUTEX_SEMAPHORE),
            [_, Role::MutexLock, ..] => (TaskState::Mutex, MUTEX_SEMAPHORE),
            [_, Role::WriteLock, ..] => (TaskState::RwLock, WRITER_SEMAPHORE),
            // Before Go 1.20, readers called the same wrapper as the others.
            [Role::ReadLock | Role::SemaphoreWrapper, ..] => (TaskState::RwLock, READER_SEMAPHORE),
            [_, Role::WaitGroup, ..] => return TaskState::Join.into(),
            _ => return TaskState::Other.into(),
        };
        let address = self.stack.argument(frame, 0).and_then(|word| word.checked_sub(offset));
        Wait { state, awaited: address.map(|address| Awaited::Lock { address }) }
    }

    fn on_channels(&self) -> Wait {
        // These two wait on channels of their own, in the first frame that calls the runtime.
        let caller = self.frames.iter().find(|frame| !frame.function.outline.is_in_runtime());
        if let Some(caller) = caller.filter(|caller| caller.function.role == Role::TakeSlot) {
            let awaited = self.stack.argument(caller, 0).map(|address| Awaited::Pool { address });
            return Wait { state: TaskState::Slot, awaited };
        }
        if let Some(request) = self.argument_of(Role::RoundTrip, 1) {
            let layout = self.layout.request.as_ref();
            let host = layout.and_then(|layout| network::host_of(self.memory, layout, request));
            return Wait { state: TaskState::Answer, awaited: host.map(peer) };
        }
        let cases = self.cases();
        if let Some(full) = cases.iter().find(|case| case.has_senders) {
            return Wait { state: TaskState::Send, awaited: Some(full.awaited()) };
        }
        // A channel that hands out tokens or connections has a buffer, and many users.
        let shared = cases.iter().find(|case| case.capacity > 0 && case.has_several_receivers);
        Wait { state: TaskState::Receive, awaited: shared.map(Case::awaited) }
    }

    /// There are none if the goroutine has just woken.
    fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        let mut waiter = self.goroutine.first_waiter;
        while cases.len() < MAX_CASES
            && waiter != 0
            && let Some((case, next)) = self.case_at(waiter)
        {
            cases.push(case);
            waiter = next;
        }
        cases
    }

    /// Also returns the address of the goroutine's next place in a queue.
    fn case_at(&self, waiter: u64) -> Option<(Case, u64)> {
        let layout = self.layout.channel.as_ref()?;
        let last_field = layout.waiter_channel.max(layout.waiter_next);
        let waiter = self.memory.bytes(waiter, last_field as usize + 8)?;
        if word_at(&waiter, layout.waiter_goroutine)? != self.goroutine.address {
            return None;
        }
        let channel = word_at(&waiter, layout.waiter_channel)?;
        let fields =
            self.memory.bytes(channel, layout.senders.max(layout.receivers) as usize + 16)?;
        let word = |offset| word_at(&fields, offset);
        let case = Case {
            channel,
            capacity: word(layout.capacity)?,
            has_senders: word(layout.senders)? != 0,
            has_several_receivers: word(layout.receivers)? != word(layout.receivers + 8)?,
        };
        Some((case, word_at(&waiter, layout.waiter_next)?))
    }

    fn on_descriptor(&self) -> Wait {
        if self.frame(Role::Accept).is_some() {
            return TaskState::Client.into();
        }
        if self.frame(Role::Connect).is_some() {
            return TaskState::Connect.into();
        }
        let layout = self.layout.socket.as_ref();
        let remote_of = |socket| network::remote_of(self.memory, layout?, socket).map(peer);
        if self.frame(Role::FileWrite).is_some() {
            let awaited = self.argument_of(Role::SocketWrite, 0).and_then(remote_of);
            return Wait { state: TaskState::Write, awaited };
        }
        let Some((socket, layout)) = self.argument_of(Role::SocketRead, 0).zip(layout) else {
            return TaskState::Other.into();
        };
        let state = match network::is_dialled(self.memory, layout, socket) {
            None => return TaskState::Other.into(),
            Some(false) => return TaskState::Client.into(),
            Some(true) if self.frame(Role::Query).is_some() => TaskState::Answer,
            Some(true) => TaskState::Read,
        };
        Wait { state, awaited: remote_of(socket) }
    }
}

impl Case {
    fn awaited(&self) -> Awaited {
        Awaited::Channel { address: self.channel, capacity: self.capacity }
    }
}

fn peer(name: String) -> Awaited {
    Awaited::Peer { name }
}
