//! Walks a thread's frames of generated code, from the innermost to the stub through which native
//! code called Java.
//!
//! A compiled frame has a known size, and an interpreted one has a frame pointer. But the innermost
//! may be half built, or of a stub that declares nothing. So its possible callers are tried in turn,
//! and the first from which every further frame checks out is believed.

use std::sync::Arc;

use super::architecture::{NATIVE, SAVED_METHOD};
use super::code_cache::{Blob, BlobKind, CodeCache};
use super::compiled::{Calls, Compiled};
use super::frame::Frame;
use super::inlining::{nearest_calls, noted_calls};
use super::instructions::{caller_in_epilogue, caller_in_prologue, follows_call};
use super::methods::Methods;
use super::tables::{Missing, Tables};
use crate::symbols::{Cursor, Memory, Place, Registers, Snapshot, Step, UserStack};

const MAX_FRAMES: usize = 2048;
/// How many stubs may lie between the innermost frame and the first Java method.
const MAX_NESTED_STUBS: usize = 2;
/// Code may save this many registers below its frame, around a call of a barrier.
const MAX_UNDECLARED_WORDS: u64 = 96;
/// An interpreted frame has no more operands and monitors than this, in practice.
const MAX_OPERAND_BYTES: u64 = 16 << 10;
/// Stands for code that has been thrown away since the sample was taken.
const UNKNOWN_CODE: &str = "[jit]";

/// Reads generated code, and keeps what it has learnt.
pub struct FrameReader {
    pub code: CodeCache,
    methods: Methods,
    /// The outermost Java frame returns to this address.
    entry_return: u64,
    /// The compilers note inlined calls for every instruction.
    notes_all_code: bool,
}

/// Frames, the innermost first.
#[derive(Default)]
struct Chain {
    places: Vec<(Place, u64)>,
    /// The native frame that has called Java, if the chain gets there.
    native_caller: Option<Frame>,
}

impl Chain {
    fn add_calls(&mut self, calls: &Calls, frame: Frame) {
        self.places.extend(calls.iter().map(|call| (Place::Managed(Arc::clone(call)), frame.sp)));
    }

    fn add_stub(&mut self, name: &Arc<str>, frame: Frame) {
        self.places.push((Place::Generated(Arc::clone(name)), frame.sp));
    }
}

struct Walk<'a> {
    reader: &'a mut FrameReader,
    stack: &'a dyn Memory,
    live: &'a dyn Memory,
}

impl FrameReader {
    pub fn new(
        tables: &Tables,
        notes_all_code: bool,
        memory: &dyn Memory,
    ) -> Result<Self, Missing> {
        let entry_return = tables.field("StubRoutines::_call_stub_return_address")?;
        Ok(Self {
            code: CodeCache::new(tables, memory)?,
            methods: Methods::new(tables)?,
            entry_return: entry_return.value(memory).unwrap_or_default(),
            notes_all_code,
        })
    }

    /// The cursor is in generated code.
    pub fn walk(&mut self, at: &Cursor, snapshot: &Snapshot<'_>, stack: &mut UserStack) -> Step {
        let mut walk = Walk { reader: self, stack: snapshot.memory, live: snapshot.live_memory };
        let chain = walk.all_frames(at);
        if chain.places.is_empty() {
            stack.push(Place::Generated(UNKNOWN_CODE.into()), at.registers.sp());
        }
        for (place, stack_pointer) in chain.places {
            stack.push(place, stack_pointer);
        }
        match chain.native_caller {
            Some(Frame { pc, sp, fp }) => {
                Step::To(Cursor::returned(at.registers.returning_to(pc, sp, fp)))
            }
            None => Step::Lost,
        }
    }
}

