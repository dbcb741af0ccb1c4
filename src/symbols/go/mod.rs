//! Go's own table of functions, which even a stripped Go binary keeps. Go 1.18 and later.

mod module;
mod outline;

use std::sync::OnceLock;

use anyhow::{Context, Result};

pub use self::module::GoModule;
use self::outline::FrameSize;
pub use self::outline::{GoFunction, InlinedCode};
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

/// The place, among a function's further runs of values, of the one that tells the inlined call.
const INLINED_CALL_RUN: usize = 2;
/// The place, among a function's further tables, of the one that describes those calls.
const INLINED_CALL_TABLE: usize = 3;
/// Only a damaged table has calls that are inlined more deeply.
const MAX_INLINING_DEPTH: usize = 64;
/// Only a damaged table has a longer run of values.
const MAX_RUN_LENGTH: usize = 1 << 18;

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
    ArgumentBytes = 2,
    FrameSizes = 4,
    Files,
    Lines,
    RunCount,
    Unit,
    /// From Go 1.20.
    StartLine,
}

pub struct GoTable {
    bytes: Vec<u8>,
    text_start: u64,
    has_start_lines: bool,
    module: Option<GoModule>,
    /// The functions' further tables lie at offsets from here.
    function_data: Option<LinkAddress>,
    /// The kind of function that the compiler generates. Each release gives it the highest number.
    wrapper_kind: OnceLock<Option<u8>>,
}

struct Function<'a> {
    table: &'a GoTable,
    record: usize,
}

/// A value that holds for a function's code up to an offset.
struct Stretch {
    end: u64,
    value: i64,
}

struct InlinedCall<'a> {
    name: &'a [u8],
    /// The offset of an instruction that has the position of the call in its caller.
    caller_offset: u32,
    definition_line: Option<u32>,
}

impl GoTable {
    pub fn read(file: &Elf) -> Result<Option<Self>> {
        let Some((address, bytes)) = find_table(file)? else { return Ok(None) };
        let has_start_lines = bytes.starts_with(&MAGIC_1_20.to_le_bytes());
        let own_section = module::in_own_section(file, address)?;
        let (module_start, text_start) = match own_section {
            Some(start) => (Some(start), module::text_start(file, start)?),
            None => {
                let in_header = address.plus(8 + 8 * Header::TextStart as u64);
                (module::among_other_data(file, address)?, file.pointer(in_header)?)
            }
        };
        // The table counts from there. It is not the start of `.text` if C code comes first.
        let text_start = text_start.context("its Go table does not tell where the code begins")?;
        let module =
            module_start.map(|start| GoModule::at(start, has_start_lines, own_section.is_some()));
        let function_data = match module {
            Some(module) => file.pointer(module.function_data_field)?,
            None => None,
        };
        Ok(Some(Self {
            bytes,
            text_start: text_start.get(),
            has_start_lines,
            module,
            function_data,
            wrapper_kind: OnceLock::new(),
        }))
    }

