//! Lists a JVM's threads, and reads what each is called and what it waits for.
//!
//! A thread is the address of its `JavaThread`. Its id is the one of the JVM's own PID namespace.

use std::ops::Range;

use super::heap::{Heap, Strings};
use super::tables::{Field, Missing, Tables};
use crate::model::Tid;
use crate::symbols::Memory;

const MAX_THREADS: u64 = 1 << 16;
/// So many threads are searched before all are read again.
const NEWEST_THREADS: usize = 32;
const THREAD_CLASS: &str = "java.lang.Thread";
/// More than any JVM's limit on the locks that a thread holds without a monitor.
const MAX_LIGHT_LOCKS: u64 = 16;

/// Where things are in a `JavaThread`.
pub struct ThreadLayout {
    pub bytes: u64,
    pub last_java_sp: u64,
    pub pending_monitor: Field,
    pub waiting_monitor: Field,
    /// The handle of its `java.lang.Thread`.
    pub object: Field,
    pub in_object: ObjectLayout,
    list: Field,
    list_length: Field,
    list_items: Field,
    native: Field,
    native_id: Field,
    native_pthread: Field,
    stack_base: Field,
    stack_size: Field,
    /// Newer JVMs name a monitor's owner by this number.
    owner_id: Option<Field>,
    light_locks: Option<LightLocks>,
    strings: Strings,
}

/// Where things are in a `java.lang.Thread`.
pub struct ObjectLayout {
    name: u64,
    pub blocker: u64,
    /// The address of its `JavaThread`.
    pub thread: u64,
    /// Newer JVMs keep the status in another object, which this field refers to.
    pub status_holder: Option<u64>,
    pub status: u64,
}

/// The stack of the objects that a thread has locked without a monitor.
#[derive(Clone, Copy)]
struct LightLocks {
    stack: Field,
    /// It counts from the start of the thread.
    top: Field,
    first: Field,
}

/// What stays the same for as long as a thread lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JavaThread {
    pub address: u64,
    pub tid: Tid,
    pub stack: Range<u64>,
    pub owner_id: Option<u64>,
}

impl ThreadLayout {
    pub fn new(tables: &Tables, heap: &Heap, memory: &dyn Memory) -> Result<Self, Missing> {
        let of_thread = |name: &str| {
            tables.any_field(&[&format!("JavaThread::{name}"), &format!("Thread::{name}")])
        };
        let light_locks = || {
            Some(LightLocks {
                stack: tables.field("JavaThread::_lock_stack").ok()?,
                top: tables.field("LockStack::_top").ok()?,
                first: tables.field("LockStack::_base[0]").ok()?,
            })
        };
        let anchor = of_thread("_anchor")?;
        Ok(Self {
            bytes: tables.size_of("JavaThread")?,
            last_java_sp: tables.field("JavaFrameAnchor::_last_Java_sp")?.address_in(anchor.offset),
            pending_monitor: of_thread("_current_pending_monitor")?,
            waiting_monitor: of_thread("_current_waiting_monitor")?,
            object: of_thread("_threadObj")?,
            in_object: ObjectLayout::new(heap, memory)?,
            list: tables.field("ThreadsSMRSupport::_java_thread_list")?,
            list_length: tables.field("ThreadsList::_length")?,
            list_items: tables.field("ThreadsList::_threads")?,
            native: of_thread("_osthread")?,
            native_id: tables.field("OSThread::_thread_id")?,
            native_pthread: tables.field("OSThread::_pthread_id")?,
            stack_base: of_thread("_stack_base")?,
            stack_size: of_thread("_stack_size")?,
            owner_id: tables.field("JavaThread::_monitor_owner_id").ok(),
            light_locks: light_locks(),
            strings: Strings::new(heap, memory)?,
        })
    }

    /// The oldest comes first.
    pub fn list(&self, memory: &dyn Memory) -> Option<Vec<u64>> {
        let list = self.list.value(memory)?;
        let length = self.list_length.of(list, memory)?.min(MAX_THREADS);
        let bytes = memory.bytes(self.list_items.of(list, memory)?, 8 * length as usize)?;
        let (words, _) = bytes.as_chunks();
        Some(words.iter().copied().map(u64::from_ne_bytes).collect())
    }

