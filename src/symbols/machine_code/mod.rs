//! One step up a stack in code that has no unwind table, by reading its instructions.
//!
//! musl has neither `.eh_frame` nor frame pointers. Searching the stack for words that look like
//! return addresses would find stale ones, and so invent callers. Instead the code itself is asked
//! where the caller is, in one of two ways:
//!
//! - Follow the function forward to a return, and note what it takes off the stack on the way.
//!   This needs no symbols, and works from any instruction.
//! - If it never returns, as `exit` and the start of a thread do not, find where it begins, and
//!   note what it puts on the stack on the way to the address.
//!
//! Either gives a [`Rule`] that depends only on the address, like a row of an unwind table, and is
//! kept. Where neither does, the walk ends.

mod aarch64;
mod analysis;
mod instruction;
mod listing;
mod paths;
mod rule;
mod state;
mod survey;
#[cfg(test)]
mod tests;
mod x86_64;

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

use self::analysis::Position;
use self::instruction::{Architecture, Code};
pub use self::instruction::{Effect, Flow, Instruction};
pub use self::listing::ListedInstruction;
use self::paths::Explorer;
use self::rule::{Caller, Rule, Value};
use self::survey::Survey;
use super::LinkAddress;
use super::cfi::CallFrames;
use super::cursor::{Cursor, Step};
use super::elf::Elf;
use super::snapshot::{Memory, Registers};

const NATIVE: &Architecture =
    if cfg!(target_arch = "x86_64") { &x86_64::X86_64 } else { &aarch64::AARCH64 };

/// A longer stretch of code without a table is surveyed in parts of this size.
const SURVEY_BYTES: u64 = 1 << 20;
/// A survey begins this far before its part, so that it holds the start of the first function.
const SURVEY_LEAD_BYTES: u64 = 64 << 10;
const MAX_CACHED_SURVEYS: usize = 64;
const MAX_CACHED_ADDRESSES: usize = 1 << 15;

/// What has been learned from the instructions of one binary.
#[derive(Default)]
pub struct MachineCode {
    surveys: FxHashMap<Range<u64>, Survey>,
    rules: FxHashMap<Position, Option<Rule>>,
    is_return_address: FxHashMap<LinkAddress, bool>,
}

/// A binary, and the table that tells which parts of it need no analysis.
#[derive(Clone, Copy)]
pub struct CodeSource<'a> {
    pub file: &'a Elf,
    pub table: &'a CallFrames,
}

impl Code for Elf {
    fn bytes(&self, range: Range<u64>) -> Vec<u8> {
        self.code(range)
    }
}

impl MachineCode {
    /// `address` is the cursor's. Returns `None` if the instructions do not tell.
    pub fn step(
        &mut self,
        source: CodeSource<'_>,
        address: LinkAddress,
        cursor: &Cursor,
        memory: &dyn Memory,
    ) -> Option<Step> {
        if !cursor.sp_is_exact {
            return None;
        }
        let position = match cursor.interrupted {
            true => Position::Interrupted { pc: address.get() },
            false => Position::Calling { return_address: address.get().wrapping_add(1) },
        };
        let rule = cached(&mut self.rules, position, MAX_CACHED_ADDRESSES, || {
            let survey = survey_around(&mut self.surveys, source, address)?;
            let mut explorer = Explorer::new(NATIVE, source.file, survey);
            analysis::rule(&mut explorer, source.file, position)
        });
        let registers_of = |caller| evaluate(caller, &cursor.registers, memory);
        let caller = match rule.as_ref()? {
            Rule::Return(caller) => registers_of(caller).map(Cursor::returned),
            Rule::Signal(caller) => registers_of(caller).map(Cursor::interrupted),
            Rule::ThreadStart => return Some(Step::Entry),
        };
        Some(caller.map_or(Step::Lost, Step::To))
    }

