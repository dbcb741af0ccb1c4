//! What is particular to Python: the pauses of its collector, and the uses of its lock.

use std::collections::BTreeMap;

use super::actor::{Doing, Who};
use super::causes::Deed;
use super::heaviest::Heaviest;
use super::history::History;
use super::primitives::Primitive;
use super::world::World;
use crate::model::{
    Activity, Collection, Distribution, Frame, Layer, Nanos, Stack, Timestamp, Window,
};

/// The garbage collections of one process.
#[derive(Clone, Debug, Default)]
pub struct Pauses {
    pub all: Distribution,
    /// `None` where the interpreter does not tell.
    pub by_generation: BTreeMap<Option<u8>, Distribution>,
    pub(super) collectors: Heaviest<Deed>,
}

#[derive(Debug, Default)]
pub struct Collector {
    finished: Pauses,
    history: History<()>,
    under_way: Option<Pause>,
}

#[derive(Debug)]
struct Pause {
    who: Who,
    start: Timestamp,
    generation: Option<u8>,
}

impl Collector {
    /// How much of a window was paused.
    pub fn paused(&self, window: Window) -> Nanos {
        let open = self
            .under_way
            .iter()
            .map(|pause| Window::new(pause.start, Timestamp::MAX).clip(window));
        open.chain(self.history.during(window).map(|span| span.0)).map(|span| span.length()).sum()
    }

    /// With the one that is under way, as if it ended at `end`.
    pub fn pauses(&self, world: &World, end: Timestamp) -> Pauses {
        let mut pauses = self.finished.clone();
        self.under_way.iter().for_each(|pause| pauses.add(world, pause, end));
        pauses
    }
}

impl Pauses {
    fn add(&mut self, world: &World, pause: &Pause, end: Timestamp) {
        let window = Window::new(pause.start, end);
        self.all.record(window.length(), end);
        self.by_generation.entry(pause.generation).or_default().record(window.length(), end);
        let running = Doing { activity: Activity::Running, ..Doing::default() };
        world.deeds(&pause.who, window, &running, |deed, time| self.collectors.add(deed, time));
    }
}

impl World {
    pub fn collect(&mut self, now: Timestamp, event: &Collection) {
        let who = self.who(event.tid);
        let Some(pid) = who.0.pid else { return };
        let mut collector = self.collectors.remove(&pid).unwrap_or_default();
        if event.starts {
            collector.under_way = Some(Pause { who, start: now, generation: event.generation });
        } else if let Some(pause) = collector.under_way.take_if(|pause| pause.who == who) {
            collector.finished.add(self, &pause, now);
            collector.history.push(Window::new(pause.start, now), ());
        }
        self.collectors.insert(pid, collector);
    }
}

/// The library's functions that wait for a signal by way of a lock: a file, and an unqualified name.
const SIGNALS: [(Primitive, &str, &str); 6] = [
    (Primitive::Condvar, "/threading.py", "wait"),
    (Primitive::Join, "/threading.py", "join"),
    (Primitive::Join, "/threading.py", "_wait_for_tstate_lock"),
    (Primitive::Join, "/threading.py", "_shutdown"),
    (Primitive::Park, "/concurrent/futures/thread.py", "_worker"),
    (Primitive::Park, "/multiprocessing/queues.py", "get"),
];
/// Parts of the names of the interpreter's functions, where it has them.
const LOCK_FUNCTIONS: [&str; 2] = ["lock_PyThread_acquire_lock", "rlock_acquire"];

/// What a semaphore that Python waits on stands for, if the stack tells.
pub fn use_of_semaphore(stack: &Stack) -> Option<Primitive> {
    let (callees, callers) =
        stack.frames.split_at(stack.frames.iter().position(|frame| frame.layer == Layer::Python)?);
    let calls =
        |part: &str| callees.iter().any(|f| f.layer == Layer::Interpreter && f.name.contains(part));
    let is_called = |frame: &Frame, name: &str| frame.name.rsplit('.').next() == Some(name);
    // A multiprocessing lock is entered through a method of its own.
    let mut callers = callers.iter().filter(|frame| frame.layer == Layer::Python);
    let caller = callers.find(|frame| !is_called(frame, "__enter__"))?;
    let signal = SIGNALS.iter().find(|(_, file, name)| {
        caller.file.as_ref().is_some_and(|own| own.ends_with(file)) && is_called(caller, name)
    });
    match signal {
        // A condition takes its lock again before it returns.
        Some(signal) if !calls("rlock_acquire") => Some(signal.0),
        _ if calls("SimpleQueue") => Some(Primitive::Park),
        _ => LOCK_FUNCTIONS.into_iter().any(calls).then_some(Primitive::PythonLock),
    }
}
