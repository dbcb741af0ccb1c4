//! Finds the compiled code around an address, and the functions that it was compiled from.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::functions::{self, Function, Functions};
use super::heap::{Heap, Object};
use super::positions::{self, Stretch};
use crate::symbols::ManagedFunction;

/// The first instruction of any code is aligned to this, or to a multiple of it.
const CODE_ALIGNMENT: u64 = 32;
/// V8 keeps code in aligned pages of this size. Only huge functions reach beyond one.
const CODE_PAGE_BYTES: u64 = 256 << 10;
const CODE_IN_STREAM: u64 = 8;
const KIND_BITS: u32 = 0xf;
/// Both an `InterpreterData` and the wrapper of a function have their contents here.
const WRAPPED: u64 = 8;

/// An inlining is the position of its call, and then the index of its function among the literals.
const INLINING_BYTES: usize = 16;
/// The index that a function has when it is inlined into itself.
const SAME_FUNCTION: i32 = -1;

const MAX_INLININGS: u64 = 1024;
const MAX_POSITION_BYTES: u64 = 1 << 20;
const MAX_KNOWN_CODES: usize = 1 << 14;

pub enum Code {
    /// It has the same kind of frame as an interpreted function.
    Baseline,
    Optimised(Optimised),
}

pub struct Optimised {
    pub start: u64,
    pub shared: Object,
    function: Arc<ManagedFunction>,
    stretches: Vec<Stretch>,
    inlinings: Vec<Inlining>,
}

struct Inlining {
    /// `None` for one of V8's own.
    function: Option<Arc<ManagedFunction>>,
    /// The inlining that holds the call, unless the function itself does.
    caller: Option<usize>,
}

impl Optimised {
    /// The calls at an address, the innermost first.
    pub fn calls_at(&self, address: u64) -> Vec<Arc<ManagedFunction>> {
        let offset = address - self.start;
        let after = self.stretches.partition_point(|stretch| stretch.offset <= offset);
        let innermost = self.stretches[..after].last().and_then(|stretch| stretch.inlining);
        let inlining = |index: Option<usize>| self.inlinings.get(index?);
        let chain = std::iter::successors(inlining(innermost), |callee| inlining(callee.caller));
        // In damaged memory the chain may be a ring.
        let inlined = chain.take(self.inlinings.len()).filter_map(|each| each.function.clone());
        inlined.chain([Arc::clone(&self.function)]).collect()
    }
}

/// The code that has been read, by its first instruction.
#[derive(Default)]
pub struct Codes {
    known: BTreeMap<u64, Known>,
}

struct Known {
    header: Header,
    code: Arc<Code>,
}

impl Codes {
    /// The code that was at an address when that was last read.
    pub fn last_seen_around(&self, address: u64) -> Option<&Code> {
        let (_, known) = self.known.range(..=address).next_back()?;
        (address < known.header.end).then_some(&known.code)
    }

    /// `None` unless the address is in code that was compiled from JavaScript.
    pub fn around(
        &mut self,
        heap: Heap<'_>,
        address: u64,
        functions: &mut Functions,
    ) -> Option<Arc<Code>> {
        if let Some((&start, known)) = self.known.range(..=address).next_back()
            && address < known.header.end
            && Header::before(heap, start) == Some(known.header)
        {
            return Some(Arc::clone(&known.code));
        }
        let header = Header::around(heap, address)?;
        let code = Arc::new(header.read_code(heap, functions)?);
        if self.known.len() >= MAX_KNOWN_CODES {
            self.known.clear();
        }
        // The code that began in this memory before is dead.
        self.known.extract_if(header.start..header.end, |_, _| true).for_each(drop);
        self.known.insert(header.start, Known { header, code: Arc::clone(&code) });
        Some(code)
    }
}

/// What describes some instructions. If their memory is used again, this changes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Header {
    start: u64,
    end: u64,
    code: Object,
    data: Object,
}

