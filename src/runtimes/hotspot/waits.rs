//! Tells from a note which lock or signal a thread waits for, and who holds it.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::identities::Identities;
use super::note::{Awaited, Note};
use super::objects::{OWNABLE_CLASS, Objects};
use super::process::JavaProcess;
use super::threads::{JavaThread, KnownThreads};
use crate::model::{Address, Layout, Tid};
use crate::runtimes::threads::{RawNote, RuntimeWait, ThreadReader, Waiter};
use crate::symbols::Memory;

/// Past this many classes or names, they are forgotten.
const REMEMBERED: usize = 1 << 16;
/// A monitor has this for its owner if that took the lock before there was a monitor.
const ANONYMOUS_OWNER: u64 = 1;

/// The classes of `java.util.concurrent` that several threads park on, without their package.
const BLOCKERS: [(&str, Layout); 6] = [
    ("locks.ReentrantLock$Sync", Layout::OwnedLock),
    ("locks.ReentrantReadWriteLock$Sync", Layout::SharedLock),
    ("locks.StampedLock", Layout::SharedLock),
    ("Semaphore$Sync", Layout::Permits),
    ("locks.AbstractQueuedSynchronizer$ConditionObject", Layout::Condition),
    ("locks.AbstractQueuedLongSynchronizer$ConditionObject", Layout::Condition),
];

struct Class {
    /// Without its package.
    name: String,
    as_blocker: Option<Layout>,
    /// It has a field for the thread that holds it.
    is_ownable: bool,
    is_thread: bool,
}

pub struct JavaThreads {
    process: Arc<JavaProcess>,
    reader: WaitReader,
}

#[derive(Default)]
pub struct WaitReader {
    threads: KnownThreads,
    identities: Identities,
    classes: FxHashMap<u32, Arc<Class>>,
    names: FxHashMap<Address, String>,
}

impl JavaThreads {
    pub fn new(process: Arc<JavaProcess>) -> Self {
        Self { process, reader: WaitReader::default() }
    }
}

impl ThreadReader for JavaThreads {
    fn name(&mut self, own_tid: Tid, comm: &str, memory: &dyn Memory) -> Option<String> {
        self.reader.name(self.process.objects(memory)?, own_tid, comm, memory)
    }

    fn noted_wait(
        &mut self,
        waiter: Waiter,
        note: &RawNote,
        memory: &dyn Memory,
    ) -> Option<RuntimeWait> {
        self.reader.explain(self.process.objects(memory)?, waiter, Note::from_kernel(note)?, memory)
    }

    fn present_wait(
        &mut self,
        waiter: Waiter,
        own_tid: Tid,
        memory: &dyn Memory,
    ) -> Option<RuntimeWait> {
        let objects = self.process.objects(memory)?;
        let note = self.reader.present_note(
            objects,
            &self.process.variables,
            own_tid,
            waiter.futex,
            memory,
        )?;
        self.reader.explain(objects, waiter, note, memory)
    }

    fn lock_name(&self, lock: Address) -> Option<String> {
        self.reader.lock_name(lock)
    }
}

impl WaitReader {
    pub fn name(
        &mut self,
        objects: &Objects,
        own_tid: Tid,
        comm: &str,
        memory: &dyn Memory,
    ) -> Option<String> {
        let Objects { heap, threads, .. } = objects;
        let thread = self.threads.find(threads, memory, |thread| thread.tid == own_tid)?;
        let was_still = heap.is_at_rest(memory);
        let name = threads.name(heap, thread.address, memory).filter(|name| !name.is_empty())?;
        // The name of an object that may have moved is believed only if the kernel's bears it out.
        let whole_characters = comm.trim_end_matches(char::REPLACEMENT_CHARACTER);
        (was_still || name.starts_with(whole_characters) || name == "main").then_some(name)
    }

    pub fn lock_name(&self, lock: Address) -> Option<String> {
        self.names.get(&lock).cloned()
    }

    pub fn present_note(
        &mut self,
        objects: &Objects,
        variables: &Range<u64>,
        own_tid: Tid,
        futex: Address,
        memory: &dyn Memory,
    ) -> Option<Note> {
        let thread = self.threads.find(&objects.threads, memory, |thread| thread.tid == own_tid)?;
        Note::read(objects, variables, thread.address, futex.0, memory)
    }

