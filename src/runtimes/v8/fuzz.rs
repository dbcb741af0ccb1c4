//! The way in for v8.rs in fuzz/fuzz_targets.
//!
//! Random memory would fail the first check of a type, so the input damages a real snapshot.

use std::sync::LazyLock;

use super::fixtures::{SNAPSHOTS, Saved};
use super::frames::{Frame, FrameReader};

static SAVED: LazyLock<[Saved; 4]> = LazyLock::new(|| SNAPSHOTS.map(Saved::parse));

/// The first byte picks the version. Each five bytes after it change a byte of memory, or copy a
/// word from one place to another.
pub fn frames(input: &[u8]) {
    let Some((&choice, changes)) = input.split_first() else { return };
    let sound = &SAVED[usize::from(choice) % SAVED.len()];
    let addresses: Vec<u64> = sound.memory.bytes.keys().copied().collect();
    let address = |index| addresses[usize::from(u16::from_le_bytes(index)) % addresses.len()];

    let may_be_callers = choice & 0x80 != 0;
    let nearest_call = sound.frames.iter().find_map(|frame| frame.compiled_at);
    let changed = |&frame: &Frame| Frame { may_be_callers, nearest_call, ..frame };
    let mut damaged = Saved {
        constants: sound.constants.clone(),
        frames: sound.frames.iter().map(changed).collect(),
        memory: sound.memory.clone(),
    };
    let (changes, _) = changes.as_chunks();
    for &[to_low, to_high, from_low, from_high, value] in changes {
        let to = address([to_low, to_high]);
        if from_high < 0x80 {
            damaged.memory.bytes.insert(to, value);
            continue;
        }
        let from = address([from_low, value]) & !7;
        for offset in 0..8 {
            let byte = sound.memory.bytes.get(&(from + offset)).copied().unwrap_or(0);
            damaged.memory.bytes.insert((to & !7) + offset, byte);
        }
    }

    // The later readings meet what the earlier ones have left in the caches.
    let mut reader = FrameReader::default();
    for now in [&damaged.memory, &sound.memory, &damaged.memory] {
        damaged.read_with(&mut reader, now);
    }
}
