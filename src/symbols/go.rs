//! Go's own table of functions, which even a stripped Go binary keeps. Go 1.18 and later.

use anyhow::{Context, Result};

use super::cursor::{Cursor, Step};
use super::elf::Elf;
use super::snapshot::{Memory, RETURN};
use super::{LinkAddress, Source, c_string};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

/// A goroutine or a thread begins in it.
const FLAG_TOP_FRAME: u8 = 1;
/// It moves to another stack.
const FLAG_WRITES_SP: u8 = 2;
/// These leave their goroutine for good, and begin the thread's own stack afresh.
const SCHEDULER_ENTRIES: [&[u8]; 2] = [b"runtime.mcall", b"runtime.morestack"];

/// From Go 1.26 this section holds the runtime's `moduledata`.
const MODULE_SECTION: &str = ".go.module";
/// Its field `text` follows a pointer to the table, six slices and three more words.
const MODULE_TEXT_OFFSET: u64 = 8 * (1 + 6 * 3 + 3);

/// The words of the header, after its first 8 bytes.
#[derive(Clone, Copy)]
enum Header {
    FunctionCount = 0,
    TextStart = 2,
    Names,
    Units,
    Files,
    Values,
    Functions,
}

/// The 32-bit fields of a function's record.
#[derive(Clone, Copy)]
enum Field {
    Entry = 0,
    Name = 1,
    FrameSizes = 4,
    Files,
    Lines,
    Unit = 8,
    /// From Go 1.20.
    StartLine,
}

pub struct GoTable {
    bytes: Vec<u8>,
    text_start: u64,
    has_start_lines: bool,
}

struct Function<'a> {
    table: &'a GoTable,
    record: usize,
}

