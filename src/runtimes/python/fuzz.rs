//! The way in for python.rs and elf.rs in fuzz/fuzz_targets.

use std::path::Path;
use std::sync::Arc;

use super::build::PythonBuild;
use super::process::PythonProcess;
use super::{collector, layouts};
use crate::runtimes::RuntimeProcess;
use crate::symbols::{Binary, Memory, Notices, Registers, Snapshot, UserStack};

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
    let runtime = PythonProcess { binary, bias: 0, address: 0, layout };
    let snapshot = Snapshot {
        registers: Registers::default(),
        memory: &memory,
        live_memory: &memory,
        first_sp: 0,
        newborn: false,
        thread_pointer: 0,
        runtime_thread: (choice < 0xf0).then_some(0),
    };
    runtime.add_frames(&snapshot, &mut UserStack::default());
    runtime.gil_around(0, snapshot.memory);
}

/// Looks for an interpreter in a binary, and reads the notes that place its collector's probes.
pub fn binary(binary: &Binary) {
    PythonBuild::of(binary);
    binary.elf().map(collector::static_probes);
}
