//! Decodes arm64. Its instructions are all one word long, and only a few groups of them matter.

use super::instruction::{Architecture, Effect, Flow, Instruction, Register, SignalFrame};

/// An entry of the PLT jumps through this register.
const STUB_TARGET: Register = 17;
const FP: Register = 29;
const LR: Register = 30;
/// In most instructions this number means the zero register instead.
const SP: Register = 31;
const NOP: u32 = 0xd503_201f;

pub const AARCH64: Architecture = Architecture {
    decode,
    instruction_alignment: 4,
    call_lengths: &[4],
    stack_pointer: SP,
    frame_pointer: FP,
    link_register: Some(LR),
    callee_saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP],
    signal_frame: SignalFrame {
        // These are `mov x8, #139` and `mov w8, #139`.
        load_number: &[b"\x68\x11\x80\xd2", b"\x68\x11\x80\x52"],
        system_call: b"\x01\0\0\xd4",
        // A `siginfo_t` comes first, then a `ucontext_t` up to its `uc_mcontext`, then an address.
        registers_offset: 128 + 176 + 8,
        registers: &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
            24, 25, 26, 27, 28, FP, LR, SP,
        ],
    },
};

/// An encoded instruction.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn matches(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn field(self, lowest_bit: u32, width: u32) -> u32 {
        self.0 >> lowest_bit & ((1 << width) - 1)
    }

    fn signed_field(self, lowest_bit: u32, width: u32) -> i64 {
        let at_top = self.0 << (32 - lowest_bit - width);
        i64::from(at_top as i32 >> (32 - width))
    }

    fn bit(self, bit: u32) -> bool {
        self.field(bit, 1) == 1
    }

    fn register(self, lowest_bit: u32) -> Register {
        self.field(lowest_bit, 5) as Register
    }
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = Word(u32::from_le_bytes(*bytes.first_chunk()?));
    let flow = flow_of(word, address);
    let effects = match flow {
        Flow::SystemCall => vec![Effect::Overwrite(0)],
        Flow::Next if word.matches(0x0a00_0000, 0x0800_0000) => memory_effects(word),
        Flow::Next => Vec::from_iter(arithmetic_effect(word, address)),
        _ => Vec::new(),
    };
    Some(Instruction { length: 4, effects, flow, global: None })
}

fn flow_of(word: Word, address: u64) -> Flow {
    let target = |lowest, width| address.wrapping_add_signed(4 * word.signed_field(lowest, width));
    if word.matches(u32::MAX, NOP) {
        Flow::Padding
    } else if word.matches(0xfc00_0000, 0x1400_0000) {
        Flow::Jump { target: target(0, 26) }
    } else if word.matches(0xfc00_0000, 0x9400_0000) {
        Flow::Call { target: Some(target(0, 26)) }
    } else if word.matches(0xff00_0000, 0x5400_0000) || word.matches(0x7e00_0000, 0x3400_0000) {
        // These are `b.cond`, `cbz` and `cbnz`.
        Flow::Branch { target: target(5, 19) }
    } else if word.matches(0x7e00_0000, 0x3600_0000) {
        // These are `tbz` and `tbnz`.
        Flow::Branch { target: target(5, 14) }
    } else if word.matches(0xfe00_0000, 0xd600_0000) {
        // These are `br`, `blr` and `ret`, with or without authentication.
        match word.field(21, 3) {
            0 if word.register(5) == STUB_TARGET => Flow::StubJump,
            0 => Flow::IndirectJump,
            1 => Flow::Call { target: None },
            2 if word.register(5) >= LR => Flow::Return,
            _ => Flow::Trap,
        }
    } else if word.matches(0xffe0_001f, 0xd400_0001) {
        Flow::SystemCall
    } else if word.matches(0xff00_0000, 0xd400_0000) || word.matches(0xffff_0000, 0) {
        // These are `brk` and its like, and `udf`.
        Flow::Trap
    } else {
        Flow::Next
    }
}

fn arithmetic_effect(word: Word, address: u64) -> Option<Effect> {
    let to = word.register(0);
    let from = word.register(5);
    let other = word.register(16);
    let sign = if word.bit(30) { -1 } else { 1 };

    // `add` or `sub` of a constant, which is also `mov` to or from the stack pointer.
    if word.matches(0xbf80_0000, 0x9100_0000) {
        let amount = i64::from(word.field(10, 12)) << (12 * word.field(22, 1));
        return Some(Effect::Add { to, from, amount: amount * sign });
    }
    // `add` or `sub` of a register, in the form that can name the stack pointer.
    if word.matches(0xbfe0_7c00, 0x8b20_6000) && other != SP {
        return Some(Effect::AddRegister { to, from, other, sign });
    }
    if to == SP {
        return writes_stack_pointer(word).then_some(Effect::Overwrite(SP));
    }
    // `adrp`. Its sibling `adr` is left out, as compilers use it for the cases of a `switch`.
    if word.matches(0x9f00_0000, 0x9000_0000) {
        let pages = word.signed_field(5, 19) * 4 + i64::from(word.field(29, 2));
        let address = (address & !0xfff).wrapping_add_signed(pages * 0x1000);
        return Some(Effect::Page { to, address });
    }
    // `mov` of a constant.
    if word.matches(0x7f80_0000, 0x5280_0000) {
        let value = i64::from(word.field(5, 16)) << (16 * word.field(21, 2));
        return Some(Effect::Set { to, value });
    }
    // `mov` of a register.
    if word.matches(0xffe0_ffe0, 0xaa00_03e0) && other != SP {
        return Some(Effect::Add { to, from: other, amount: 0 });
    }
    writes_general_register(word).then_some(Effect::Overwrite(to))
}

