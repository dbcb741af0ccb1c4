//! How the JVM uses this machine's registers, and lays out an interpreted frame. Its tables tell
//! neither. Registers are numbered as in DWARF.

pub struct Convention {
    pub stack_pointer: usize,
    pub frame_pointer: usize,
    /// Where a call puts the return address. Without one, the call pushes it.
    pub link_register: Option<usize>,
    /// Where the interpreter and its adapters keep the return address while they move arguments.
    pub parked_return_address: usize,
    /// Where they keep the caller's stack pointer meanwhile. Versions differ in that.
    pub caller_stack_pointers: &'static [usize],
    /// It points to the top of the interpreter's operands.
    pub operand_pointer: usize,
    pub bytecode_pointer: usize,
    /// How far below an interpreted frame's pointer its bytecode pointer is saved.
    pub saved_bytecode_pointer: u64,
    /// How far below that pointer the frame's fixed part ends.
    pub fixed_frame_bytes: u64,
    /// The lengths that a call instruction can have, the most usual first.
    pub call_lengths: &'static [u64],
}

/// How far below an interpreted frame's pointer these are saved, on both machines.
pub const SAVED_CALLER_STACK_POINTER: u64 = 8;
pub const SAVED_METHOD: u64 = 24;

const X86_64: Convention = Convention {
    stack_pointer: 7,
    frame_pointer: 6,
    link_register: None,
    parked_return_address: 0,
    caller_stack_pointers: &[13],
    operand_pointer: 7,
    bytecode_pointer: 13,
    saved_bytecode_pointer: 64,
    fixed_frame_bytes: 72,
    call_lengths: &[5, 3, 2],
};

const AARCH64: Convention = Convention {
    stack_pointer: 31,
    frame_pointer: 29,
    link_register: Some(30),
    parked_return_address: 30,
    caller_stack_pointers: &[19, 13],
    operand_pointer: 20,
    bytecode_pointer: 22,
    saved_bytecode_pointer: 72,
    fixed_frame_bytes: 80,
    call_lengths: &[4],
};

pub const NATIVE: Convention = if cfg!(target_arch = "x86_64") { X86_64 } else { AARCH64 };
