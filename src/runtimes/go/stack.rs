//! Walks the stack of a goroutine that is not running.

use std::sync::Arc;

use super::code::{Code, Function};
use super::goroutine::{Goroutine, word_at};
use super::roles::Role;
use crate::symbols::Memory;

/// Of a deeper stack, only the innermost frames are read.
const MAX_STACK_BYTES: u64 = 128 << 10;
const MAX_FRAMES: usize = 256;
const IS_X86: bool = cfg!(target_arch = "x86_64");

#[derive(Clone)]
pub struct Frame {
    pub function: Arc<Function>,
    /// The link address of the instruction that is under way, which is mostly a call.
    pub address: u64,
    pub sp: u64,
    /// The address of the room that the caller keeps for the arguments.
    pub arguments: u64,
}

impl Frame {
    /// The frame of the function at `address`, if that is Go code.
    pub fn at(code: &mut Code, address: u64, sp: u64) -> Option<Self> {
        let function = code.function_at(address)?;
        let size = function.outline.frame_size_at(address)?;
        // One word is for a return address: on x86-64 this function's, and on arm64 its caller's.
        let arguments = sp.checked_add(u64::from(size) + 8)?;
        Some(Self { function, address, sp, arguments })
    }
}

#[derive(Clone, Default)]
pub struct Frames {
    /// The leaf comes first.
    pub list: Vec<Frame>,
    /// They reach the goroutine's start.
    pub whole: bool,
}

/// A copy of the innermost part of a stack. It may hold secrets, so it is dropped once it is read.
pub struct StackCopy {
    start: u64,
    bytes: Vec<u8>,
}

impl StackCopy {
    pub fn read(memory: &dyn Memory, goroutine: &Goroutine) -> Option<Self> {
        if !(goroutine.stack_low..goroutine.stack_high).contains(&goroutine.sp) {
            return None;
        }
        let bytes = memory.bytes(goroutine.sp, goroutine.depth().min(MAX_STACK_BYTES) as usize)?;
        Some(Self { start: goroutine.sp, bytes })
    }

    fn word(&self, address: u64) -> Option<u64> {
        word_at(&self.bytes, address.checked_sub(self.start)?)
    }

    /// An argument of one word. It comes in a register, and is there only if the function needs
    /// it after the call that it is in.
    pub fn argument(&self, frame: &Frame, index: u64) -> Option<u64> {
        self.word(frame.arguments.checked_add(8 * index)?)
    }

    pub fn walk(&self, code: &mut Code, goroutine: &Goroutine) -> Frames {
        let mut frames = Frames::default();
        let mut pc = code.link_address(goroutine.pc);
        let mut sp = goroutine.sp;
        let mut link = goroutine.link;
        // A goroutine that has never run is at the very start of its function.
        let mut is_return_address = goroutine.pc != goroutine.entry;
        while frames.list.len() < MAX_FRAMES
            && let Some(frame) = Frame::at(code, pc.wrapping_sub(is_return_address.into()), sp)
        {
            let top = frame.arguments - 8;
            let is_injected = frame.function.role == Role::Injected;
            frames.whole = frame.function.outline.is_top_frame;
            frames.list.push(frame);
            let return_address = match (IS_X86, top == sp) {
                (true, _) => self.word(top),
                (false, true) => Some(std::mem::take(&mut link)),
                (false, false) => self.word(sp),
            };
            let Some(return_address) = return_address.filter(|_| !frames.whole) else { break };
            pc = code.link_address(return_address);
            sp = if IS_X86 { top + 8 } else { top };
            is_return_address = !is_injected;
            // On arm64 the signal's handler has saved the link register in 16 bytes of its own.
            if is_injected && !IS_X86 {
                link = self.word(sp).unwrap_or(0);
                sp = sp.wrapping_add(16);
            }
        }
        frames
    }
}
