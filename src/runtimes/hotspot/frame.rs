//! A frame of generated code, and the plain ways to get from it to its caller.

use super::architecture::{NATIVE, SAVED_CALLER_STACK_POINTER};
use crate::symbols::{Memory, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub pc: u64,
    pub sp: u64,
    /// Compiled code uses this register for anything, but saves it for its caller.
    pub fp: u64,
}

impl Frame {
    pub fn of(registers: &Registers) -> Self {
        Self { pc: registers.pc, sp: registers.sp(), fp: registers.fp() }
    }

    /// Every frame ends with the caller's frame pointer, and then the return address.
    fn ending_at(end: u64, stack: &dyn Memory) -> Option<Self> {
        let pc = stack.word(end.checked_sub(8)?)?;
        Some(Self { pc, sp: end, fp: stack.word(end.checked_sub(16)?)? })
    }

    pub fn caller_by_size(self, bytes: u64, stack: &dyn Memory) -> Option<Self> {
        Self::ending_at(self.sp.checked_add(bytes)?, stack)
    }

    pub fn caller_by_frame_pointer(self, stack: &dyn Memory) -> Option<Self> {
        Self::ending_at(self.fp.checked_add(16).filter(|_| self.fp >= self.sp)?, stack)
    }

    /// The interpreter lengthens its caller's frame, to make room for its variables.
    pub fn caller_of_interpreted(self, stack: &dyn Memory) -> Option<Self> {
        let sp = stack.word(self.fp.checked_sub(SAVED_CALLER_STACK_POINTER)?)?;
        Some(Self { sp, ..self.caller_by_frame_pointer(stack)? })
    }

    /// The caller of code that has just been called, or has only pushed so many bytes.
    pub fn caller_of_frameless(
        registers: &Registers,
        pushed: u64,
        stack: &dyn Memory,
    ) -> Option<Self> {
        let sp = registers.sp().checked_add(pushed)?;
        let fp = registers.fp();
        Some(match NATIVE.link_register {
            Some(link) => Self { pc: registers.numbered(link)?, sp, fp },
            None => Self { pc: stack.word(sp)?, sp: sp.checked_add(8)?, fp },
        })
    }
}