    /// `None` for a future or the like, for which the thread's own futex stands well enough.
    pub fn explain(
        &mut self,
        objects: &Objects,
        waiter: Waiter,
        mut note: Note,
        memory: &dyn Memory,
    ) -> Option<RuntimeWait> {
        match note.awaited {
            Awaited::Safepoint => return Some(RuntimeWait::Pause),
            Awaited::Time => return Some(RuntimeWait::Sleep),
            Awaited::Blocker => note.address &= objects.heap.place_mask,
            Awaited::Monitor | Awaited::Notice => {}
        }
        let class = self.class(objects, note.class, memory);
        let (layout, owner) = match note.awaited {
            Awaited::Monitor => (Layout::Monitor, self.monitor_owner(objects, &note, memory)),
            Awaited::Notice if class.as_ref()?.is_thread => (Layout::Completion, None),
            Awaited::Notice => (Layout::Condition, None),
            _ => {
                let class = class.as_ref()?;
                let is_held = class.is_ownable && note.owner != 0;
                let layout = class.as_blocker.or(is_held.then_some(Layout::OwnedLock))?;
                let find_owner = || {
                    self.threads.find(&objects.threads, memory, |each| each.address == note.owner)
                };
                (layout, is_held.then(find_owner).flatten().map(|owner| owner.tid))
            }
        };
        let is_elsewhere = |other| {
            waits_elsewhere(&mut self.threads, objects, &note, [waiter.futex, other], memory)
        };
        let address = self.identities.of(&note, waiter, is_elsewhere);
        if let Some(class) = class.filter(|_| !self.names.contains_key(&address)) {
            if self.names.len() >= REMEMBERED {
                self.names.clear();
            }
            self.names.insert(address, name_of(objects, &note, &class, memory));
        }
        Some(RuntimeWait::Object { address, layout, owner })
    }

    fn class(&mut self, objects: &Objects, number: u32, memory: &dyn Memory) -> Option<Arc<Class>> {
        if let Some(class) = self.classes.get(&number) {
            return Some(Arc::clone(class));
        }
        let lineage = objects.heap.lineage(objects.heap.class_numbered(number)?, memory);
        let extends = |name: &str| lineage.iter().any(|own| own == name);
        let is_blocker =
            |(name, _): &&(&str, Layout)| extends(&format!("java.util.concurrent.{name}"));
        let class = Arc::new(Class {
            name: without_package(lineage.first().filter(|_| extends("java.lang.Object"))?).into(),
            as_blocker: BLOCKERS.iter().find(is_blocker).map(|&(_, layout)| layout),
            is_ownable: extends(OWNABLE_CLASS),
            is_thread: extends("java.lang.Thread"),
        });
        if self.classes.len() >= REMEMBERED {
            self.classes.clear();
        }
        self.classes.insert(number, Arc::clone(&class));
        Some(class)
    }

    /// A monitor names its owner by a number, by its address, or by an address in its stack.
    fn monitor_owner(
        &mut self,
        objects: &Objects,
        note: &Note,
        memory: &dyn Memory,
    ) -> Option<Tid> {
        let layout = &objects.threads;
        let owner = match note.owner {
            0 => return None,
            ANONYMOUS_OWNER => {
                // An owner puts its name there before it lets go, so this is still the same one.
                objects.monitor_owner.of(note.address, memory).filter(|&now| now == note.owner)?;
                let object = monitor_object(objects, note.address, memory)?;
                let mut threads = layout.list(memory)?.into_iter();
                let holder =
                    threads.find(|&thread| layout.holds_lightly(thread, object, memory))?;
                layout.read(holder, memory)?
            }
            named => self.threads.find(layout, memory, |thread| match thread.owner_id {
                Some(id) => id == named,
                None => thread.address == named || thread.stack.contains(&named),
            })?,
        };
        Some(owner.tid)
    }
}

fn monitor_object(objects: &Objects, monitor: u64, memory: &dyn Memory) -> Option<u64> {
    objects.heap.through_handle(objects.monitor_object.address_in(monitor), memory)
}

/// Whether a second thread is parked on another object of a note's class than the first, which the
/// note is of. Each is known by its futex, which is part of its `JavaThread`.
fn waits_elsewhere(
    known: &mut KnownThreads,
    objects: &Objects,
    note: &Note,
    futexes: [Address; 2],
    memory: &dyn Memory,
) -> bool {
    let Objects { heap, threads, .. } = objects;
    let [own, other] = futexes.map(|Address(futex)| {
        let has_futex = |thread: &JavaThread| futex.wrapping_sub(thread.address) < threads.bytes;
        let blocker =
            threads.blocker(heap, known.find(threads, memory, has_futex)?.address, memory)?;
        (heap.class_number(blocker, memory)? == note.class).then_some(blocker & heap.place_mask)
    });
    // The note's address is out of date after a further collection.
    let noted = Some(note.address).filter(|_| memory.u32(heap.collections) == Some(note.epoch));
    other.zip(noted.or(own)).is_some_and(|(other, own)| other != own)
}

/// `Ledger` or `Ledger.class` for a monitor, and `ReentrantLock` for the inner class of one.
fn name_of(objects: &Objects, note: &Note, class: &Class, memory: &dyn Memory) -> String {
    let heap = &objects.heap;
    let mirrored = || {
        let mirror = monitor_object(objects, note.address, memory)?;
        heap.class_number(mirror, memory).filter(|&number| number == note.class)?;
        let name = heap.classes.name(heap.mirrored_class(mirror, memory)?, memory)?;
        Some(format!("{}.class", without_package(&name)))
    };
    match (note.awaited, class.as_blocker) {
        (Awaited::Blocker, Some(Layout::Condition)) => "Condition".into(),
        (Awaited::Blocker, Some(_)) => class.name.split('$').next().unwrap_or_default().into(),
        _ if class.name == "Class" => mirrored().unwrap_or_else(|| class.name.clone()),
        _ => class.name.clone(),
    }
}

fn without_package(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or_default()
}