    pub fn module(&self) -> Option<GoModule> {
        self.module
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

    /// Pairs of a function's start and its record. One more start ends the last function.
    fn index(&self) -> Option<&[[u8; 8]]> {
        let (pairs, _) = self.bytes.get(self.header(Header::Functions)?..)?.as_chunks::<8>();
        pairs.get(..=self.header(Header::FunctionCount)?)
    }

    fn name_at(&self, offset: u32) -> Option<&[u8]> {
        c_string(&self.bytes, self.part(Header::Names, offset)?)
    }

    /// The function at an address, and the offset into it.
    fn function(&self, address: LinkAddress) -> Option<(Function<'_>, u32)> {
        let offset = u32::try_from(address.get().checked_sub(self.text_start)?).ok()?;
        let pairs = self.index()?;
        let after = pairs.partition_point(|&pair| u64::from_le_bytes(pair) as u32 <= offset);
        let pair = u64::from_le_bytes(*pairs[..after].last().filter(|_| after < pairs.len())?);
        let record = self.part(Header::Functions, (pair >> 32) as u32)?;
        let function = Function { table: self, record };
        let offset = offset.checked_sub(function.field(Field::Entry)?)?;
        Some((function, offset))
    }

    /// The calls at an address, innermost first: all but the last were inlined.
    pub(super) fn sources(&self, file: &Elf, address: LinkAddress) -> Option<Vec<Source>> {
        let (function, mut offset) = self.function(address)?;
        let mut sources = Vec::new();
        while let Some(index) = function.value(function.run(INLINED_CALL_RUN), offset) {
            let call = function.inlined_call(file, index);
            let Some(call) = call.filter(|_| sources.len() < MAX_INLINING_DEPTH) else {
                // The line would be that of some other function.
                let name = text(function.name()?);
                return Some(vec![Source { function: Some(name), ..Source::default() }]);
            };
            sources.push(function.source(call.name, offset, call.definition_line));
            offset = call.caller_offset;
        }
        let definition_line = match self.has_start_lines {
            true => function.field(Field::StartLine),
            false => function.value(function.field(Field::Lines), 0),
        };
        sources.push(function.source(function.name()?, offset, definition_line));
        Some(sources)
    }

    fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        let pairs = self.index().and_then(<[_]>::split_last).map_or(&[][..], |(_, pairs)| pairs);
        let record_of = |pair: &[u8; 8]| (u64::from_le_bytes(*pair) >> 32) as u32;
        let records = pairs.iter().map(record_of).filter_map(|at| self.part(Header::Functions, at));
        records.map(|record| Function { table: self, record })
    }

    /// Where the first function of this name begins.
    pub fn address_of(&self, name: &str) -> Option<LinkAddress> {
        let found = self.functions().find(|function| function.name() == Some(name.as_bytes()))?;
        found.start().map(LinkAddress::new)
    }

    pub fn function_at(&self, file: &Elf, address: LinkAddress) -> Option<GoFunction> {
        let (function, _) = self.function(address)?;
        let start = function.start()?;
        let sizes = function.stretches(function.field(Field::FrameSizes)).map_while(|stretch| {
            let bytes = stretch.value.try_into().ok()?;
            Some(FrameSize { end: start.checked_add(stretch.end)?, bytes })
        });
        let frame_sizes: Vec<FrameSize> = sizes.collect();
        // A function in assembly may not tell, and then has a negative size.
        let argument_bytes = function.field(Field::ArgumentBytes)?.cast_signed().max(0);
        let highest_kind = || self.functions().filter_map(|function| function.kind()).max();
        let is_wrapper = function.kind() == *self.wrapper_kind.get_or_init(highest_kind);
        let first_inlined = is_wrapper.then(|| function.inlined_call(file, 0)).flatten();
        Some(GoFunction {
            is_wrapper,
            first_inlined: first_inlined.map(|call| text(call.name)),
            name: text(function.name()?),
            code: start..frame_sizes.last()?.end,
            is_top_frame: function.flags()? & FLAG_TOP_FRAME != 0,
            argument_bytes: argument_bytes.cast_unsigned(),
            frame_sizes,
        })
    }

    /// The inlined parts of the function at an address. `None` if they cannot all be told.
    pub fn inlined_code(&self, file: &Elf, address: LinkAddress) -> Option<Vec<InlinedCode>> {
        let (function, _) = self.function(address)?;
        let entry = function.start()?;
        let mut start = entry;
        let mut parts = Vec::new();
        for stretch in function.stretches(function.run(INLINED_CALL_RUN)) {
            let end = entry.checked_add(stretch.end)?;
            if let Ok(index) = u32::try_from(stretch.value) {
                let name = text(function.inlined_call(file, index)?.name);
                parts.push(InlinedCode { code: start..end, name });
            }
            start = end;
        }
        Some(parts)
    }