impl Walk<'_> {
    fn all_frames(&mut self, at: &Cursor) -> Chain {
        let frame = Frame::of(&at.registers);
        let running = at.interrupted.then_some(&at.registers);
        let mut chain = Chain::default();
        let Some(blob) = self.reader.code.blob_around(frame.pc, self.live) else { return chain };
        let callers = match &blob.kind {
            BlobKind::Interpreter => self.start_interpreted(&blob, frame, running, &mut chain),
            BlobKind::Compiled(compiled) => {
                self.start_compiled(&blob, compiled, frame, running, &mut chain)
            }
            BlobKind::Stub => {
                chain.add_stub(&blob.name, frame);
                self.callers_of_stub(&blob, frame, running)
            }
        };
        if chain.places.is_empty() {
            return chain;
        }

        let mut best = Chain::default();
        let callers: Vec<Frame> = callers.into_iter().flatten().collect();
        for &caller in &callers {
            let rest = self.follow(caller, matches!(blob.kind, BlobKind::Stub));
            if rest.native_caller.is_some() {
                best = rest;
                break;
            }
            if rest.places.len() > best.places.len() {
                best = rest;
            }
        }
        // A search could pass over a true caller whose names cannot be read.
        let is_clueless = best.places.is_empty() && best.native_caller.is_none();
        if is_clueless && !callers.into_iter().any(|caller| self.returns_to_java(caller)) {
            best = self.search_for_caller(&blob, frame).unwrap_or_default();
        }
        chain.places.append(&mut best.places);
        Chain { native_caller: best.native_caller, ..chain }
    }

    /// Adds the innermost frame, and returns its possible callers.
    fn start_interpreted(
        &mut self,
        interpreter: &Blob,
        frame: Frame,
        running: Option<&Registers>,
        chain: &mut Chain,
    ) -> Vec<Option<Frame>> {
        let is_built = running.is_none_or(|registers| self.is_built(interpreter, registers));
        let bytecode_pointer = running.and_then(|all| all.numbered(NATIVE.bytecode_pointer));
        if is_built && let Some(calls) = self.interpreted_call(frame, bytecode_pointer) {
            chain.add_calls(&calls, frame);
            return vec![frame.caller_of_interpreted(self.stack)];
        }
        chain.add_stub(&interpreter.name, frame);
        running.map(|registers| self.callers_between_frames(registers)).unwrap_or_default()
    }

    /// As a method is entered or left, the frame pointer is that of a half-built frame, or that of
    /// an older one. An older frame has a return address into the interpreter below it.
    fn is_built(&self, interpreter: &Blob, registers: &Registers) -> bool {
        let fixed_part = registers.fp().wrapping_sub(NATIVE.fixed_frame_bytes);
        let operands = registers.numbered(NATIVE.operand_pointer).unwrap_or_default();
        let returns_to_interpreter =
            |slot| self.stack.word(slot).is_some_and(|word| interpreter.code.contains(&word));
        fixed_part.checked_sub(operands).is_some_and(|bytes| bytes <= MAX_OPERAND_BYTES)
            && !(operands..fixed_part).step_by(8).any(returns_to_interpreter)
    }

    /// The possible callers of the interpreter or an adapter, while that moves arguments.
    fn callers_between_frames(&self, registers: &Registers) -> Vec<Option<Frame>> {
        let frame = Frame::of(registers);
        let parked =
            registers.numbered(NATIVE.parked_return_address).map(|pc| Frame { pc, ..frame });
        let frameless = Frame::caller_of_frameless(registers, 0, self.stack);
        let is_half_built = frame.fp.wrapping_sub(frame.sp) < NATIVE.fixed_frame_bytes;
        let linked = frame.caller_by_frame_pointer(self.stack).filter(|_| is_half_built);

        let mut callers = Vec::new();
        for &register in NATIVE.caller_stack_pointers {
            let sp = registers.numbered(register).filter(|&sp| sp >= frame.sp);
            let with_sp = |caller: Option<Frame>| Some(Frame { sp: sp?, ..caller? });
            callers.extend([linked, frameless, parked].map(with_sp));
        }
        callers.push(frame.caller_of_interpreted(self.stack).filter(|_| is_half_built));
        // The interpreter pushes its return address some time before it makes a call.
        callers.push(frameless.filter(|_| NATIVE.link_register.is_none()));
        callers
    }

    /// Adds the innermost frame, and returns its possible callers.
    fn start_compiled(
        &mut self,
        blob: &Blob,
        compiled: &Compiled,
        frame: Frame,
        running: Option<&Registers>,
        chain: &mut Chain,
    ) -> Vec<Option<Frame>> {
        let (stack, live) = (self.stack, self.live);
        let by_size = frame.caller_by_size(blob.frame_bytes, stack);
        let Some(registers) = running else {
            let pc = self.true_address(compiled, frame);
            if let Some(calls) = pc.and_then(|pc| self.calls_near(compiled, pc)) {
                chain.add_calls(&calls, frame);
            }
            return vec![by_size];
        };

        let frameless = Frame::caller_of_frameless(registers, 0, stack);
        let is_starting = blob.frame_complete.is_some_and(|complete| frame.pc < complete);
        let calls = if is_starting {
            compiled.own_call(Some(0), &mut self.reader.methods, live)
        } else {
            self.calls_near(compiled, frame.pc)
        };
        if let Some(calls) = calls {
            chain.add_calls(&calls, frame);
        }
        if is_starting {
            vec![caller_in_prologue(compiled.entry, registers, stack, live)]
        } else if frame.pc >= compiled.stubs || blob.frame_bytes == 0 {
            vec![frameless, by_size]
        } else {
            vec![caller_in_epilogue(registers, stack, live), by_size, frameless]
        }
    }

    fn callers_of_stub(
        &self,
        stub: &Blob,
        frame: Frame,
        running: Option<&Registers>,
    ) -> Vec<Option<Frame>> {
        let is_sized = stub.frame_bytes != 0;
        let by_size = frame.caller_by_size(stub.frame_bytes, self.stack).filter(|_| is_sized);
        let by_frame_pointer = frame.caller_by_frame_pointer(self.stack);
        let Some(registers) = running else { return vec![by_size, by_frame_pointer] };

        let is_complete = stub.frame_complete.is_some_and(|complete| frame.pc >= complete);
        let mut callers = vec![
            caller_in_epilogue(registers, self.stack, self.live),
            by_size.filter(|_| is_complete),
            Frame::caller_of_frameless(registers, 0, self.stack),
        ];
        if stub.name.contains("adapters") {
            callers.extend(self.callers_between_frames(registers));
        } else {
            let has_just_saved = self.stack.word(frame.sp) == Some(frame.fp);
            callers.push(frame.caller_by_size(16, self.stack).filter(|_| has_just_saved));
            callers.extend([by_frame_pointer, by_size]);
        }
        callers
    }

    fn returns_to_java(&mut self, frame: Frame) -> bool {
        let Some(blob) = self.reader.code.blob_around(frame.pc, self.live) else { return false };
        match &blob.kind {
            BlobKind::Interpreter => true,
            BlobKind::Compiled(compiled) => {
                let is_return =
                    |pc| compiled.point_at(pc, self.live).is_some() || follows_call(pc, self.live);
                self.true_address(compiled, frame).is_some_and(is_return)
            }
            BlobKind::Stub => false,
        }
    }

    /// For a frame that is larger than it declares. Only a chain that is whole is believed.
    fn search_for_caller(&mut self, blob: &Blob, frame: Frame) -> Option<Chain> {
        let is_stub = match blob.kind {
            BlobKind::Interpreter => return None,
            BlobKind::Compiled(_) => false,
            BlobKind::Stub => true,
        };
        let declared = if is_stub { 0 } else { blob.frame_bytes };
        (1..=MAX_UNDECLARED_WORDS).find_map(|words| {
            let caller = frame.caller_by_size(declared + 8 * words, self.stack)?;
            let code = self.reader.code.blob_around(caller.pc, self.live)?;
            // An older interpreted frame would pass every check, whatever lies in between.
            if is_stub && !matches!(code.kind, BlobKind::Compiled(_)) {
                return None;
            }
            Some(self.follow(caller, is_stub)).filter(|chain| chain.native_caller.is_some())
        })
    }

    /// Follows frames that have each made a call, for as long as they check out.
    fn follow(&mut self, mut frame: Frame, mut called_stub: bool) -> Chain {
        let mut chain = Chain::default();
        while chain.places.len() < MAX_FRAMES {
            if frame.pc == self.reader.entry_return {
                let caller = frame.caller_by_frame_pointer(self.stack);
                let is_near = |caller: &Frame| caller.sp - frame.sp <= MAX_OPERAND_BYTES;
                chain.native_caller = caller.filter(is_near);
                break;
            }
            let caller = self.add_caller(frame, called_stub, &mut chain);
            let Some(caller) = caller.filter(|caller| caller.sp > frame.sp) else { break };
            called_stub = matches!(chain.places.last(), Some((Place::Generated(_), _)));
            frame = caller;
        }
        chain
    }

    /// Adds a frame that has made a call, and returns its own caller.
    fn add_caller(&mut self, frame: Frame, called_stub: bool, chain: &mut Chain) -> Option<Frame> {
        let blob = self.reader.code.blob_around(frame.pc, self.live)?;
        match &blob.kind {
            BlobKind::Interpreter => {
                chain.add_calls(&self.interpreted_call(frame, None)?, frame);
                frame.caller_of_interpreted(self.stack)
            }
            BlobKind::Compiled(compiled) => {
                let pc = self.true_address(compiled, frame)?;
                // A call of a Java method always has its point. One of a stub may have none.
                let is_noted = compiled.point_at(pc, self.live).is_some();
                let may_be_unnoted = called_stub || compiled.is_native;
                if !(is_noted || (may_be_unnoted && follows_call(pc, self.live))) {
                    return None;
                }
                chain.add_calls(&self.calls_near(compiled, pc)?, frame);
                // The frames of a virtual thread may lie some way below the method that runs them.
                if compiled.is_native && !called_stub {
                    return frame.caller_by_frame_pointer(self.stack);
                }
                frame.caller_by_size(blob.frame_bytes, self.stack)
            }
            BlobKind::Stub => {
                let is_nested = called_stub && chain.places.len() < MAX_NESTED_STUBS;
                if !is_nested || !follows_call(frame.pc, self.live) {
                    return None;
                }
                chain.add_stub(&blob.name, frame);
                self.callers_of_stub(&blob, frame, None).into_iter().flatten().next()
            }
        }
    }

    /// `bytecode_pointer` is the register of a running thread, which is newer than what it has saved.
    fn interpreted_call(&mut self, frame: Frame, bytecode_pointer: Option<u64>) -> Option<Calls> {
        let saved = |distance| self.stack.word(frame.fp.checked_sub(distance)?);
        let saved_pointer =
            saved(NATIVE.saved_bytecode_pointer).filter(|_| frame.fp >= frame.sp)?;
        let method = self.reader.methods.at(saved(SAVED_METHOD)?, self.live)?;
        if method.bytecodes.is_empty() {
            return Some([method.frame(None, false)].into());
        }
        // A method may stand just after its last bytecode.
        let is_own =
            |pointer: &u64| (method.bytecodes.start..=method.bytecodes.end).contains(pointer);
        let saved_pointer = Some(saved_pointer).filter(is_own)?;
        let pointer = bytecode_pointer.filter(is_own).unwrap_or(saved_pointer);
        Some([method.frame(Some((pointer - method.bytecodes.start) as u32), false)].into())
    }

    fn true_address(&self, compiled: &Compiled, frame: Frame) -> Option<u64> {
        if compiled.deoptimizers.contains(&Some(frame.pc)) {
            return self.stack.word(frame.sp.wrapping_add(compiled.original_address_offset));
        }
        Some(frame.pc)
    }

    fn calls_near(&mut self, compiled: &Compiled, pc: u64) -> Option<Calls> {
        let (methods, live) = (&mut self.reader.methods, self.live);
        compiled.remembered(pc, || {
            let inlined = match compiled.point_at(pc, live) {
                Some(point) => compiled.calls_at(point, methods, live),
                None if self.reader.notes_all_code => noted_calls(compiled, pc, methods, live),
                None => nearest_calls(compiled, pc, methods, live),
            };
            inlined.or_else(|| compiled.own_call(None, methods, live))
        })
    }
}