impl GoTable {
    pub fn read(file: &Elf) -> Result<Option<Self>> {
        let Some((address, bytes)) = find_table(file)? else { return Ok(None) };
        let has_start_lines = bytes.starts_with(&MAGIC_1_20.to_le_bytes());
        let text_start = text_start(file, address)?;
        let text_start = text_start.context("its Go table does not tell where the code begins")?;
        Ok(Some(Self { bytes, text_start: text_start.get(), has_start_lines }))
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        self.bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn header(&self, word: Header) -> Option<usize> {
        self.bytes.get(8 + 8 * word as usize..)?.first_chunk().copied().map(usize::from_le_bytes)
    }

    fn part(&self, part: Header, offset: u32) -> Option<usize> {
        self.header(part)?.checked_add(offset as usize).filter(|&at| at < self.bytes.len())
    }

    /// The function at an address, and the offset into it.
    fn function(&self, address: LinkAddress) -> Option<(Function<'_>, u32)> {
        let offset = u32::try_from(address.get().checked_sub(self.text_start)?).ok()?;
        // Pairs of a start and a record; one more start ends the last function.
        let (pairs, _) = self.bytes.get(self.header(Header::Functions)?..)?.as_chunks::<8>();
        let pairs = pairs.get(..=self.header(Header::FunctionCount)?)?;
        let after = pairs.partition_point(|&pair| u64::from_le_bytes(pair) as u32 <= offset);
        let pair = u64::from_le_bytes(*pairs[..after].last().filter(|_| after < pairs.len())?);
        let record = self.part(Header::Functions, (pair >> 32) as u32)?;
        let function = Function { table: self, record };
        let offset = offset.checked_sub(function.field(Field::Entry)?)?;
        Some((function, offset))
    }

    /// The function alone: the line at the address may be that of an inlined call.
    pub fn source(&self, address: LinkAddress) -> Option<Source> {
        let (function, _) = self.function(address)?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let definition_line = match self.has_start_lines {
            true => function.field(Field::StartLine),
            false => function.value(Field::Lines, 0),
        };
        let (name, file) = (function.name()?, function.file().map(text));
        Some(Source { function: Some(text(name)), file, line: None, definition_line })
    }

    /// `None` if the table does not cover the address, or cannot tell where the caller is.
    pub fn step(&self, address: LinkAddress, cursor: &Cursor, memory: &dyn Memory) -> Option<Step> {
        let (function, offset) = self.function(address)?;
        let flags = function.flags()?;
        if flags & FLAG_TOP_FRAME != 0 {
            return Some(Step::Entry);
        }
        if flags & FLAG_WRITES_SP != 0 {
            let is_entry = SCHEDULER_ENTRIES.contains(&function.name()?);
            return Some(if is_entry { Step::Entry } else { cursor.by_frame_pointer(memory) });
        }
        if !cursor.sp_is_exact {
            return None;
        }
        let size = u64::from(function.value(Field::FrameSizes, offset)?);
        let (callee, sp) = (cursor.registers, cursor.registers.sp());
        let top = sp.checked_add(size)?;
        let (address, saved_fp, caller_sp) = match (cfg!(target_arch = "x86_64"), size) {
            (true, _) => (memory.word(top)?, top.wrapping_sub(8), top.wrapping_add(8)),
            (false, 0) => (callee.values[RETURN], 0, sp),
            (false, _) => (memory.word(sp)?, sp.wrapping_sub(8), top),
        };
        // In a prologue or an epilogue, the frame pointer is still or again the caller's.
        let fp = if callee.fp() == saved_fp { memory.word(saved_fp)? } else { callee.fp() };
        Some(Step::To(Cursor::returned(callee.returning_to(address, caller_sp, fp))))
    }
}

/// The address of the table, and the bytes from there on.
fn find_table(file: &Elf) -> Result<Option<(LinkAddress, Vec<u8>)>> {
    for name in [".gopclntab", ".data.rel.ro.gopclntab"] {
        if let Some(section) = file.section(name) {
            let bytes = file.contents(name)?;
            return Ok(is_header(&bytes).then_some((section.address, bytes)));
        }
    }
    // In a position-independent file, the C linker merges it with other data before Go 1.26.
    let (Some(_), Some(section)) = (file.section(".go.buildinfo"), file.section(".data.rel.ro"))
    else {
        return Ok(None);
    };
    let mut bytes = file.contents(".data.rel.ro")?;
    let start = (0..bytes.len()).step_by(8).find(|&start| is_header(&bytes[start..]));
    Ok(start.map(|start| (section.address.plus(start as u64), bytes.split_off(start))))
}

/// The magic number is followed by two zeros, the size of an instruction and that of a pointer.
fn is_header(bytes: &[u8]) -> bool {
    let Some((magic, [0, 0, 1 | 4, 8, ..])) = bytes.split_first_chunk() else { return false };
    [MAGIC_1_18, MAGIC_1_20].contains(&u32::from_le_bytes(*magic))
}

/// The address from which the table counts. It is not that of `.text` if C code comes first.
fn text_start(file: &Elf, table: LinkAddress) -> Result<Option<LinkAddress>> {
    match file.section(MODULE_SECTION) {
        Some(module) if file.pointer(module.address)? == Some(table) => {
            file.pointer(module.address.plus(MODULE_TEXT_OFFSET))
        }
        _ => file.pointer(table.plus(8 + 8 * Header::TextStart as u64)),
    }
}

impl<'a> Function<'a> {
    fn field(&self, field: Field) -> Option<u32> {
        self.table.u32_at(self.record + 4 * field as usize)
    }

    fn flags(&self) -> Option<u8> {
        let fields = Field::StartLine as usize + usize::from(self.table.has_start_lines);
        self.table.bytes.get(self.record + 4 * fields + 1).copied()
    }

    fn name(&self) -> Option<&'a [u8]> {
        c_string(&self.table.bytes, self.table.part(Header::Names, self.field(Field::Name)?)?)
    }

    fn file(&self) -> Option<&'a [u8]> {
        let index = self.field(Field::Unit)?.checked_add(self.value(Field::Files, 0)?)?;
        let name = self.table.u32_at(self.table.part(Header::Units, index.checked_mul(4)?)?)?;
        c_string(&self.table.bytes, self.table.part(Header::Files, name)?)
    }

    /// Looks an offset up in a run of (change of value, length of code) pairs.
    fn value(&self, field: Field, offset: u32) -> Option<u32> {
        let start = self.table.part(Header::Values, self.field(field).filter(|&at| at > 0)?)?;
        let mut pairs = gimli::EndianSlice::new(&self.table.bytes[start..], gimli::LittleEndian);
        let mut next = || gimli::leb128::read::unsigned(&mut pairs).ok();
        let instruction_size = u64::from(*self.table.bytes.get(6)?);
        let (mut value, mut end) = (-1i64, 0u64);
        loop {
            let zigzag = next().filter(|&change| change != 0 || end == 0)?;
            value = value.checked_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))?;
            end = end.checked_add(next()?.checked_mul(instruction_size)?)?;
            if u64::from(offset) < end {
                return value.try_into().ok();
            }
        }
    }
}
