//! MiniDebugInfo: a small ELF file with the symbols of a stripped binary, packed into a section of
//! that binary. Fedora, RHEL and their relatives build all their packages with it.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use lzma_rust2::XzReader;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::elf::Elf;

pub const SECTION: &str = ".gnu_debugdata";
const MAX_PACKED_BYTES: u64 = 64 << 20;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
/// Symbols pack to about a tenth. The smallest files are mostly padding, which packs far better.
const MAX_EXPANSION: u64 = 100;
const SMALL_FILE_BYTES: u64 = 4 << 20;
/// It is enough for the largest dictionary that xz's presets use.
const MAX_DECODER_KIB: u32 = 128 << 10;

/// `None` if the binary has none.
pub fn unpack(binary: &Elf) -> Result<Option<Elf>> {
    let packed = binary.contents_within(SECTION, MAX_PACKED_BYTES)?;
    if packed.is_empty() {
        return Ok(None);
    }
    let room = (packed.len() as u64 * MAX_EXPANSION).clamp(SMALL_FILE_BYTES, MAX_UNPACKED_BYTES);
    let mut file = File::from(memfd_create("symbols", MFdFlags::MFD_CLOEXEC)?);
    let reader = XzReader::new_mem_limit(&packed[..], false, MAX_DECODER_KIB);
    let size = io::copy(&mut reader.take(room + 1), &mut file);
    let size = size.with_context(|| format!("its {SECTION} cannot be unpacked"))?;
    ensure!(size <= room, "its {SECTION} is too large");
    Elf::new(file).map(Some).with_context(|| format!("its {SECTION} is damaged"))
}
