//! Tells which functions a frame of V8's code stands for.
//!
//! The frame was copied at the instant of its sample, but the heap is read some milliseconds later.
//! A frame points to its closure, which the collector may have moved by then, and another closure
//! may lie in its place. Code and bytecode move rarely. So an optimised frame is named by its code,
//! and any other by its bytecode. A closure only helps to find the function that has that bytecode.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, Code, Codes, Optimised};
use super::functions::{self, Function, Functions};
use super::heap::{Heap, Object};
use super::layout::Version;
use crate::symbols::{ManagedFunction, Memory};

// How far below the frame pointer a frame keeps each thing.
const CONTEXT_OR_TYPE: u64 = 8;
const CLOSURE: u64 = 16;
const BYTECODE: u64 = 32;
const FEEDBACK: u64 = 48;
/// There only the frames of baseline code have one.
const FEEDBACK_IN_NODE_20: u64 = 40;

/// Where a `SharedFunctionInfo` has its bytecode, or something that leads to it.
const FUNCTION_DATA: u64 = 8;
const SHARED_IN_FEEDBACK: u64 = 24;
const MAX_FRAME_TYPE: u64 = 64;
const MAX_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub sp: u64,
    pub fp: u64,
    /// The address that is executing, unless it is in one of V8's builtins.
    pub compiled_at: Option<u64>,
    /// The code may have no frame of its own, and `fp` is then its caller's. Many builtins never
    /// have one, and no function has one in its first and last instructions.
    pub may_be_callers: bool,
    /// In that case, the nearest call from compiled code that the stack has a return address for.
    pub nearest_call: Option<u64>,
}

/// The innermost comes first.
type Calls = Vec<Arc<ManagedFunction>>;

/// What a frame stands for.
#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    Calls(Calls),
    /// It is V8's own.
    Internal,
    /// It is WebAssembly, or not V8's at all.
    Foreign,
}

impl Meaning {
    fn of(calls: Calls) -> Self {
        if calls.is_empty() { Self::Internal } else { Self::Calls(calls) }
    }
}

/// What the first words of a frame tell.
enum Slots {
    Typed(u64),
    JavaScript(JavaScriptSlots),
    /// The frame is half built, or is not V8's.
    Unclear,
}

/// In an optimised frame, `bytecode` and `feedback` are any values, or left over from other frames.
#[derive(Clone, Copy)]
struct JavaScriptSlots {
    closure: Object,
    context: Object,
    bytecode: Option<Object>,
    feedback: Option<Object>,
}

impl Slots {
    fn of(frame: Frame, stack: &dyn Memory, version: Version) -> Self {
        let slot = |below: u64| {
            let address = frame.fp.checked_sub(below).filter(|&address| address >= frame.sp)?;
            stack.word(address)
        };
        let object = |below| Object::from_tagged(slot(below)?);
        if let (Some(context), Some(closure)) = (object(CONTEXT_OR_TYPE), object(CLOSURE)) {
            let bytecode = object(BYTECODE);
            let feedback = match version {
                Version::OfNode20 => object(FEEDBACK_IN_NODE_20),
                _ => object(FEEDBACK),
            };
            return Self::JavaScript(JavaScriptSlots { closure, context, bytecode, feedback });
        }
        // A type is doubled, so that it looks like a small integer.
        match slot(CONTEXT_OR_TYPE) {
            Some(word) if word % 2 == 0 && word / 2 <= MAX_FRAME_TYPE => Self::Typed(word / 2),
            _ => Self::Unclear,
        }
    }
}

/// The function that had some bytecode when it was last seen.
struct Owner {
    shared: Object,
    function: Function,
}

/// A closure, with the address of the optimised code that ran it. For one of V8's own functions,
/// it is the address of its context.
#[derive(PartialEq, Eq, Hash)]
struct Pair {
    closure: Object,
    companion: u64,
}

