//! Reads a method's name, file and lines.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::classes::Classes;
use super::numbers::{Numbers, Packing};
use super::tables::{Field, Missing, Tables};
use crate::symbols::{ManagedFunction, Memory};

const MODULE: &str = "[java]";
/// A method has fewer bytecodes than this, and so fewer lines.
const MAX_LINES: usize = 1 << 16;
const MAX_CACHED_METHODS: usize = 1 << 16;
/// In a table of lines, this byte announces two whole numbers.
const LONG_ENTRY: u8 = 0xff;
/// The bytecodes from `ifeq` to `goto`. Each is followed by how far it jumps.
const JUMPS: RangeInclusive<u8> = 0x99..=0xa7;
const MAX_LOOP_BYTES: u64 = 4096;

pub struct Method {
    name: String,
    file: Option<String>,
    /// The addresses of its bytecodes. A native method has none.
    pub bytecodes: Range<u64>,
    lines: Vec<Line>,
    /// That of its first statement, as a class does not tell where a method is declared.
    first_line: Option<u32>,
    identity: Identity,
}

/// A line begins at this offset in the bytecodes.
struct Line {
    bytecode: u32,
    number: u32,
}

/// What differs if a class is unloaded, and another method comes to lie in the same place.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity {
    constant_part: u64,
    pool: u64,
    class: u64,
    class_name: u64,
    name: u64,
}

impl Method {
    /// Its frame, at an offset in its bytecodes if that is known.
    pub fn frame(&self, bytecode: Option<u32>, inlined: bool) -> Arc<ManagedFunction> {
        Arc::new(ManagedFunction {
            module: MODULE,
            name: self.name.clone(),
            file: self.file.clone(),
            first_line: self.first_line,
            line: bytecode.and_then(|offset| self.line_at(offset)),
            inlined,
        })
    }

    /// Whether some later bytecode jumps back to this offset, or beyond it.
    pub fn is_in_loop(&self, bytecode: u32, memory: &dyn Memory) -> bool {
        let start = self.bytecodes.start.saturating_add(bytecode.into());
        let length = self.bytecodes.end.saturating_sub(start).min(MAX_LOOP_BYTES);
        let rest = memory.bytes(start, length as usize).unwrap_or_default();
        rest.windows(3).zip(0..).any(|(bytes, distance): (&[u8], i64)| {
            let jump = i64::from(i16::from_be_bytes([bytes[1], bytes[2]]));
            JUMPS.contains(&bytes[0]) && (-i64::from(bytecode)..=0).contains(&(distance + jump))
        })
    }

    fn line_at(&self, bytecode: u32) -> Option<u32> {
        let exact = self.lines.iter().find(|line| line.bytecode == bytecode);
        let earlier = self.lines.iter().filter(|line| line.bytecode < bytecode);
        exact.or_else(|| earlier.max_by_key(|line| line.bytecode)).map(|line| line.number)
    }
}

pub struct Methods {
    classes: Classes,
    packing: Packing,
    constant_part: Field,
    /// The rest are of that part, which its bytecodes follow, and then its lines.
    header_bytes: u64,
    pool: Field,
    name_index: Field,
    bytecode_count: Field,
    flags: Field,
    has_lines: u64,
    known: FxHashMap<u64, Arc<Method>>,
}

impl Methods {
    pub fn new(tables: &Tables) -> Result<Self, Missing> {
        let has_lines = tables
            .constant("ConstMethod::_has_linenumber_table")
            .or_else(|_| tables.constant("ConstMethodFlags::_misc_has_linenumber_table"))?;
        Ok(Self {
            classes: Classes::new(tables)?,
            packing: Packing::of(tables),
            constant_part: tables.field("Method::_constMethod")?,
            header_bytes: tables.size_of("ConstMethod")?,
            pool: tables.field("ConstMethod::_constants")?,
            name_index: tables.field("ConstMethod::_name_index")?,
            bytecode_count: tables.field("ConstMethod::_code_size")?,
            flags: tables.any_field(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            has_lines: has_lines.cast_unsigned(),
            known: FxHashMap::default(),
        })
    }

    /// What is known still holds once the process has ended.
    pub fn at(&mut self, address: u64, memory: &dyn Memory) -> Option<Arc<Method>> {
        let known = self.known.get(&address);
        let Some(identity) = self.identity(address, memory) else {
            return known.filter(|_| memory.word(address).is_none()).cloned();
        };
        if let Some(known) = known.filter(|known| known.identity == identity) {
            return Some(Arc::clone(known));
        }
        let method = Arc::new(self.read(identity, memory)?);
        if self.known.len() >= MAX_CACHED_METHODS {
            self.known.clear();
        }
        self.known.insert(address, Arc::clone(&method));
        Some(method)
    }

    fn identity(&self, address: u64, memory: &dyn Memory) -> Option<Identity> {
        let constant_part = self.constant_part.pointer_of(address, memory)?;
        let pool = self.pool.pointer_of(constant_part, memory)?;
        let class = self.classes.holder_of(pool, memory)?;
        let name_index = self.name_index.of(constant_part, memory)?;
        Some(Identity {
            constant_part,
            pool,
            class,
            class_name: self.classes.name_symbol(class, memory)?,
            name: self.classes.constant(pool, name_index, memory)?,
        })
    }

    fn read(&self, identity: Identity, memory: &dyn Memory) -> Option<Method> {
        let Identity { constant_part, pool, class, .. } = identity;
        let name_index = self.name_index.of(constant_part, memory)?;
        let name = self.classes.constant_text(pool, name_index, memory)?;
        let start = constant_part.checked_add(self.header_bytes)?;
        let end = start.checked_add(self.bytecode_count.of(constant_part, memory)?)?;
        let has_lines = self.flags.of(constant_part, memory)? & self.has_lines != 0;
        let table = Numbers { memory, address: end, packing: self.packing };
        let lines = if has_lines { read_lines(table)? } else { Vec::new() };
        Some(Method {
            name: format!("{}.{name}", self.classes.name(class, memory)?),
            file: self.classes.source_file(pool, memory),
            bytecodes: start..end,
            first_line: lines.first().map(|line| line.number),
            lines,
            identity,
        })
    }
}

/// Each entry tells how far the offset and the line move on. Small steps share one byte.
fn read_lines(mut table: Numbers<'_>) -> Option<Vec<Line>> {
    let mut lines = Vec::new();
    let (mut bytecode, mut number) = (0_u32, 0_u32);
    while lines.len() < MAX_LINES {
        let (bytecode_step, line_step) = match table.byte()? {
            0 => return Some(lines),
            LONG_ENTRY => (table.signed()?, table.signed()?),
            both => (i32::from(both >> 3), i32::from(both & 7)),
        };
        bytecode = bytecode.checked_add_signed(bytecode_step)?;
        number = number.checked_add_signed(line_step)?;
        lines.push(Line { bytecode, number });
    }
    None
}
