//! The position of a walk up a stack, and the ways in which a step can end.

use super::snapshot::{Memory, Registers};

/// One frame of the walk.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub registers: Registers,
    /// It was stopped at `pc`, rather than calling from just before it.
    pub interrupted: bool,
    /// On arm64 a frame pointer does not tell where its frame ends.
    pub sp_is_exact: bool,
}

pub enum Step {
    To(Cursor),
    /// The thread began in this frame.
    Entry,
    Lost,
}

impl Cursor {
    pub fn interrupted(registers: Registers) -> Self {
        Self { registers, interrupted: true, sp_is_exact: true }
    }

    pub fn returned(registers: Registers) -> Self {
        Self { registers, interrupted: false, sp_is_exact: true }
    }

    /// An address in the frame's function. A return address may already be in the next one.
    pub fn address(&self) -> u64 {
        self.registers.pc.wrapping_sub(u64::from(!self.interrupted))
    }

    pub fn by_frame_pointer(&self, memory: &dyn Memory) -> Step {
        let fp = self.registers.fp();
        let (Some(caller_fp), Some(address)) = (memory.word(fp), memory.word(fp.wrapping_add(8)))
        else {
            return Step::Lost;
        };
        let registers = self.registers.returning_to(address, fp.wrapping_add(16), caller_fp);
        let sp_is_exact = cfg!(target_arch = "x86_64");
        Step::To(Self { registers, interrupted: false, sp_is_exact })
    }
}