#[derive(Default)]
pub struct FrameReader {
    functions: Functions,
    codes: Codes,
    owners_of_bytecode: FxHashMap<Object, Owner>,
    /// Those of earlier frames. They serve once the process has exited.
    pairs: FxHashSet<Pair>,
    /// Some frame has stayed unknown, as its memory could not be read at all.
    pub has_missed_memory: bool,
}

impl FrameReader {
    /// `stack` is the copy that holds the frame.
    pub fn read(&mut self, heap: Heap<'_>, frame: Frame, stack: &dyn Memory) -> Meaning {
        let layout = heap.layout;
        let otherwise = match Slots::of(frame, stack, layout.version) {
            Slots::JavaScript(slots) => return self.read_javascript(heap, frame, slots),
            Slots::Typed(kind) if kind == layout.web_assembly_frame => return Meaning::Foreign,
            Slots::Typed(kind) if kind == layout.regular_expression_frame => {
                return Meaning::Calls(vec![functions::labelled("[regular expression]")]);
            }
            Slots::Typed(_) => Meaning::Internal,
            Slots::Unclear => Meaning::Foreign,
        };
        // A function may be running that has not built its frame yet.
        let address = frame.compiled_at.filter(|_| frame.may_be_callers);
        match (address, self.code_at(heap, address).as_deref()) {
            (Some(address), Some(Code::Optimised(code))) => Meaning::Calls(code.calls_at(address)),
            (_, Some(Code::Baseline)) => Meaning::Internal,
            _ => otherwise,
        }
    }

    fn code_at(&mut self, heap: Heap<'_>, address: Option<u64>) -> Option<Arc<Code>> {
        self.codes.around(heap, address?, &mut self.functions)
    }

    fn read_javascript(&mut self, heap: Heap<'_>, frame: Frame, slots: JavaScriptSlots) -> Meaning {
        if let Some(calls) = self.calls_in(heap, frame, slots) {
            return Meaning::of(calls);
        }
        let is_closure_unmapped = heap.word(slots.closure, 0).is_none();
        if is_closure_unmapped && let Some(calls) = self.recall(frame, slots) {
            return Meaning::of(calls);
        }
        // The collector gives back pages of the heap, but a stack lasts as long as its thread.
        self.has_missed_memory |= heap.memory.word(frame.fp).is_none();
        Meaning::Calls(vec![functions::unknown()])
    }

    /// `None` if they cannot be told. One of V8's own functions has none.
    fn calls_in(&mut self, heap: Heap<'_>, frame: Frame, slots: JavaScriptSlots) -> Option<Calls> {
        let code = self.code_at(heap, frame.compiled_at);
        if let (Some(address), Some(Code::Optimised(code))) = (frame.compiled_at, code.as_deref()) {
            let mut calls = code.calls_at(address);
            match self.caller_without_frame(heap, frame, slots, code) {
                Some(callers) => calls.extend(callers),
                None => self.remember(slots, code.start),
            }
            return Some(calls);
        }

        if let Some(function) = self.by_closure_and_bytecode(heap, slots) {
            return Some(calls_of(function));
        }
        if frame.compiled_at.is_none() {
            if self.is_built_in(heap, slots) {
                return Some(Calls::new());
            }
            let code = self.code_at(heap, frame.nearest_call);
            if let (Some(call), Some(Code::Optimised(code))) = (frame.nearest_call, code.as_deref())
            {
                self.remember(slots, code.start);
                return Some(code.calls_at(call));
            }
        } else if code.is_none() {
            // It may have been optimised code, in whose frame the bytecode means nothing.
            return None;
        }
        self.by_bytecode_alone(heap, slots).map(calls_of)
    }

