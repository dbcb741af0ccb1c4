//! The way in for python.rs and elf.rs in fuzz/fuzz_targets.

use std::path::Path;
use std::sync::Arc;

use super::{Runtime, collector, layouts};
use crate::symbols::binary::Binary;
use crate::symbols::elf::Elf;
use crate::symbols::place::UserStack;
use crate::symbols::{Memory, Notices, Registers, Snapshot};

/// Every address is mapped, so that the fuzzer need not guess pointers to get anywhere.
struct Repeating<'a>(&'a [[u8; 8]]);

impl Memory for Repeating<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(self.0[(address as usize / 8).checked_rem(self.0.len())?]))
    }
}

/// Reads a thread's frames out of any memory. The first byte picks the version.
pub fn frames(bytes: &[u8]) {
    let Some((&choice, bytes)) = bytes.split_first() else { return };
    let memory = Repeating(bytes.as_chunks().0);
    let published = |at| memory.word(at as u64).map(|offset| offset as u16);
    let Some(layout) = layouts::of(10 + choice % 6, published) else { return };
    let no_file = Err(anyhow::anyhow!("no file"));
    let binary = Arc::new(Binary::new(Path::new("python"), no_file, &[], Notices::default()));
    let runtime = Runtime { binary, bias: 0, address: 0, layout };
    let snapshot = Snapshot {
        registers: Registers::default(),
        memory: &memory,
        first_sp: 0,
        newborn: false,
        thread_pointer: 0,
        python_thread: (choice < 0xf0).then_some(0),
    };
    runtime.add_frames(&snapshot, &[], &mut UserStack::default());
    runtime.gil_around(0, snapshot.memory);
}

/// Reads the notes that place the collector's probes.
pub(in crate::symbols) fn probes(elf: &Elf) {
    collector::static_probes(elf);
}
