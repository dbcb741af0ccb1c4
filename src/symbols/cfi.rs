//! One step up a stack, by the call frame information in `.eh_frame`.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;
use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, Encoding, EndianSlice};
use gimli::{EvaluationResult, LittleEndian, Register, RegisterRule, UnwindContext};
use gimli::{UnwindExpression, UnwindSection, Value};
use rustc_hash::FxHashMap;

use super::LinkAddress;
use super::cursor::{Cursor, Step};
use super::elf::Elf;
use super::snapshot::{FP, Memory, RETURN, Registers, SP};

const MAX_CACHED_ROWS: usize = 1 << 15;
/// An expression may loop.
const MAX_EXPRESSION_STEPS: u32 = 256;

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

#[derive(Default)]
pub struct CallFrames {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// By address. Static binaries have no `.eh_frame_hdr` to serve as this.
    functions: Vec<Function>,
    covered_bytes: u64,
    rows: Mutex<FxHashMap<LinkAddress, Option<Row>>>,
}

struct Function {
    start: u64,
    size: u32,
    entry: u32,
}

/// Where the caller's registers are, at one address.
struct Row {
    cfa: CfaRule<usize>,
    rules: Vec<(Register, RegisterRule<usize>)>,
    encoding: Encoding,
    return_register: Register,
    is_signal_frame: bool,
}

impl CallFrames {
    pub fn read(file: &Elf) -> Result<Self> {
        let address = file.section(".eh_frame").map_or(0, |section| section.address.get());
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut frames = Self { bytes: file.contents(".eh_frame")?, bases, ..Self::default() };
        frames.functions = frames.list_functions();
        frames.covered_bytes = frames.functions.iter().map(|each| u64::from(each.size)).sum();
        Ok(frames)
    }

    fn section(&self) -> Section<'_> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        if cfg!(target_arch = "aarch64") {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        section
    }

    fn list_functions(&self) -> Vec<Function> {
        let section = self.section();
        let (mut entries, mut functions) = (section.entries(&self.bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(Section::cie_from_offset)
                && let Ok(size @ 1..) = fde.len().try_into()
            {
                let (start, entry) = (fde.initial_address(), fde.offset() as u32);
                functions.push(Function { start, size, entry });
            }
        }
        functions.sort_unstable_by_key(|function| function.start);
        functions
    }

    fn function(&self, address: LinkAddress) -> Option<&Function> {
        let address = address.get();
        let after = self.functions.partition_point(|function| function.start <= address);
        self.functions[..after].last().filter(|f| address - f.start < u64::from(f.size))
    }

    pub fn function_start(&self, address: LinkAddress) -> Option<LinkAddress> {
        self.function(address).map(|function| LinkAddress::new(function.start))
    }

    /// The size of all the code that the table describes.
    pub fn covered_bytes(&self) -> u64 {
        self.covered_bytes
    }

    /// The addresses between the table's functions before and after this address.
    pub fn gap_around(&self, address: LinkAddress) -> Range<u64> {
        let after = self.functions.partition_point(|function| function.start <= address.get());
        let previous = self.functions[..after].last();
        let start =
            previous.map_or(0, |function| function.start.saturating_add(function.size.into()));
        let end = self.functions.get(after).map_or(u64::MAX, |function| function.start);
        start..end
    }

    /// `None` if the table does not cover the address.
    pub fn step(&self, address: LinkAddress, cursor: &Cursor, memory: &dyn Memory) -> Option<Step> {
        let mut rows = self.rows.lock().expect("no holder panics");
        if rows.len() >= MAX_CACHED_ROWS {
            rows.clear();
        }
        let row = rows.entry(address).or_insert_with(|| self.row(address));
        Some(self.apply(row.as_ref()?, cursor, memory).unwrap_or(Step::Lost))
    }

    fn row(&self, address: LinkAddress) -> Option<Row> {
        let (section, mut context) = (self.section(), UnwindContext::new());
        let offset = EhFrameOffset(self.function(address)?.entry as usize);
        let fde = section.fde_from_offset(&self.bases, offset, Section::cie_from_offset).ok()?;
        let row = fde.unwind_info_for_address(&section, &self.bases, &mut context, address.get());
        let row = row.ok()?;
        Some(Row {
            cfa: row.cfa().clone(),
            rules: row.registers().cloned().collect(),
            encoding: fde.cie().encoding(),
            return_register: fde.cie().return_address_register(),
            is_signal_frame: fde.is_signal_trampoline(),
        })
    }

    fn apply(&self, row: &Row, cursor: &Cursor, memory: &dyn Memory) -> Option<Step> {
        let rule_of = |number| row.rules.iter().find(|(r, _)| usize::from(r.0) == number);
        let return_register = usize::from(row.return_register.0);
        if let Some((_, RegisterRule::Undefined)) = rule_of(return_register) {
            return Some(Step::Entry);
        }
        let callee = &cursor.registers;
        let value_of = |register: &Register| callee.values.get(usize::from(register.0)).copied();
        let evaluate = |expression, cfa| self.evaluate(expression, row, cfa, callee, memory);
        let cfa = match (&row.cfa, rule_of(FP)) {
            // The frame pointer points at its own saved value, which the row locates.
            (_, Some((_, RegisterRule::Offset(at)))) if !cursor.sp_is_exact => {
                callee.fp().wrapping_sub(*at as u64)
            }
            (CfaRule::RegisterAndOffset { register, offset }, _) => {
                value_of(register)?.wrapping_add_signed(*offset)
            }
            (CfaRule::Expression(expression), _) => evaluate(expression, None)?,
        };

        let mut caller = *callee;
        caller.values[SP] = cfa;
        for (register, rule) in &row.rules {
            let value = match rule {
                RegisterRule::Offset(offset) => memory.word(cfa.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => value_of(other),
                RegisterRule::Expression(at) => {
                    evaluate(at, Some(cfa)).and_then(|a| memory.word(a))
                }
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(cfa)),
                _ => continue,
            };
            // Zero is no address, so a step that needs an unknown register fails.
            if let Some(slot) = caller.values.get_mut(usize::from(register.0)) {
                *slot = value.unwrap_or(0);
            }
        }
        // Only an interrupted function can still have its return address in a register.
        if rule_of(return_register).is_none() && (return_register != RETURN || !cursor.interrupted)
        {
            return None;
        }
        let address = *caller.values.get(return_register)?;
        let registers = caller.returning_to(address, caller.sp(), caller.fp());
        Some(Step::To(Cursor { registers, interrupted: row.is_signal_frame, sp_is_exact: true }))
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        row: &Row,
        cfa: Option<u64>,
        registers: &Registers,
        memory: &dyn Memory,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&self.section()).ok()?.evaluation(row.encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(!0).ok(),
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = *registers.values.get(usize::from(register.0))?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory.word(address)?))
                }
                _ => return None,
            };
        }
    }
}
