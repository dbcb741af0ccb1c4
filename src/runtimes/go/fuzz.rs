//! The way in for go.rs in fuzz/fuzz_targets.

use std::sync::{Arc, LazyLock};

use super::reader::Reader;
use super::saved::{BLOCK_BYTES, SavedMemory, SavedProcess};
use crate::model::Timestamp;

/// Random bytes would never pass for a Go runtime, so the fuzzer damages a real one.
static PROCESS: LazyLock<SavedProcess> = LazyLock::new(|| {
    SavedProcess::load(include_bytes!("../../../tests/fixtures/go/1.26-stripped.json.zst"))
});

/// Each twelve bytes change a word. Half of the changes come after the first sweep.
pub fn sweeps(bytes: &[u8]) {
    let (changes, _) = bytes.as_chunks::<12>();
    let (early, late) = changes.split_at(changes.len() / 2);
    let mut memory = PROCESS.memory.clone();
    change(&mut memory, early);
    let Some(mut reader) = Reader::new(Box::new(Arc::clone(&PROCESS.program)), &memory) else {
        return;
    };
    reader.sweep(&memory, Timestamp(0), 0);
    change(&mut memory, late);
    reader.sweep(&memory, Timestamp(1), 1);
    reader.take_pauses(&memory);
}

/// A change has the index of a block, that of a word in it, a choice, and a value to store or add.
fn change(memory: &mut SavedMemory, changes: &[[u8; 12]]) {
    let mut blocks: Vec<_> = memory.blocks.values_mut().collect();
    for &[low, high, word, choice, ref value @ ..] in changes {
        let block = usize::from(u16::from_le_bytes([low, high])) % blocks.len();
        let (words, _) = blocks[block].as_chunks_mut::<8>();
        let word = &mut words[usize::from(word) % (BLOCK_BYTES as usize / 8)];
        let base = if choice % 2 == 0 { 0 } else { u64::from_le_bytes(*word) };
        *word = base.wrapping_add(u64::from_le_bytes(*value)).to_le_bytes();
    }
}
