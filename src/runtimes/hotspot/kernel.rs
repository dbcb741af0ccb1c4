//! Tells bpf/runtimes/hotspot.h where a JVM keeps things.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::heap::References;
use super::objects::Objects;
use crate::runtimes::interface::{KernelMap, KernelSettings};
use crate::symbols::Memory;

const MAX_PROCESSES: u32 = 1024;
const SETTINGS_MAP: &str = "hotspot_vms";
pub const MAPS: [KernelMap; 1] = [KernelMap { name: SETTINGS_MAP, entries: MAX_PROCESSES }];

/// A C library keeps a thread's specific values within this distance of its record.
const PTHREAD_BYTES: u64 = 4096;
const THREADS_TO_COMPARE: usize = 4;
/// On x86-64 the thread pointer is that record's address. Elsewhere the kernel finds the distance.
const THREAD_POINTER_DISTANCE: u16 = if cfg!(target_arch = "x86_64") { 0 } else { u16::MAX };

/// The bytes of a `struct hotspot_vm`, field by field.
pub fn settings(
    objects: &Objects,
    variables: &Range<u64>,
    memory: &dyn Memory,
) -> Option<KernelSettings> {
    let Objects { heap, threads, .. } = objects;
    let (reference_kind, heap_base, reference_shift) = match heap.references {
        References::Plain => (0, 0, 0),
        References::Narrow { base, shift } => (1, base, shift),
        References::Coloured => (2, 0, 0),
    };
    let addresses = [variables.start, variables.end, heap.collections, heap_base];
    let small_numbers: [u64; 20] = [
        THREAD_POINTER_DISTANCE.into(),
        slot_of_current_thread(objects, memory)?,
        threads.bytes,
        threads.last_java_sp,
        threads.pending_monitor.offset,
        threads.waiting_monitor.offset,
        threads.object.offset,
        threads.in_object.blocker,
        threads.in_object.thread,
        threads.in_object.status_holder.unwrap_or(0),
        threads.in_object.status,
        objects.monitor_object.offset,
        objects.monitor_owner.offset,
        objects.lock_owner,
        heap.class_numbers.offset,
        heap.class_numbers.first_bit.into(),
        reference_kind,
        reference_shift.into(),
        0,
        0,
    ];
    let mut value: Vec<u8> = addresses.into_iter().flat_map(u64::to_ne_bytes).collect();
    for number in small_numbers {
        value.extend(u16::try_from(number).ok()?.to_ne_bytes());
    }
    Some(KernelSettings { map: SETTINGS_MAP, value })
}

/// The JVM keeps the current thread under a key of the C library. This finds how far from the
/// library's record of a thread that is, by looking where most threads have their own address.
fn slot_of_current_thread(objects: &Objects, memory: &dyn Memory) -> Option<u64> {
    let mut votes: FxHashMap<u64, usize> = FxHashMap::default();
    for thread in objects.threads.list(memory)?.into_iter().take(THREADS_TO_COMPARE) {
        let Some(record) = objects.threads.pthread(thread, memory) else { continue };
        for offset in (0..PTHREAD_BYTES).step_by(8) {
            if memory.word(record.wrapping_add(offset)) == Some(thread) {
                *votes.entry(offset).or_default() += 1;
            }
        }
    }
    // glibc also keeps the argument of a thread's first function, further on.
    let best = votes.into_iter().max_by_key(|&(offset, count)| (count, std::cmp::Reverse(offset)));
    best.map(|(offset, _)| offset)
}