/// Whether a destination of 31 is the stack pointer, rather than the zero register.
fn writes_stack_pointer(word: Word) -> bool {
    let adds_constant = word.matches(0x3f00_0000, 0x1100_0000);
    let adds_register = word.matches(0x3fe0_0000, 0x0b20_0000);
    let masks = word.matches(0x1f80_0000, 0x1200_0000) && word.field(29, 2) != 3;
    let adds_vector_length = word.matches(0xffa0_f800, 0x0420_5000);
    adds_constant || adds_register || masks || adds_vector_length
}

fn writes_general_register(word: Word) -> bool {
    let has_constant_operand = word.matches(0x1c00_0000, 0x1000_0000);
    let is_conditional_compare = word.matches(0x1fe0_0000, 0x1a40_0000);
    let has_register_operands = word.matches(0x0e00_0000, 0x0a00_0000) && !is_conditional_compare;
    let reads_system_register = word.matches(0xffe0_0000, 0xd520_0000);
    let converts_float = word.matches(0x5f20_fc00, 0x1e20_0000);
    let converts_to_float = matches!(word.field(16, 3), 2 | 3 | 7);
    let reads_vector_element = word.matches(0xbfe0_ec00, 0x0e00_2c00);
    has_constant_operand
        || has_register_operands
        || reads_system_register
        || (converts_float && !converts_to_float)
        || reads_vector_element
}

/// A load or a store of one register or of two.
struct Transfer {
    /// The general registers, in the order of their addresses.
    registers: Vec<Register>,
    loads: bool,
    /// Each register is moved whole, at an address that is known.
    is_exact: bool,
    offset: i64,
    /// What is added to the base register afterwards.
    write_back: i64,
}

fn memory_effects(word: Word) -> Vec<Effect> {
    let base = word.register(5);
    let mut transfer = if word.matches(0x3800_0000, 0x2800_0000) {
        pair_transfer(word)
    } else if word.matches(0x3800_0000, 0x3800_0000) {
        single_transfer(word)
    } else {
        return rare_memory_effects(word);
    };
    let is_vector = word.bit(26);
    if is_vector {
        transfer.registers.clear();
    }

    let mut effects = Vec::new();
    for (index, &register) in transfer.registers.iter().enumerate() {
        let offset = transfer.offset + 8 * index as i64;
        match (transfer.loads, transfer.is_exact) {
            _ if register == SP => {}
            (true, true) => effects.push(Effect::Load { to: register, base, offset }),
            (true, false) => effects.push(Effect::Overwrite(register)),
            (false, true) => effects.push(Effect::Store { from: register, base, offset }),
            (false, false) => {}
        }
    }
    // A load into the base register must not disturb the other load of its pair.
    if transfer.registers.first() == Some(&base) {
        effects.reverse();
    }
    if transfer.write_back != 0 {
        effects.push(Effect::Add { to: base, from: base, amount: transfer.write_back });
    }
    effects
}

fn pair_transfer(word: Word) -> Transfer {
    let size = word.field(30, 2);
    let is_vector = word.bit(26);
    let bytes_each = if is_vector { 4 << size } else { 4 << (size / 2) };
    let amount = word.signed_field(15, 7) * bytes_each;
    let (offset, write_back) = indexing(word.field(23, 2), amount);
    let registers = vec![word.register(0), word.register(10)];
    Transfer { registers, loads: word.bit(22), is_exact: size == 2, offset, write_back }
}

fn single_transfer(word: Word) -> Transfer {
    let size = word.field(30, 2);
    let operation = word.field(22, 2);
    let mut transfer = Transfer {
        registers: vec![word.register(0)],
        loads: operation != 0,
        is_exact: size == 3,
        offset: 0,
        write_back: 0,
    };
    let is_atomic = word.matches(0x0120_0c00, 0x0020_0000);
    if is_atomic {
        transfer.loads = true;
    } else if size == 3 && operation == 2 {
        // A prefetch has no register.
        transfer.registers.clear();
    }
    if word.bit(24) {
        transfer.offset = i64::from(word.field(10, 12)) << size;
    } else if word.bit(21) {
        // The offset is in a register, or the instruction is atomic.
        transfer.is_exact = false;
    } else {
        (transfer.offset, transfer.write_back) =
            indexing(word.field(10, 2), word.signed_field(12, 9));
    }
    transfer
}

/// The offset of an access, and what is added to its base register afterwards.
fn indexing(mode: u32, amount: i64) -> (i64, i64) {
    const POST_INDEX: u32 = 1;
    const PRE_INDEX: u32 = 3;
    match mode {
        POST_INDEX => (0, amount),
        PRE_INDEX => (amount, amount),
        _ => (amount, 0),
    }
}

/// Exclusive accesses, loads of literals and vector structures take no part in building frames.
fn rare_memory_effects(word: Word) -> Vec<Effect> {
    let is_vector = word.bit(26);
    let is_literal = word.bit(28);
    let written = match (is_vector, is_literal) {
        (true, false) if word.bit(23) => return vec![Effect::Overwrite(word.register(5))],
        (true, _) => Vec::new(),
        (false, true) => vec![word.register(0)],
        (false, false) if word.bit(22) => [0, 10, 16].map(|bit| word.register(bit)).into(),
        (false, false) => vec![word.register(16)],
    };
    written.into_iter().filter(|&register| register != SP).map(Effect::Overwrite).collect()
}