    /// `None` if the table does not cover the address, or cannot tell where the caller is.
    pub(super) fn step(
        &self,
        address: LinkAddress,
        cursor: &Cursor,
        memory: &dyn Memory,
    ) -> Option<Step> {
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
        let size = u64::from(function.value(function.field(Field::FrameSizes), offset)?);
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

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl<'a> Function<'a> {
    fn field(&self, field: Field) -> Option<u32> {
        self.table.u32_at(self.record + 4 * field as usize)
    }

    fn start(&self) -> Option<u64> {
        self.table.text_start.checked_add(self.field(Field::Entry)?.into())
    }

    /// Four single bytes follow the fields. Then come the further runs, and the further tables.
    fn end_of_fields(&self) -> usize {
        self.record + 4 * (Field::StartLine as usize + usize::from(self.table.has_start_lines))
    }

    fn kind(&self) -> Option<u8> {
        self.table.bytes.get(self.end_of_fields()).copied()
    }

    fn flags(&self) -> Option<u8> {
        self.table.bytes.get(self.end_of_fields() + 1).copied()
    }

    fn name(&self) -> Option<&'a [u8]> {
        self.table.name_at(self.field(Field::Name)?)
    }

    /// The offset of one of the further runs of values.
    fn run(&self, place: usize) -> Option<u32> {
        if place >= self.field(Field::RunCount)? as usize {
            return None;
        }
        self.table.u32_at(self.end_of_fields() + 4 + 4 * place)
    }

    /// The address of one of the further tables.
    fn further_table(&self, place: usize) -> Option<LinkAddress> {
        if place >= usize::from(*self.table.bytes.get(self.end_of_fields() + 3)?) {
            return None;
        }
        let runs = self.field(Field::RunCount)? as usize;
        let offset = self.table.u32_at(self.end_of_fields() + 4 + 4 * (runs + place))?;
        (offset != u32::MAX).then_some(self.table.function_data?.plus(offset.into()))
    }

    fn inlined_call(&self, file: &Elf, index: u32) -> Option<InlinedCall<'a>> {
        let has_start_line = self.table.has_start_lines;
        let (entry_bytes, name_at) = if has_start_line { (16, 4) } else { (20, 12) };
        let entry = self.further_table(INLINED_CALL_TABLE)?.plus(entry_bytes * u64::from(index));
        // The offset of the name is followed by that of the caller's instruction, then the line.
        let name_and_caller = file.word(entry.plus(name_at))?;
        let caller_and_line = has_start_line.then(|| file.word(entry.plus(name_at + 4))).flatten();
        Some(InlinedCall {
            name: self.table.name_at(name_and_caller as u32)?,
            caller_offset: (name_and_caller >> 32) as u32,
            definition_line: caller_and_line.map(|word| (word >> 32) as u32),
        })
    }

    fn source(&self, name: &[u8], offset: u32, definition_line: Option<u32>) -> Source {
        Source {
            function: Some(text(name)),
            file: self.file(offset).map(text),
            line: self.value(self.field(Field::Lines), offset),
            definition_line,
        }
    }

    fn file(&self, offset: u32) -> Option<&'a [u8]> {
        let in_unit = self.value(self.field(Field::Files), offset)?;
        let index = self.field(Field::Unit)?.checked_add(in_unit)?;
        let name = self.table.u32_at(self.table.part(Header::Units, index.checked_mul(4)?)?)?;
        c_string(&self.table.bytes, self.table.part(Header::Files, name)?)
    }

    /// The value that a run has for an offset in the code, unless that is negative.
    fn value(&self, run: Option<u32>, offset: u32) -> Option<u32> {
        let stretch = self.stretches(run).find(|stretch| u64::from(offset) < stretch.end)?;
        stretch.value.try_into().ok()
    }

    /// Decodes a run of (change of value, length of code) pairs.
    fn stretches(&self, run: Option<u32>) -> impl Iterator<Item = Stretch> + use<'a> {
        let table = self.table;
        let start = run.filter(|&at| at > 0).and_then(|at| table.part(Header::Values, at));
        let bytes = start.map_or(&[][..], |start| &table.bytes[start..]);
        let mut pairs = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
        let mut next = move || gimli::leb128::read::unsigned(&mut pairs).ok();
        let mut value = -1i64;
        let mut end = 0u64;
        let stretches = std::iter::from_fn(move || {
            let instruction_size = u64::from(*table.bytes.get(6)?);
            let zigzag = next().filter(|&change| change != 0 || end == 0)?;
            value = value.checked_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))?;
            end = end.checked_add(next()?.checked_mul(instruction_size)?)?;
            Some(Stretch { end, value })
        });
        stretches.take(MAX_RUN_LENGTH)
    }
}
