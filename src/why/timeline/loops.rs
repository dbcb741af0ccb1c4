//! Follows each event loop, and notes when nobody has been in its poll for long.
//!
//! A loop is known by its epoll instance and not by its thread, since threads may take turns at it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::site::SiteId;
use crate::model::{
    Descriptor, FileKind, FileUse, Inode, Nanos, Pid, Thread, Tid, Timestamp, Window,
};

/// A shorter absence is not looked into.
pub const LONG_ABSENCE: Nanos = Nanos::millis(25);
const MAX_LOOPS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LoopKey {
    Epoll(Pid, Descriptor),
    /// A poll or select of several sockets belongs to its thread.
    Poll(Tid),
}

impl LoopKey {
    /// Returns `None` for a wait that is not the poll of a loop.
    pub fn of(thread: &Thread, file: Option<FileUse>) -> Option<Self> {
        match file? {
            FileUse { kind: FileKind::Epoll, descriptor, .. } => {
                Some(Self::Epoll(thread.pid?, descriptor))
            }
            file => file.is_among_sockets.then_some(Self::Poll(thread.tid)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Departure {
    tid: Tid,
    time: Timestamp,
}

#[derive(Debug, Default)]
pub struct EventLoop {
    /// Where its threads last blocked in it.
    pub site: Option<SiteId>,
    /// Unless it does, it may just be how one session awaits its client.
    pub watches_several_sockets: bool,
    first_socket: Option<Inode>,
    inside: Vec<Tid>,
    /// This is known only while nobody is inside.
    departure: Option<Departure>,
}

/// A time in which no thread was seen in a loop's poll.
#[derive(Clone, Copy, Debug)]
pub struct Absence {
    pub key: LoopKey,
    /// The thread that left the poll last.
    pub tid: Tid,
    pub window: Window,
    /// Polls that do not block were counted too, so there really was none.
    pub is_one_iteration: bool,
}

#[derive(Debug, Default)]
pub struct LoopTable {
    loops: FxHashMap<LoopKey, EventLoop>,
}

impl LoopTable {
    pub fn get(&self, key: LoopKey) -> Option<&EventLoop> {
        self.loops.get(&key)
    }

    pub fn has_several_sockets_at(&self, site: SiteId) -> bool {
        self.loops
            .values()
            .any(|event_loop| event_loop.site == Some(site) && event_loop.watches_several_sockets)
    }

    fn entry(&mut self, key: LoopKey) -> Option<&mut EventLoop> {
        let has_room = self.loops.len() < MAX_LOOPS || self.loops.contains_key(&key);
        has_room.then(|| self.loops.entry(key).or_default())
    }

    /// A thread blocks in the poll.
    pub(super) fn enter(&mut self, key: LoopKey, tid: Tid, now: Timestamp) -> Option<Absence> {
        let event_loop = self.entry(key)?;
        event_loop.watches_several_sockets |= matches!(key, LoopKey::Poll(_));
        if !event_loop.inside.contains(&tid) {
            event_loop.inside.push(tid);
        }
        absence(key, event_loop.departure.take()?, now, false)
    }

    pub(super) fn leave(&mut self, key: LoopKey, tid: Tid, site: Option<SiteId>, now: Timestamp) {
        let Some(event_loop) = self.entry(key) else { return };
        event_loop.site = site.or(event_loop.site);
        event_loop.inside.retain(|&other| other != tid);
        event_loop.departure = event_loop.inside.is_empty().then_some(Departure { tid, time: now });
    }

    /// A thread calls the poll, as it last did at `previous`, and may or may not block.
    pub(super) fn poll(
        &mut self,
        key: LoopKey,
        tid: Tid,
        previous: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<Absence> {
        let event_loop = self.entry(key).filter(|event_loop| event_loop.inside.is_empty())?;
        let mut departure = event_loop.departure.replace(Departure { tid, time: now })?;
        departure.time = departure.time.max(previous.unwrap_or_default());
        absence(key, departure, now, previous.is_some())
    }

    pub(super) fn note_socket(&mut self, key: LoopKey, socket: Inode) {
        if let Some(event_loop) = self.entry(key) {
            event_loop.watches_several_sockets |=
                *event_loop.first_socket.get_or_insert(socket) != socket;
        }
    }

    /// The absences that are under way, as if they ended at `end`.
    pub fn open_absences(&self, end: Timestamp) -> impl Iterator<Item = Absence> {
        (self.loops.iter())
            .filter_map(move |(&key, event_loop)| absence(key, event_loop.departure?, end, false))
    }

    /// Events are missing, so any thread may have come or gone.
    pub(super) fn lose_track(&mut self) {
        for event_loop in self.loops.values_mut() {
            event_loop.inside.clear();
            event_loop.departure = None;
        }
    }

    pub(super) fn forget_except(
        &mut self,
        processes: &FxHashSet<Pid>,
        is_alive: impl Fn(Tid) -> bool,
    ) {
        self.loops.retain(|key, _| match *key {
            LoopKey::Epoll(pid, _) => processes.contains(&pid),
            LoopKey::Poll(tid) => is_alive(tid),
        });
    }
}

fn absence(
    key: LoopKey,
    departure: Departure,
    end: Timestamp,
    is_one_iteration: bool,
) -> Option<Absence> {
    let window = Window::new(departure.time, end);
    (window.length() >= LONG_ABSENCE).then_some(Absence {
        key,
        tid: departure.tid,
        window,
        is_one_iteration,
    })
}