    /// Whether the code around an address was compiled with frame pointers.
    pub fn keeps_frame_pointers(&mut self, source: CodeSource<'_>, address: LinkAddress) -> bool {
        survey_around(&mut self.surveys, source, address).is_some_and(Survey::keeps_frame_pointers)
    }

    pub fn function_start(
        &mut self,
        source: CodeSource<'_>,
        address: LinkAddress,
    ) -> Option<LinkAddress> {
        let survey = survey_around(&mut self.surveys, source, address)?;
        let mut explorer = Explorer::new(NATIVE, source.file, survey);
        analysis::function_start(&mut explorer, address.get()).map(LinkAddress::new)
    }

    /// Whether a function can return to this address: it follows a call, or ends a signal handler.
    pub fn is_return_address(&mut self, file: &Elf, address: LinkAddress) -> bool {
        *cached(&mut self.is_return_address, address, MAX_CACHED_ADDRESSES, || {
            analysis::call_before(NATIVE, file, address.get()).is_some()
                || analysis::is_signal_return(NATIVE, file, address.get())
        })
    }
}

/// Lists code of this machine's architecture, which lies at `start`.
pub fn list_instructions(code: &[u8], start: u64) -> Vec<ListedInstruction> {
    listing::list(NATIVE, code, start)
}

/// Decodes the first instruction in some code of this machine, which lies at an address.
pub fn decode_instruction(bytes: &[u8], address: u64) -> Option<Instruction> {
    (NATIVE.decode)(bytes, address)
}

/// The survey of the stretch of code without a table in which an address lies.
fn survey_around<'a>(
    surveys: &'a mut FxHashMap<Range<u64>, Survey>,
    source: CodeSource<'_>,
    address: LinkAddress,
) -> Option<&'a Survey> {
    let segment = source.file.code_segment(address)?;
    let segment_bytes = segment.end - segment.start;
    // A few functions with tables, such as libgcc's in musl, must not part callers from callees.
    let is_mostly_bare = source.table.covered_bytes() < segment_bytes / 2;
    let mut range = if is_mostly_bare && segment_bytes <= SURVEY_BYTES {
        segment
    } else {
        let gap = source.table.gap_around(address);
        gap.start.max(segment.start)..gap.end.min(segment.end)
    };
    if range.end.saturating_sub(range.start) > SURVEY_BYTES {
        let part = address.get() - address.get() % SURVEY_BYTES;
        range.start = range.start.max(part.saturating_sub(SURVEY_LEAD_BYTES));
        range.end = range.end.min(part.saturating_add(SURVEY_BYTES));
    }
    let survey = || Survey::new(NATIVE, &source.file.code(range.clone()), range.start);
    Some(cached(surveys, range.clone(), MAX_CACHED_SURVEYS, survey))
}

/// A cache that is full starts afresh.
fn cached<K: Eq + Hash, V>(
    cache: &mut FxHashMap<K, V>,
    key: K,
    limit: usize,
    make: impl FnOnce() -> V,
) -> &V {
    if cache.len() >= limit && !cache.contains_key(&key) {
        cache.clear();
    }
    cache.entry(key).or_insert_with(make)
}

/// The caller's registers. Those that are unknown are zero, which is no address.
fn evaluate(caller: &Caller, callee: &Registers, memory: &dyn Memory) -> Option<Registers> {
    let sum =
        |register, offset| callee.values.get(register).map(|v: &u64| v.wrapping_add_signed(offset));
    let value_of = |value| match value {
        Value::Sum { register, offset } => sum(register, offset),
        Value::Loaded { register, offset } => memory.word(sum(register, offset)?),
        Value::Constant(_) | Value::Unknown => None,
    };
    let mut registers = Registers::default();
    for &(register, value) in &caller.registers {
        *registers.values.get_mut(register)? = value_of(value).unwrap_or(0);
    }
    registers.values[NATIVE.stack_pointer] = value_of(caller.sp)?;
    registers.set_pc(value_of(caller.pc)?);
    Some(registers)
}
