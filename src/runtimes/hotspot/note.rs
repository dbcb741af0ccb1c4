//! What a thread waits for, as bpf/runtimes/hotspot.h notes it when the thread blocks.

use std::ops::Range;

use super::objects::Objects;
use crate::runtimes::threads::RawNote;
use crate::symbols::Memory;

/// The status of a `java.lang.Thread` in `Thread.sleep`.
const SLEEPING: u32 = 0xe1;
/// The kind is in these bits of the address.
const KIND_BITS: u64 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    /// The end of a safepoint.
    Safepoint,
    /// The end of `Thread.sleep`.
    Time,
    /// A monitor's lock.
    Monitor,
    /// A notice on a monitor, in `Object.wait`.
    Notice,
    /// Whatever object was given to `LockSupport.park`.
    Blocker,
}

/// In the order of `enum hotspot_awaited`, from 1.
const KINDS: [Awaited; 5] =
    [Awaited::Safepoint, Awaited::Time, Awaited::Monitor, Awaited::Notice, Awaited::Blocker];

#[derive(Clone, Copy, Debug)]
pub struct Note {
    pub awaited: Awaited,
    /// Of the monitor or the blocker.
    pub address: u64,
    /// The number of the blocker's class, or that of the monitor's object.
    pub class: u32,
    /// As the monitor names it. For a blocker it is a thread, and means nothing unless that is a lock.
    pub owner: u64,
    /// The number of collections so far.
    pub epoch: u32,
}

impl Note {
    pub fn from_kernel(raw: &RawNote) -> Option<Self> {
        let [class, address_low, address_high, owner_low, owner_high, epoch] = *raw;
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let tagged = join(address_low, address_high);
        Some(Self {
            awaited: *KINDS.get((tagged & KIND_BITS).checked_sub(1)? as usize)?,
            address: tagged & !KIND_BITS,
            class,
            owner: join(owner_low, owner_high),
            epoch,
        })
    }

    /// Does as the kernel does, for a thread that is blocked on a futex now. `variables` are the
    /// addresses of libjvm's own.
    pub fn read(
        objects: &Objects,
        variables: &Range<u64>,
        thread: u64,
        futex: u64,
        memory: &dyn Memory,
    ) -> Option<Self> {
        let Objects { heap, threads, .. } = objects;
        memory.word(thread.wrapping_add(threads.last_java_sp)).filter(|&sp| sp != 0)?;
        let bare = |awaited| Self { awaited, address: 0, class: 0, owner: 0, epoch: 0 };
        if variables.contains(&futex) {
            return Some(bare(Awaited::Safepoint));
        }
        let epoch = memory.u32(heap.collections)?;
        let pending = threads.pending_monitor.pointer_of(thread, memory);
        if let Some(monitor) =
            pending.or_else(|| threads.waiting_monitor.pointer_of(thread, memory))
        {
            let object = heap.through_handle(objects.monitor_object.address_in(monitor), memory);
            return Some(Self {
                awaited: if pending.is_some() { Awaited::Monitor } else { Awaited::Notice },
                address: monitor,
                class: object.and_then(|object| heap.class_number(object, memory)).unwrap_or(0),
                owner: objects.monitor_owner.of(monitor, memory)?,
                epoch,
            });
        }
        if futex.wrapping_sub(thread) >= threads.bytes {
            return (threads.status(heap, thread, memory)? == SLEEPING)
                .then(|| bare(Awaited::Time));
        }
        let blocker = threads.blocker(heap, thread, memory)?;
        let owner = heap.through_field(blocker, objects.lock_owner, memory);
        let owner =
            owner.and_then(|owner| memory.word(owner.wrapping_add(threads.in_object.thread)));
        Some(Self {
            awaited: Awaited::Blocker,
            address: blocker,
            class: heap.class_number(blocker, memory)?,
            owner: owner.unwrap_or(0),
            epoch,
        })
    }
}
