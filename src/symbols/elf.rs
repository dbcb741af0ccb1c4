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
use object::elf::{self, CompressionHeader64, FileHeader64, ProgramHeader64};
use object::elf::{Rela64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, ReadCache};

use super::{LinkAddress, c_string_within};

const MAX_SECTION_BYTES: u64 = 1 << 30;
/// No note, link, or table of headers or their names is longer, unless it is damaged.
pub const MAX_HEADER_BYTES: u64 = 4 << 20;
/// No section with a longer name is ever asked for.
const MAX_NAME_BYTES: usize = 32;
/// How many times the size of its whole file a section may be, once unpacked.
const MAX_EXPANSION: u64 = 100;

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
        check_table::<ProgramHeader64<LittleEndian>>(header.phnum(endian, data)? as u64)?;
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

        check_table::<SectionHeader64<LittleEndian>>(header.shnum(endian, data)? as u64)?;
        let table = header.section_headers(endian, data)?;
        let mut names = &[][..];
        if !table.is_empty() {
            let index = header.shstrndx(endian, data)? as usize;
            let section = table.get(index).context("its header is damaged")?;
            check_table::<u8>(section.sh_size(endian))?;
            names = section.data(endian, data)?;
        }
        let (mut sections, mut id_note) = (Vec::new(), None);
        for section in table {
            let Some((offset, size)) = section.file_range(endian) else { continue };
            let name = c_string_within(names, section.sh_name(endian) as usize, MAX_NAME_BYTES);
            let Some(name) = name else { continue };
            if name == b".note.gnu.build-id" && size <= MAX_HEADER_BYTES {
                id_note = Some(section);
            }
            let address = LinkAddress::new(section.sh_addr(endian));
            let compressed = section.sh_flags(endian).contains(elf::SHF_COMPRESSED);
            sections.push(Section { name: name.to_vec(), address, offset, size, compressed });
        }
        let notes = id_note.and_then(|section| section.notes(endian, data).ok()?);
        let build_id = notes.and_then(|mut notes| Some(notes.next().ok()??.desc().to_vec()));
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

    /// Whether an executable segment begins in this part of the file.
    pub fn has_code_beginning_in(&self, part: Range<u64>) -> bool {
        self.segments.iter().any(|each| each.executable && part.contains(&each.in_file.start))
    }

    /// Whether the loader puts anything at this address.
    pub fn loads(&self, address: LinkAddress) -> bool {
        self.segments.iter().any(|segment| segment.in_memory.contains(&address.get()))
    }

    /// Where the file has what is loaded at an address.
    pub fn offset_of(&self, address: LinkAddress) -> Option<u64> {
        let address = address.get();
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

    /// The pointer at an address, once the loader has relocated it, as a link address.
    pub fn pointer(&self, address: LinkAddress) -> Result<Option<LinkAddress>> {
        // Where there is a relocation, some linkers leave the word itself zero.
        for table in [".rela.dyn", ".rela"] {
            let bytes = self.contents(table)?;
            let relocations = object::pod::slice_from_all_bytes::<Rela64<LittleEndian>>(&bytes)
                .ok()
                .with_context(|| format!("its {table} is damaged"))?;
            let is_here = |entry: &&Rela64<_>| entry.r_offset.get(LittleEndian) == address.get();
            if let Some(relocation) = relocations.iter().find(is_here) {
                return Ok(Some(LinkAddress::new(relocation.r_addend.get(LittleEndian) as u64)));
            }
        }
        Ok(self.word(address).filter(|&word| word != 0).map(LinkAddress::new))
    }

    /// The addresses of the executable segment that holds this one.
    pub fn code_segment(&self, address: LinkAddress) -> Option<Range<u64>> {
        let mut executable = self.segments.iter().filter(|segment| segment.executable);
        let segment = executable.find(|segment| segment.in_memory.contains(&address.get()))?;
        Some(segment.in_memory.clone())
    }

    /// The instructions at these addresses, as far as there are any and they can be read.
    pub fn code(&self, addresses: Range<u64>) -> Vec<u8> {
        let read = || {
            let start = LinkAddress::new(addresses.start);
            let end = addresses.end.min(self.code_segment(start)?.end);
            let mut bytes = vec![0; end.checked_sub(addresses.start)? as usize];
            let length = self.file.read_at(&mut bytes, self.offset_of(start)?).ok()?;
            bytes.truncate(length);
            (!self.has_changed()).then_some(bytes)
        };
        read().unwrap_or_default()
    }

    pub fn is_same_file(&self, other: &File) -> bool {
        let identity = |file: &File| file.metadata().map(|meta| (meta.dev(), meta.ino())).ok();
        identity(other).is_some_and(|theirs| identity(&self.file) == Some(theirs))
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
        self.contents_within(name, MAX_SECTION_BYTES)
    }

    /// Fails if they are more than `room` bytes.
    pub fn contents_within(&self, name: &str, room: u64) -> Result<Vec<u8>> {
        let room = room.min(MAX_SECTION_BYTES);
        let Some(section) = self.section(name) else { return Ok(Vec::new()) };
        ensure!(!self.has_changed(), "it was overwritten during the capture");
        let end = section.offset.saturating_add(section.size);
        ensure!(end <= self.version.size, "its {name} is cut short");
        ensure!(section.size <= room, "its {name} is too large");
        let mut bytes = vec![0; section.size as usize];
        let read = self.file.read_exact_at(&mut bytes, section.offset);
        ensure!(!self.has_changed(), "it was overwritten during the capture");
        read?;
        if section.compressed {
            let room = room.min(self.version.size.saturating_mul(MAX_EXPANSION));
            return decompress(&bytes, room)
                .with_context(|| format!("its {name} cannot be unpacked"));
        }
        Ok(bytes)
    }

    /// The checksum by which a debug link knows its file.
    pub fn crc32(&self) -> Result<u32> {
        ensure!(self.version.size <= MAX_SECTION_BYTES, "it is larger than 1 GiB");
        let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), vec![0; 1 << 16]);
        for offset in (0..self.version.size).step_by(buffer.len()) {
            buffer.truncate((self.version.size - offset) as usize);
            self.file.read_exact_at(&mut buffer, offset)?;
            hasher.update(&buffer);
        }
        Ok(hasher.finalize())
    }
}

