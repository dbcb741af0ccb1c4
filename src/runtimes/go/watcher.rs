//! Sweeps over a process's goroutines at random times, and turns each sweep into an event.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use super::all_goroutines::MAX_GOROUTINES;
use super::reader::Reader;
use super::sweep::Calls;
use crate::model::{Cpu, Event, EventKind, Nanos, Pid, TaskKind, TaskSweep, Timestamp};
use crate::runtimes::watch::{Look, Sighting, Watcher};
use crate::symbols::{LinkAddress, LoadedBinary, Place, UserStack};

/// The pauses between sweeps vary by half of this either way, to keep in step with no ticker.
const MEAN_PAUSE: Nanos = Nanos::millis(20);
/// A program that has just been executed needs a moment to start its runtime.
const STARTUP_ATTEMPTS: u32 = 50;

/// It is empty until the runtime has been found.
pub type SharedReader = Mutex<Option<Reader>>;

pub struct GoroutineWatcher {
    pid: Pid,
    loaded: LoadedBinary,
    reader: Arc<SharedReader>,
    failed_attempts: u32,
    /// The time up to which the sweeps so far stand for the goroutines.
    covered_until: Option<Timestamp>,
    randomness: RandomState,
}

impl GoroutineWatcher {
    pub fn new(pid: Pid, loaded: LoadedBinary, reader: Arc<SharedReader>) -> Self {
        let randomness = RandomState::new();
        Self { pid, loaded, reader, failed_attempts: 0, covered_until: None, randomness }
    }

    fn start_reader(&mut self, look: &Look<'_>) -> Option<Reader> {
        let binary = &self.loaded.binary;
        let path = &binary.path;
        let Some(reader) = Reader::new(Box::new(self.loaded.clone()), look.uncached) else {
            self.failed_attempts += 1;
            self.covered_until = Some(look.now);
            let has_exited = look.memory.u8(self.first_byte()).is_none();
            if self.failed_attempts == STARTUP_ATTEMPTS && !has_exited {
                binary.notices.add_if_few(format!(
                    "Goroutines of {path} are not seen: peeka knows the runtime of Go 1.19 to 1.26."
                ));
            }
            return None;
        };
        if !reader.sees_pauses() {
            binary.notices.add_if_few(format!(
                "The garbage collector's pauses are not seen in {path}: its record was not found."
            ));
        }
        Some(reader)
    }

    /// An address that can be read for as long as the process lives.
    fn first_byte(&self) -> u64 {
        let code = self.loaded.binary.elf().and_then(|file| file.section(".text"));
        code.map_or(0, |code| code.address.get().wrapping_add(self.loaded.bias))
    }

    fn sweep(&self, reader: &mut Reader, look: &Look<'_>, interval: Nanos) -> Option<Sighting> {
        let sweep = reader.sweep(look.uncached, look.now, self.randomness.hash_one(look.now))?;
        if reader.listed > MAX_GOROUTINES {
            self.loaded.binary.notices.add_if_few(format!(
                "Only the first {MAX_GOROUTINES} goroutines of process {} are seen.",
                self.pid
            ));
        }
        let kind = EventKind::Tasks(Arc::new(TaskSweep {
            pid: self.pid,
            kind: TaskKind::Goroutine,
            interval,
            stacks: Vec::new(),
            resources: sweep.resources,
            samples: sweep.samples,
            pauses: reader.take_pauses(look.uncached),
        }));
        let stacks = sweep.stacks.iter().map(|calls| self.user_stack(calls)).collect();
        Some(Sighting { event: Event { time: look.now, cpu: Cpu(0), kind }, stacks })
    }

    fn user_stack(&self, calls: &Calls) -> UserStack {
        let place = |&at| Place::File(Arc::clone(&self.loaded.binary), LinkAddress::new(at));
        let mut stack = UserStack::default();
        stack.places = calls.addresses.iter().map(place).collect();
        stack.whole = calls.whole;
        stack
    }
}

impl Watcher for GoroutineWatcher {
    fn look(&mut self, look: &mut Look<'_>) -> Nanos {
        if self.failed_attempts >= STARTUP_ATTEMPTS {
            return Nanos::MAX;
        }
        let shared = Arc::clone(&self.reader);
        let mut reader = shared.lock().expect("no holder panics");
        match &mut *reader {
            Some(reader) => {
                let covered_until = self.covered_until.replace(look.now);
                let interval = look.now - covered_until.unwrap_or(look.now);
                let sighting = self.sweep(reader, look, interval);
                look.sightings.extend(sighting);
            }
            None => {
                self.covered_until.get_or_insert(look.now);
                *reader = self.start_reader(look);
            }
        }
        let fraction = (self.randomness.hash_one((look.now, self.pid)) % 1000) as f64 / 1000.0;
        MEAN_PAUSE.scaled(0.5 + fraction)
    }
}
