//! Looks at a JVM from time to time, for its pauses and for what peeka cannot see in it.

use std::sync::Arc;

use super::objects::Objects;
use super::pauses::PauseFinder;
use super::process::JavaProcess;
use super::safepoints::Safepoints;
use super::tables::Missing;
use crate::model::{Contents, Cpu, Event, EventKind, Nanos, Pause, Pid, Timestamp};
use crate::runtimes::watch::{Look, Sighting, Watcher};
use crate::symbols::Memory;

/// The time between looks while there are pauses, and otherwise.
const BUSY_INTERVAL: Nanos = Nanos::millis(10);
const CALM_INTERVAL: Nanos = Nanos::millis(50);
const CALM_AFTER: Nanos = Nanos::millis(1000);
const SURVEY_INTERVAL: Nanos = Nanos::millis(1000);
const CARRIER_CLASS: &str = "jdk.internal.misc.CarrierThread";
/// A survey looks at so many threads, and the next goes on from there.
const THREADS_PER_SURVEY: usize = 256;

pub struct JavaWatcher {
    process: Arc<JavaProcess>,
    pid: Pid,
    wanted: Contents,
    pauses: Option<Pauses>,
    busy_until: Timestamp,
    survey_due: Timestamp,
    next_to_survey: usize,
}

struct Pauses {
    safepoints: Safepoints,
    finder: PauseFinder,
}

impl JavaWatcher {
    pub fn new(process: Arc<JavaProcess>, pid: Pid, wanted: Contents) -> Self {
        let never = Timestamp::default();
        Self {
            process,
            pid,
            wanted,
            pauses: None,
            busy_until: never,
            survey_due: never,
            next_to_survey: 0,
        }
    }

    /// Starts to follow pauses, and says what cannot be seen. It waits until the JVM has started.
    fn survey(&mut self, now: Timestamp, memory: &dyn Memory) {
        let process = Arc::clone(&self.process);
        let Some(vm) = process.vm(memory).filter(|vm| vm.has_started(memory)) else { return };
        self.survey_due = now + SURVEY_INTERVAL;
        let binary = &process.library.binary;
        let lacks = |seen: &str, Missing(what)| {
            let path = &binary.path;
            binary.notices.add_if_few(format!("{seen} in {path}: this JVM lacks {what}."));
        };
        match vm.objects(memory) {
            Ok(objects) if self.finds_carrier(objects, memory) => binary.notices.add(
                "Virtual threads are seen only while they are on a carrier thread, so most of \
                 their waits are missing.",
            ),
            Ok(_) => {}
            Err(missing) => lacks("Java's locks and thread names are not read", missing),
        }
        if self.wanted.collections && self.pauses.is_none() {
            match Safepoints::find(&vm.tables, &|name| process.address_of(name), memory) {
                Ok(safepoints) => {
                    let finder =
                        safepoints.read(memory).map(|all| PauseFinder::new(self.pid, all, now));
                    self.pauses = finder.map(|finder| Pauses { safepoints, finder });
                }
                Err(missing) => lacks("Garbage collections are not seen", missing),
            }
        }
    }

    fn finds_carrier(&mut self, objects: &Objects, memory: &dyn Memory) -> bool {
        let Objects { heap, threads, .. } = objects;
        let all = threads.list(memory).unwrap_or_default();
        let first = if self.next_to_survey < all.len() { self.next_to_survey } else { 0 };
        self.next_to_survey = first + THREADS_PER_SURVEY;
        let class_name = |&thread: &u64| {
            let class = heap.class_of(threads.object_of(heap, thread, memory)?, memory)?;
            heap.classes.name(class, memory)
        };
        let newest_first = all.iter().rev().skip(first).take(THREADS_PER_SURVEY);
        newest_first.filter_map(class_name).any(|name| name == CARRIER_CLASS)
    }
}

impl Watcher for JavaWatcher {
    fn look(&mut self, look: &mut Look<'_>) -> Nanos {
        if look.now >= self.survey_due {
            self.survey(look.now, look.memory);
        }
        if let Some(Pauses { safepoints, finder }) = &mut self.pauses
            && let Some(totals) = safepoints.read(look.memory)
        {
            for pause in finder.look(totals, look.now) {
                self.busy_until = look.now + CALM_AFTER;
                tell(pause, look);
            }
        }
        match self.pauses {
            Some(_) if look.now < self.busy_until => BUSY_INTERVAL,
            Some(_) => CALM_INTERVAL,
            None => (self.survey_due - look.now).max(CALM_INTERVAL),
        }
    }

    fn last_look(&mut self, look: &mut Look<'_>) {
        self.survey_due = look.now;
        self.look(look);
        if let Some(Pauses { safepoints, finder }) = &self.pauses
            && let Some(pause) =
                safepoints.read(look.memory).and_then(|all| finder.open_pause(&all))
        {
            tell(pause, look);
        }
    }
}

fn tell(pause: Pause, look: &mut Look<'_>) {
    let event = Event { time: look.now, cpu: Cpu(0), kind: EventKind::Pause(Arc::new(pause)) };
    look.sightings.push(Sighting { event, stacks: Vec::new() });
}
