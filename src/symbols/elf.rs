//! The headers and sections of an open ELF file.
//!
//! Everything is read, never mapped: the file belongs to somebody else, who may truncate it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use object::elf::{self, CompressionHeader64, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, ReadCache};

use super::LinkAddress;

const MAX_SECTION_BYTES: u64 = 1 << 30;
/// No header, note or table of section names is longer, unless it is damaged.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub struct Elf {
    file: File,
    version: Version,
    segments: Vec<Segment>,
    sections: Vec<Section>,
    pub build_id: Option<Vec<u8>>,
}

/// Changes when a file is written to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    size: u64,
    modified: (i64, i64),
}

impl Version {
    pub fn of(file: &File) -> Result<Self> {
        let meta = file.metadata()?;
        Ok(Self { size: meta.size(), modified: (meta.mtime(), meta.mtime_nsec()) })
    }
}

struct Segment {
    in_file: Range<u64>,
    in_memory: Range<u64>,
    executable: bool,
}

pub struct Section {
    name: Vec<u8>,
    pub address: LinkAddress,
    offset: u64,
    pub size: u64,
    compressed: bool,
}

impl Elf {
    pub fn new(file: File) -> Result<Self> {
        let (version, endian) = (Version::of(&file)?, LittleEndian);
        let data = &ReadCache::new(&file);
        let header = FileHeader64::<LittleEndian>::parse(data).context("it is not 64-bit ELF")?;
        ensure!(header.phnum(endian, data)? as u64 <= MAX_HEADER_BYTES, "its header is damaged");
        let programs = header.program_headers(endian, data)?;
        let range = |start: u64, size| start..start.saturating_add(size);
        let segments = programs
            .iter()
            .filter(|program| program.p_type(endian) == elf::PT_LOAD)
            .map(|program| Segment {
                in_file: range(program.p_offset(endian), program.p_filesz(endian)),
                in_memory: range(program.p_vaddr(endian), program.p_memsz(endian)),
                executable: program.p_flags(endian).contains(elf::PF_X),
            })
            .collect();

        ensure!(header.shnum(endian, data)? as u64 <= MAX_HEADER_BYTES, "its header is damaged");
        let table = header.sections(endian, data)?;
        let (mut sections, mut build_id) = (Vec::new(), None);
        for section in table.iter() {
            let Some((offset, size)) = section.file_range(endian) else { continue };
            let Ok(name) = table.section_name(endian, section) else { continue };
            if name == b".note.gnu.build-id" && size <= MAX_HEADER_BYTES {
                let notes = section.notes(endian, data).ok().flatten();
                build_id = notes.and_then(|mut notes| Some(notes.next().ok()??.desc().to_vec()));
            }
            let address = LinkAddress(section.sh_addr(endian));
            let compressed = section.sh_flags(endian).contains(elf::SHF_COMPRESSED);
            sections.push(Section { name: name.to_vec(), address, offset, size, compressed });
        }
        Ok(Self { file, version, segments, sections, build_id })
    }

    pub fn has_changed(&self) -> bool {
        Version::of(&self.file).ok() != Some(self.version)
    }

    /// What turns an offset in this part of the file, mapped as code, into a link address.
    pub fn code_displacement(&self, mapped: Range<u64>) -> Option<u64> {
        let overlaps = |part: &Range<u64>| part.start < mapped.end && mapped.start < part.end;
        let segment = self.segments.iter().find(|s| s.executable && overlaps(&s.in_file))?;
        Some(segment.in_memory.start.wrapping_sub(segment.in_file.start))
    }

    /// Whether the loader puts anything at this address.
    pub fn loads(&self, address: LinkAddress) -> bool {
        self.segments.iter().any(|segment| segment.in_memory.contains(&address.0))
    }

    /// Where the file has what is loaded at an address.
    pub fn offset_of(&self, LinkAddress(address): LinkAddress) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.in_memory.contains(&address))?;
        let offset = segment.in_file.start.checked_add(address - segment.in_memory.start)?;
        segment.in_file.contains(&offset).then_some(offset)
    }

    /// The word at an address, before the program has run.
    pub fn word(&self, address: LinkAddress) -> Option<u64> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, self.offset_of(address)?).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    /// A path that leads to this very file, while it is open.
    pub fn own_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// The section's contents; nothing if there is no such section.
    pub fn contents(&self, name: &str) -> Result<Vec<u8>> {
        let Some(section) = self.section(name) else { return Ok(Vec::new()) };
        ensure!(!self.has_changed(), "it was overwritten during the capture");
        let end = section.offset.saturating_add(section.size);
        ensure!(end <= self.version.size, "its {name} is cut short");
        ensure!(section.size <= MAX_SECTION_BYTES, "its {name} is larger than 1 GiB");
        let mut bytes = vec![0; section.size as usize];
        let read = self.file.read_exact_at(&mut bytes, section.offset);
        ensure!(!self.has_changed(), "it was overwritten during the capture");
        read?;
        if section.compressed {
            return decompress(&bytes).with_context(|| format!("its {name} cannot be unpacked"));
        }
        Ok(bytes)
    }

    /// The checksum by which a debug link knows its file.
    pub fn crc32(&self) -> Result<u32> {
        ensure!(self.version.size <= MAX_SECTION_BYTES, "it is larger than 1 GiB");
        let mut bytes = vec![0; self.version.size as usize];
        self.file.read_exact_at(&mut bytes, 0)?;
        Ok(crc32fast::hash(&bytes))
    }
}

fn decompress(section: &[u8]) -> Result<Vec<u8>> {
    let (header, packed) = object::pod::from_bytes::<CompressionHeader64<LittleEndian>>(section)
        .ok()
        .context("it has no header")?;
    let size = header.ch_size.get(LittleEndian);
    ensure!(size <= MAX_SECTION_BYTES, "it is larger than 1 GiB");
    let reader: Box<dyn Read> = match header.ch_type.get(LittleEndian) {
        elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed)?),
        _ => bail!("it is neither zlib nor zstd"),
    };
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}
