//! The runtime's own record of how long each garbage collection has stopped the world.

use super::code::Code;
use crate::model::Nanos;
use crate::symbols::Memory;

/// `memstats.pause_ns` is a ring of this many lengths. `pause_end`, a ring of times, follows it.
const RING_LENGTH: usize = 256;
const RING_BYTES: u64 = 8 * RING_LENGTH as u64;
const NEARBY_REFERENCES: usize = 8;

pub struct Pauses {
    address: u64,
    /// The ends of the collections, as they were at the last look.
    ends: Vec<[u8; 8]>,
}

impl Pauses {
    /// The function that ends a collection refers to both rings and to the total that precedes them,
    /// all within a few instructions.
    pub fn find(memory: &dyn Memory, code: &Code) -> Option<Self> {
        let globals = code.globals_of("runtime.gcMarkTermination");
        let mut lengths = Vec::new();
        for nearby in globals.windows(NEARBY_REFERENCES) {
            let has_neighbours = |address: &&u64| {
                nearby.contains(&address.wrapping_add(RING_BYTES))
                    && nearby.contains(&address.wrapping_sub(8))
            };
            lengths.extend(nearby.iter().filter(has_neighbours).copied());
        }
        lengths.sort_unstable();
        lengths.dedup();
        let [address] = lengths[..] else { return None };
        let mut pauses = Self { address, ends: Vec::new() };
        pauses.take_new(memory)?;
        Some(pauses)
    }

    /// Those of the collections that have ended since the last call.
    pub fn take_new(&mut self, memory: &dyn Memory) -> Option<Vec<Nanos>> {
        // The runtime stores a length before its end, so the ends are read first.
        let ends = memory.bytes(self.address.checked_add(RING_BYTES)?, RING_BYTES as usize)?;
        let before = std::mem::replace(&mut self.ends, ends.as_chunks().0.to_vec());
        let new = (0..before.len()).filter(|&index| before[index] != self.ends[index]);
        new.map(|index| memory.word(self.address + 8 * index as u64).map(Nanos)).collect()
    }
}