    /// The calls of the frame, if it is not that of the optimised code that is running.
    fn caller_without_frame(
        &mut self,
        heap: Heap<'_>,
        frame: Frame,
        slots: JavaScriptSlots,
        running: &Optimised,
    ) -> Option<Calls> {
        if !frame.may_be_callers {
            return None;
        }
        let shared = heap.object(slots.closure, heap.layout.closure.shared)?;
        if shared == running.shared {
            return None;
        }
        if let Some(function) = self.by_closure_and_bytecode(heap, slots) {
            return Some(calls_of(function));
        }
        match &*self.code_at(heap, frame.nearest_call)? {
            Code::Optimised(caller) if caller.shared == shared => {
                Some(caller.calls_at(frame.nearest_call?))
            }
            _ => None,
        }
    }

    /// The closure's function, if the frame has its bytecode.
    fn by_closure_and_bytecode(
        &mut self,
        heap: Heap<'_>,
        slots: JavaScriptSlots,
    ) -> Option<Function> {
        let shared = heap.object(slots.closure, heap.layout.closure.shared)?;
        self.if_bytecode_agrees(heap, slots, shared)
    }

    /// Without the closure, the function is found by an earlier frame or by its feedback vector.
    fn by_bytecode_alone(&mut self, heap: Heap<'_>, slots: JavaScriptSlots) -> Option<Function> {
        let earlier = self.owners_of_bytecode.get(&slots.bytecode?).map(|owner| owner.shared);
        let by_earlier = earlier.and_then(|shared| self.if_bytecode_agrees(heap, slots, shared));
        by_earlier.or_else(|| {
            let shared = heap.object(slots.feedback?, SHARED_IN_FEEDBACK)?;
            self.if_bytecode_agrees(heap, slots, shared)
        })
    }

    fn if_bytecode_agrees(
        &mut self,
        heap: Heap<'_>,
        slots: JavaScriptSlots,
        shared: Object,
    ) -> Option<Function> {
        let bytecode = slots.bytecode?;
        if code::bytecode_in(heap, heap.object(shared, FUNCTION_DATA)?)? != bytecode {
            return None;
        }
        let function = self.functions.read(heap, shared)?;
        if self.owners_of_bytecode.len() >= MAX_REMEMBERED {
            self.owners_of_bytecode.clear();
        }
        self.owners_of_bytecode.insert(bytecode, Owner { shared, function: function.clone() });
        Some(function)
    }

    /// Whether the closure is one of V8's own functions, and the frame has its context.
    fn is_built_in(&mut self, heap: Heap<'_>, slots: JavaScriptSlots) -> bool {
        let fields = &heap.layout.closure;
        let has_context = heap.object(slots.closure, fields.context) == Some(slots.context);
        let shared = heap.object(slots.closure, fields.shared).filter(|_| has_context);
        let function = shared.and_then(|shared| self.functions.read(heap, shared));
        let is_built_in = matches!(function, Some(Function::BuiltIn));
        if is_built_in {
            self.remember(slots, slots.context.address_of(0));
        }
        is_built_in
    }

    fn remember(&mut self, slots: JavaScriptSlots, companion: u64) {
        if self.pairs.len() >= MAX_REMEMBERED {
            self.pairs.clear();
        }
        self.pairs.insert(Pair { closure: slots.closure, companion });
    }

    /// What the frame's addresses stood for when the heap could last be read.
    fn recall(&self, frame: Frame, slots: JavaScriptSlots) -> Option<Calls> {
        let was_with = |companion| self.pairs.contains(&Pair { closure: slots.closure, companion });
        if was_with(slots.context.address_of(0)) {
            return Some(Calls::new());
        }
        if let Some(address) = frame.compiled_at.or(frame.nearest_call)
            && let Code::Optimised(code) = self.codes.last_seen_around(address)?
        {
            return was_with(code.start).then(|| code.calls_at(address));
        }
        let owner = self.owners_of_bytecode.get(&slots.bytecode?)?;
        Some(calls_of(owner.function.clone()))
    }
}

fn calls_of(function: Function) -> Calls {
    match function {
        Function::Written(function) => vec![function],
        Function::BuiltIn => Calls::new(),
    }
}