fn check_table<Entry>(entries: u64) -> Result<()> {
    ensure!(entries <= MAX_HEADER_BYTES / size_of::<Entry>() as u64, "its header is damaged");
    Ok(())
}

fn decompress(section: &[u8], room: u64) -> Result<Vec<u8>> {
    let (header, packed) = object::pod::from_bytes::<CompressionHeader64<LittleEndian>>(section)
        .ok()
        .context("it has no header")?;
    let size = header.ch_size.get(LittleEndian);
    ensure!(size <= room, "it is too large");
    let reader: Box<dyn Read> = match header.ch_type.get(LittleEndian) {
        elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed)?),
        _ => bail!("it is neither zlib nor zstd"),
    };
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
pub(super) mod tests {
    use std::io::Write;

    use super::*;

    /// A file of sections that all have the same flags and contents.
    pub fn made_of(names: &[&str], flags: u64, contents: &[u8]) -> Result<Elf> {
        let strings = format!("\0{}\0", names.join("\0"));
        let (size, count) = (contents.len() as u64, names.len() as u64 + 2);
        let (magic, table_at) = (u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 64);
        let contents_at = table_at + 64 * count;
        let mut words = vec![magic, 0, 0, 0, 0, table_at, 0, 64 << 16 | 1 << 48];
        words.extend([0, 0, 0, 0, count, 0, 0, 0]);
        words.extend([3 << 32 | 0xffff_ffff, 0, 0, contents_at + size, strings.len() as u64]);
        words.extend([0; 3]);
        let mut name_at = 1;
        for name in names {
            words.extend([1 << 32 | name_at, flags, 0, contents_at, size, 0, 0, 0]);
            name_at += name.len() as u64 + 1;
        }
        let headers: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        let mut file = tempfile::tempfile()?;
        file.write_all(&[&headers, contents, strings.as_bytes()].concat())?;
        Elf::new(file)
    }

    #[test]
    fn the_table_of_sections_takes_bounded_memory() {
        let long = "x".repeat(4000);
        let elf = made_of(&[&long, ".text"], 0, b"code").unwrap();
        assert_eq!(elf.contents(".text").unwrap(), b"code");
        assert!(elf.section(&long).is_none());
        assert!(made_of(&vec![""; 70_000], 0, b"").is_err());
    }

    #[test]
    fn a_small_file_cannot_unpack_to_a_large_section() {
        let unpack = |size: u64| {
            let header = [2, size, 1].map(u64::to_le_bytes).concat();
            let packed = zstd::encode_all(std::io::repeat(0).take(size), 1).unwrap();
            let elf = made_of(&[".debug_str"], 0x800, &[header, packed].concat()).unwrap();
            elf.contents(".debug_str").map(|bytes| bytes.len()).ok()
        };
        assert_eq!([unpack(10_000), unpack(1_000_000)], [Some(10_000), None]);
    }
}
