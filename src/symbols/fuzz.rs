//! The way in for elf.rs and maps.rs in fuzz/fuzz_targets.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::binary::Binary;
use super::cursor::Cursor;
use super::elf::Elf;
use super::perf_map::Functions;
use super::{LinkAddress, Mapping, Memory, Notices, Registers};

/// Memory that begins at address 0.
struct Flat<'a>(&'a [u8]);

impl Memory for Flat<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        self.0.get(address as usize..)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}

/// Names and unwinds addresses throughout a binary's code, and lets `examine` read it too.
pub fn binary(bytes: &[u8], examine: fn(&Binary)) {
    let mut file = File::from(memfd_create("fuzzed", MFdFlags::empty()).unwrap());
    file.write_all(bytes).unwrap();
    let binary = Binary::new(Path::new("fuzzed"), Elf::new(file), &[], Notices::default());
    examine(&binary);
    binary.code_displacement(0..4096);
    let Some(text) = binary.elf().and_then(|elf| elf.section(".text")) else { return };
    let cursor = Cursor::returned(Registers::from_saved(&[64; 40]));
    for eighth in 0..8 {
        let address = LinkAddress::new(text.address.get().wrapping_add(text.size / 8 * eighth));
        binary.loads(address);
        binary.function_start(address);
        binary.step_by_table(address, &cursor, &Flat(bytes));
        binary.step_by_instructions(address, &cursor, &Flat(bytes));
        binary.step_by_instructions(address, &Cursor::interrupted(cursor.registers), &Flat(bytes));
        binary.is_return_address(address);
        binary.sources(address, true);
    }
}

/// Reads text as /proc/PID/maps, and as a perf map that grows.
pub fn maps(bytes: &[u8]) {
    bytes.split(|&byte| byte == b'\n').for_each(|line| _ = Mapping::parse(line));
    let mut functions = Functions::default();
    functions.read(&bytes[..bytes.len() / 2]);
    functions.read(&bytes[functions.bytes_read as usize..]);
    [0, 0x100, u64::MAX].into_iter().for_each(|address| _ = functions.name(address));
}
