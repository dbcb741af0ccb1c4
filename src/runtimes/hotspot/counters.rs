//! Finds the counters that a JVM keeps for `jstat`, in its own memory.

use rustc_hash::FxHashMap;

use super::tables::{Missing, Tables, c_string};
use crate::symbols::Memory;

const MAX_COUNTERS: u64 = 4096;

/// The address of each counter's value, by its name.
pub fn find(tables: &Tables, memory: &dyn Memory) -> Result<FxHashMap<String, u64>, Missing> {
    let prologue = tables.field("PerfMemory::_prologue")?;
    let first_entry = tables.field("PerfDataPrologue::entry_offset")?;
    let count = tables.field("PerfDataPrologue::num_entries")?;
    let length = tables.field("PerfDataEntry::entry_length")?;
    let name = tables.field("PerfDataEntry::name_offset")?;
    let value = tables.field("PerfDataEntry::data_offset")?;

    let read = || {
        let prologue = prologue.pointer_of(0, memory)?;
        let mut entry = prologue.checked_add(first_entry.of(prologue, memory)?)?;
        let mut counters = FxHashMap::default();
        for _ in 0..count.of(prologue, memory)?.min(MAX_COUNTERS) {
            let name = c_string(entry.checked_add(name.of(entry, memory)?)?, memory)?;
            counters.insert(name, entry.checked_add(value.of(entry, memory)?)?);
            entry = entry.checked_add(length.of(entry, memory)?)?;
        }
        Some(counters)
    };
    read().ok_or_else(|| Missing("its counters, as with -XX:-UsePerfData".into()))
}
