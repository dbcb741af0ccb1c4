//! Snapshots of the stack of tests/workloads/tiers.js, with all the memory that its reading needs.
//!
//! Each line is `constant NAME VALUE`, `frame SP FP [ADDRESS]` or `memory ADDRESS BYTES`. All but
//! the constants are hexadecimal.

use std::collections::BTreeMap;

use super::constants::Constants;
use super::frames::{Frame, FrameReader, Meaning};
use super::heap::Heap;
use super::layout::Layout;
use crate::symbols::Memory;

pub const SNAPSHOTS: [&str; 4] = [
    include_str!("../../../tests/fixtures/v8/node20.txt"),
    include_str!("../../../tests/fixtures/v8/node22.txt"),
    include_str!("../../../tests/fixtures/v8/node24.txt"),
    include_str!("../../../tests/fixtures/v8/node26.txt"),
];

#[derive(Clone, Default)]
pub struct SavedMemory {
    pub bytes: BTreeMap<u64, u8>,
}

impl Memory for SavedMemory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_le_bytes(bytes))
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        for (offset, byte) in bytes.iter_mut().enumerate() {
            *byte = *self.bytes.get(&address.checked_add(offset as u64)?)?;
        }
        Some(())
    }
}

#[derive(Default)]
pub struct Saved {
    pub constants: Constants,
    /// The innermost comes first.
    pub frames: Vec<Frame>,
    pub memory: SavedMemory,
}

impl Saved {
    pub fn parse(text: &str) -> Self {
        let hex = |digits: &str| u64::from_str_radix(digits, 16).unwrap();
        let mut saved = Self::default();
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["constant", name, value] => {
                    saved.constants.by_name.insert(name.into(), value.parse().unwrap());
                }
                ["frame", sp, fp, ref address @ ..] => saved.frames.push(Frame {
                    compiled_at: address.first().copied().map(hex),
                    sp: hex(sp),
                    fp: hex(fp),
                    may_be_callers: false,
                    nearest_call: None,
                }),
                ["memory", address, digits] => {
                    let starts = (0..digits.len()).step_by(2);
                    let bytes = starts.map(|start| hex(&digits[start..start + 2]) as u8);
                    saved.memory.bytes.extend((hex(address)..).zip(bytes));
                }
                _ => panic!("a snapshot has the line {line}"),
            }
        }
        saved
    }

    /// Reads the saved frames, as if the heap had come to be `now`.
    pub fn read_with(&self, reader: &mut FrameReader, now: &dyn Memory) -> Vec<Meaning> {
        let layout = Layout::of(&self.constants).unwrap();
        let heap = Heap { memory: now, layout: &layout };
        self.frames.iter().map(|&frame| reader.read(heap, frame, &self.memory)).collect()
    }
}
