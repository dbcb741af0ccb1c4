//! The runtime's list of all goroutines, `allgs`.

use super::code::Code;
use super::goroutine::{Goroutine, word_at};
use super::layout::GoroutineLayout;
use crate::model::TaskId;
use crate::symbols::Memory;

/// Those beyond this number are not seen.
pub const MAX_GOROUTINES: usize = 4 << 20;
/// The list never has room for more.
const MAX_CAPACITY: u64 = 1 << 32;
/// Goroutines that are no further apart are read with one system call.
const MAX_GAP_BYTES: u64 = 2048;
const MAX_SPAN_BYTES: u64 = 64 << 10;

pub struct AllGoroutines {
    /// The address of the slice.
    variable: u64,
    /// The runtime only appends to it, and reuses a goroutine that has ended in its place.
    addresses: Vec<u64>,
}

struct Slice {
    start: u64,
    length: usize,
}

impl Slice {
    fn read(memory: &dyn Memory, variable: u64) -> Option<Self> {
        let header = memory.bytes(variable, 24)?;
        let length = word_at(&header, 8)?;
        let is_plausible = (1..MAX_CAPACITY).contains(&length)
            && (1..MAX_CAPACITY).contains(&word_at(&header, 16)?);
        is_plausible.then_some(Self { start: word_at(&header, 0)?, length: length as usize })
    }
}

impl AllGoroutines {
    /// Of the variables that the function which appends to the list refers to, it is the slice that
    /// begins with the main goroutine.
    pub fn find(memory: &dyn Memory, layout: &GoroutineLayout, code: &Code) -> Option<Self> {
        let first_id = |variable| {
            let first = memory.word(Slice::read(memory, variable)?.start)?;
            let points_to_itself = memory.word(first.checked_add(layout.saved_self)?)? == first;
            memory.word(first.checked_add(layout.id)?).filter(|_| points_to_itself).map(TaskId)
        };
        let mut candidates = code.globals_of("runtime.allgadd").into_iter();
        let variable = candidates.find(|&variable| first_id(variable) == Some(TaskId(1)))?;
        Some(Self { variable, addresses: Vec::new() })
    }

    /// Learns of new goroutines, and returns the length of the whole list.
    pub fn update(&mut self, memory: &dyn Memory, layout: &GoroutineLayout) -> Option<usize> {
        let slice = Slice::read(memory, self.variable)?;
        let known = self.addresses.len();
        let new = slice.length.min(MAX_GOROUTINES).saturating_sub(known);
        if new > 0 {
            let bytes = memory.bytes(slice.start.checked_add(8 * known as u64)?, 8 * new)?;
            let addresses = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            self.addresses.extend(addresses);
            // The list may have been read as it grew. What is left out now is read again next time.
            let is_goroutine =
                |at: u64| memory.word(at.wrapping_add(layout.saved_self)) == Some(at);
            if !self.addresses.last().is_some_and(|&last| is_goroutine(last)) {
                self.addresses.pop();
                if !self.addresses.last().is_some_and(|&last| is_goroutine(last)) {
                    self.addresses.truncate(known);
                }
            }
        }
        Some(slice.length)
    }

    pub fn len(&self) -> usize {
        self.addresses.len()
    }

    /// The goroutines at these places in the list, in any order.
    pub fn read(
        &self,
        memory: &dyn Memory,
        layout: &GoroutineLayout,
        indexes: impl Iterator<Item = usize>,
    ) -> Vec<(usize, Goroutine)> {
        let mut indexes: Vec<usize> = indexes.collect();
        indexes.sort_unstable_by_key(|&index| self.addresses[index]);
        let mut goroutines = Vec::with_capacity(indexes.len());
        let are_near = |&a: &usize, &b: &usize| {
            let [a, b] = [self.addresses[a], self.addresses[b]];
            b - a <= MAX_GAP_BYTES && a / MAX_SPAN_BYTES == b / MAX_SPAN_BYTES
        };
        let bytes_each = layout.bytes();
        for neighbours in indexes.chunk_by(are_near) {
            let start = self.addresses[neighbours[0]];
            let last = self.addresses[neighbours[neighbours.len() - 1]];
            let Some(bytes) = memory.bytes(start, (last - start) as usize + bytes_each) else {
                continue;
            };
            for &index in neighbours {
                let address = self.addresses[index];
                let parsed =
                    Goroutine::parse(&bytes[(address - start) as usize..], layout, address);
                goroutines.extend(parsed.map(|goroutine| (index, goroutine)));
            }
        }
        goroutines
    }
}