    pub fn read(&self, address: u64, memory: &dyn Memory) -> Option<JavaThread> {
        let native = self.native.pointer_of(address, memory)?;
        let stack_base = self.stack_base.of(address, memory)?;
        Some(JavaThread {
            address,
            tid: Tid(memory.u32(self.native_id.address_in(native))?.cast_signed()),
            stack: stack_base.checked_sub(self.stack_size.of(address, memory)?)?..stack_base,
            owner_id: self.owner_id.and_then(|field| field.of(address, memory)),
        })
    }

    /// The address of the C library's record of a thread.
    pub fn pthread(&self, thread: u64, memory: &dyn Memory) -> Option<u64> {
        self.native_pthread.pointer_of(self.native.pointer_of(thread, memory)?, memory)
    }

    pub fn object_of(&self, heap: &Heap, thread: u64, memory: &dyn Memory) -> Option<u64> {
        heap.through_handle(self.object.address_in(thread), memory)
    }

    pub fn name(&self, heap: &Heap, thread: u64, memory: &dyn Memory) -> Option<String> {
        let object = self.object_of(heap, thread, memory)?;
        // What is left where an object has moved from may be anything.
        memory.word(object.wrapping_add(self.in_object.thread)).filter(|&own| own == thread)?;
        self.strings.text(heap, heap.through_field(object, self.in_object.name, memory)?, memory)
    }

    /// The object that a parked thread says it waits for.
    pub fn blocker(&self, heap: &Heap, thread: u64, memory: &dyn Memory) -> Option<u64> {
        heap.through_field(self.object_of(heap, thread, memory)?, self.in_object.blocker, memory)
    }

    pub fn status(&self, heap: &Heap, thread: u64, memory: &dyn Memory) -> Option<u32> {
        let mut holder = self.object_of(heap, thread, memory)?;
        if let Some(field) = self.in_object.status_holder {
            holder = heap.through_field(holder, field, memory)?;
        }
        memory.u32(holder.wrapping_add(self.in_object.status))
    }

    /// Whether a thread took an object's lock before that had a monitor.
    pub fn holds_lightly(&self, thread: u64, object: u64, memory: &dyn Memory) -> bool {
        let Some(LightLocks { stack, top, first }) = self.light_locks else { return false };
        let stack = stack.address_in(thread);
        let end = thread.wrapping_add(top.of(stack, memory).unwrap_or_default());
        let mut slots = (first.address_in(stack)..end).step_by(8).take(MAX_LIGHT_LOCKS as usize);
        slots.any(|slot| memory.word(slot) == Some(object))
    }
}

impl ObjectLayout {
    fn new(heap: &Heap, memory: &dyn Memory) -> Result<Self, Missing> {
        let field = |name| heap.field(THREAD_CLASS, name, memory);
        let status_holder = field("holder").ok();
        let status_class = match status_holder {
            Some(_) => "java.lang.Thread$FieldHolder",
            None => THREAD_CLASS,
        };
        Ok(Self {
            name: field("name")?,
            blocker: field("parkBlocker")?,
            thread: field("eetop")?,
            status_holder,
            status: heap.field(status_class, "threadStatus", memory)?,
        })
    }
}

/// The threads that were last seen. Each is read again before it is believed.
#[derive(Default)]
pub struct KnownThreads {
    /// The JVM's list, as it was when all were last read.
    listed: Vec<u64>,
    threads: Vec<JavaThread>,
}

impl KnownThreads {
    pub fn find(
        &mut self,
        layout: &ThreadLayout,
        memory: &dyn Memory,
        is_wanted: impl Fn(&JavaThread) -> bool,
    ) -> Option<JavaThread> {
        let read = |address| layout.read(address, memory).filter(&is_wanted);
        let mut known = self.threads.iter().filter(|thread| is_wanted(thread));
        let is_stale = match known.next() {
            Some(thread) => match read(thread.address) {
                Some(current) => return Some(current),
                None => true,
            },
            None => false,
        };
        let listed = layout.list(memory)?;
        // A new thread is at the end, and may lie where one that has ended did.
        if let Some(newest) = listed.iter().rev().take(NEWEST_THREADS).find_map(|&at| read(at)) {
            self.threads.retain(|thread| thread.address != newest.address && !is_wanted(thread));
            self.threads.push(newest.clone());
            if self.threads.len() <= 2 * listed.len() {
                return Some(newest);
            }
        } else if listed == self.listed && !is_stale {
            return None;
        }
        self.threads = listed.iter().filter_map(|&address| layout.read(address, memory)).collect();
        self.listed = listed;
        self.threads.iter().find(|thread| is_wanted(thread)).cloned()
    }
}