impl Header {
    /// Searches backwards for the start of the instructions.
    fn around(heap: Heap<'_>, address: u64) -> Option<Self> {
        heap.memory.u8(address)?;
        let page = address - address % CODE_PAGE_BYTES;
        let steps = (address - page) / CODE_ALIGNMENT;
        let mut starts = (1..=steps).rev().map(|step| page + step * CODE_ALIGNMENT);
        let nearest = starts.find_map(|start| Self::before(heap, start))?;
        (address < nearest.end).then_some(nearest)
    }

    /// A stream and its code point at each other, which no instructions do by chance.
    fn before(heap: Heap<'_>, start: u64) -> Option<Self> {
        let fields = &heap.layout.code;
        let stream = Object::at(start.checked_sub(fields.stream_header)?)?;
        let code = heap.object(stream, CODE_IN_STREAM)?;
        heap.object(stream, 0)?;
        let points_back = heap.object(code, fields.stream)? == stream
            && heap.word(code, fields.first_instruction)? == start;
        if !points_back {
            return None;
        }
        let end = start + u64::from(heap.u32(code, fields.size)?);
        // Code that was not compiled from JavaScript may have no data.
        let data = heap.object(code, fields.data).unwrap_or(code);
        Some(Self { start, end, code, data })
    }

    fn read_code(self, heap: Heap<'_>, functions: &mut Functions) -> Option<Code> {
        let layout = heap.layout;
        let kind = u64::from(heap.u32(self.code, layout.code.flags)? & KIND_BITS);
        if kind < layout.baseline_kind {
            return None;
        }
        if kind == layout.baseline_kind {
            return Some(Code::Baseline);
        }

        let mut shared = heap.element(self.data, layout.deoptimization.shared)?;
        if heap.type_of(shared)? != layout.types.shared {
            shared = heap.object(shared, WRAPPED)?;
        }
        let Function::Written(function) = functions.read(heap, shared)? else { return None };
        let inlinings = self.read_inlinings(heap, shared, functions)?;
        let mut stretches = Vec::new();
        if !inlinings.is_empty() {
            let table = heap.object(self.code, layout.code.positions)?;
            let table = heap.byte_array(table, MAX_POSITION_BYTES)?;
            stretches = positions::stretches(&table, layout.version)?;
        }
        let start = self.start;
        Some(Code::Optimised(Optimised { start, shared, function, stretches, inlinings }))
    }

    fn read_inlinings(
        self,
        heap: Heap<'_>,
        own_shared: Object,
        functions: &mut Functions,
    ) -> Option<Vec<Inlining>> {
        let indexes = &heap.layout.deoptimization;
        let literals = heap.element(self.data, indexes.literals)?;
        let table = heap.element(self.data, indexes.inlinings)?;
        let table = heap.byte_array(table, MAX_INLININGS * INLINING_BYTES as u64)?;

        let mut inlinings = Vec::new();
        for entry in table.chunks_exact(INLINING_BYTES) {
            let (position, rest) = entry.split_first_chunk()?;
            let shared = match i32::from_ne_bytes(*rest.first_chunk()?) {
                SAME_FUNCTION => Some(own_shared),
                index => heap.element(literals, index as u64),
            };
            let function = match shared.and_then(|shared| functions.read(heap, shared)) {
                Some(Function::Written(function)) => Some(function),
                Some(Function::BuiltIn) => None,
                None => Some(functions::unknown()),
            };
            let as_inlined = |function: Arc<ManagedFunction>| {
                Arc::new(ManagedFunction { inlined: true, ..ManagedFunction::clone(&function) })
            };
            let caller = positions::inlining_of(u64::from_ne_bytes(*position));
            inlinings.push(Inlining { function: function.map(as_inlined), caller });
        }
        Some(inlinings)
    }
}

/// The bytecode that a function's data leads to: itself, or that of baseline code or a wrapper.
pub fn bytecode_in(heap: Heap<'_>, mut data: Object) -> Option<Object> {
    let layout = heap.layout;
    if heap.type_of(data)? == layout.types.code {
        data = heap.object(data, layout.code.data)?;
    }
    if heap.type_of(data)? == layout.types.interpreter_data {
        data = heap.object(data, WRAPPED)?;
    }
    Some(data)
}
