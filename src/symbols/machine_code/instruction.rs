//! An instruction, reduced to what moves the stack, the registers and the program counter.

use std::ops::Range;

/// A general register, by its number in DWARF.
pub type Register = usize;

/// No architecture has more general registers.
pub const MAX_REGISTERS: usize = 32;
/// No instruction is longer.
pub const MAX_INSTRUCTION_BYTES: usize = 15;

pub struct Instruction {
    pub length: u64,
    /// They happen in this order, and before the flow.
    pub effects: Vec<Effect>,
    pub flow: Flow,
    /// The address of its operand, if that is relative to the program counter.
    pub global: Option<u64>,
}

/// A change to a register, or to a word of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `to = value`
    Set { to: Register, value: i64 },
    /// The register gets an address in the same file.
    Address { to: Register, address: u64 },
    /// The register gets the start of a page of the same file, to which an offset will be added.
    Page { to: Register, address: u64 },
    /// `to = from + amount`
    Add { to: Register, from: Register, amount: i64 },
    /// `to = from + other * sign`
    AddRegister { to: Register, from: Register, other: Register, sign: i64 },
    /// `to = memory[base + offset]`
    Load { to: Register, base: Register, offset: i64 },
    /// `memory[base + offset] = from`
    Store { from: Register, base: Register, offset: i64 },
    /// The register gets a value that is not worth following.
    Overwrite(Register),
}

/// Where execution goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// It does nothing, and may lie between two functions.
    Padding,
    SystemCall,
    /// The target is `None` if it is in a register or in memory.
    Call {
        target: Option<u64>,
    },
    Jump {
        target: u64,
    },
    /// It goes to the target, or to the next instruction.
    Branch {
        target: u64,
    },
    /// This is a tail call through a pointer, or a `switch`.
    IndirectJump,
    /// It jumps to another function, as the stubs of a linker do.
    StubJump,
    Return,
    /// Execution does not go on.
    Trap,
}

/// What the analysis needs to know of an instruction set and its calling convention.
pub struct Architecture {
    /// Decodes the first instruction in some bytes, which lie at the given address.
    pub decode: fn(&[u8], u64) -> Option<Instruction>,
    /// Every instruction begins at a multiple of this.
    pub instruction_alignment: u64,
    /// The lengths that a call instruction can have, the most usual first.
    pub call_lengths: &'static [u64],
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// Where a call puts the return address. Without one, the call pushes it.
    pub link_register: Option<Register>,
    /// The registers that a function preserves for its caller, other than the stack pointer.
    pub callee_saved: &'static [Register],
    pub signal_frame: SignalFrame,
}

/// What the kernel leaves on the stack when it calls a signal handler.
pub struct SignalFrame {
    /// The code to which a handler returns: each way to load the number of `rt_sigreturn`.
    pub load_number: &'static [&'static [u8]],
    /// The instruction that follows that one.
    pub system_call: &'static [u8],
    /// How far the saved registers are from the stack pointer.
    pub registers_offset: i64,
    /// The saved registers in their order. The program counter follows them.
    pub registers: &'static [Register],
}

/// The code of one binary, by link address.
pub trait Code {
    /// The bytes of a range, as far as there are any.
    fn bytes(&self, range: Range<u64>) -> Vec<u8>;
}
