//! Decodes x86-64.

use iced_x86::{Code as Opcode, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory};
use iced_x86::{InstructionInfoOptions, Mnemonic, OpAccess, OpKind};

use super::instruction::{Architecture, Effect, Flow, Instruction, Register, SignalFrame};

const RAX: Register = 0;
const RBP: Register = 6;
const RSP: Register = 7;
/// The number in DWARF of each register, in the order of their encodings.
const DWARF_NUMBERS: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

pub const X86_64: Architecture = Architecture {
    decode,
    instruction_alignment: 1,
    call_lengths: &[5, 2, 3, 6, 4, 7],
    stack_pointer: RSP,
    frame_pointer: RBP,
    link_register: None,
    callee_saved: &[3, RBP, 12, 13, 14, 15],
    signal_frame: SignalFrame {
        // These are `mov $15, %rax` and `mov $15, %eax`.
        load_number: &[b"\x48\xc7\xc0\x0f\0\0\0", b"\xb8\x0f\0\0\0"],
        system_call: b"\x0f\x05",
        // The stack pointer is at a `ucontext_t`, and this is its `uc_mcontext`.
        registers_offset: 40,
        registers: &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, RBP, 3, 1, RAX, 2, RSP],
    },
};

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return None;
    }
    let flow = flow_of(&decoded);
    let effects = match flow {
        Flow::Next => exact_effects(&decoded).unwrap_or_else(|| overwritten_registers(&decoded)),
        Flow::SystemCall => [RAX, 2, 11].map(Effect::Overwrite).into(),
        _ => Vec::new(),
    };
    let global = decoded.is_ip_rel_memory_operand().then(|| decoded.ip_rel_memory_address());
    Some(Instruction { length: decoded.len() as u64, effects, flow, global })
}

fn flow_of(decoded: &iced_x86::Instruction) -> Flow {
    let target = decoded.near_branch_target();
    match (decoded.mnemonic(), decoded.flow_control()) {
        (Mnemonic::Nop, _) => Flow::Padding,
        (Mnemonic::Syscall, _) => Flow::SystemCall,
        (Mnemonic::Hlt, _) => Flow::Trap,
        (Mnemonic::Call, FlowControl::Call) => Flow::Call { target: Some(target) },
        (_, FlowControl::IndirectCall) => Flow::Call { target: None },
        (_, FlowControl::UnconditionalBranch) => Flow::Jump { target },
        (_, FlowControl::ConditionalBranch) => Flow::Branch { target },
        (_, FlowControl::IndirectBranch) if decoded.is_ip_rel_memory_operand() => Flow::StubJump,
        (_, FlowControl::IndirectBranch) => Flow::IndirectJump,
        (_, FlowControl::Next | FlowControl::XbeginXabortXend) => Flow::Next,
        // A return that also drops arguments follows no convention of C's.
        _ if decoded.code() == Opcode::Retnq => Flow::Return,
        _ => Flow::Trap,
    }
}

/// The effects of the instructions with which compilers build and undo frames.
fn exact_effects(decoded: &iced_x86::Instruction) -> Option<Vec<Effect>> {
    let register = |operand| whole_register(decoded.op_register(operand));
    let move_stack = |amount| Effect::Add { to: RSP, from: RSP, amount };
    let pop = |to| [Effect::Load { to, base: RSP, offset: 0 }, move_stack(8)];
    let sign = if decoded.mnemonic() == Mnemonic::Sub { -1 } else { 1 };
    let base = || {
        let is_plain = decoded.memory_index() == iced_x86::Register::None;
        whole_register(decoded.memory_base()).filter(|_| is_plain && !decoded.has_segment_prefix())
    };
    let offset = decoded.memory_displacement64() as i64;

    let effect = match (decoded.mnemonic(), decoded.op0_kind(), decoded.op1_kind()) {
        (Mnemonic::Push, OpKind::Register, _) => {
            let store = Effect::Store { from: register(0)?, base: RSP, offset: -8 };
            return Some(vec![store, move_stack(-8)]);
        }
        (Mnemonic::Pop, OpKind::Register, _) => {
            return register(0).filter(|&to| to != RSP).map(|to| pop(to).into());
        }
        (Mnemonic::Push | Mnemonic::Pushfq | Mnemonic::Pop | Mnemonic::Popfq, ..) => {
            move_stack(decoded.stack_pointer_increment().into())
        }
        (Mnemonic::Leave, ..) => {
            let [load, move_stack] = pop(RBP);
            return Some(vec![Effect::Add { to: RSP, from: RBP, amount: 0 }, load, move_stack]);
        }
        (Mnemonic::Add | Mnemonic::Sub, OpKind::Register, OpKind::Register) => {
            let to = register(0)?;
            Effect::AddRegister { to, from: to, other: register(1)?, sign }
        }
        (Mnemonic::Add | Mnemonic::Sub, OpKind::Register, _) => {
            let to = register(0)?;
            let amount = decoded.try_immediate(1).ok()? as i64;
            Effect::Add { to, from: to, amount: amount.wrapping_mul(sign) }
        }
        (Mnemonic::Lea, ..) if decoded.is_ip_rel_memory_operand() => {
            Effect::Address { to: register(0)?, address: decoded.ip_rel_memory_address() }
        }
        (Mnemonic::Lea, ..) => Effect::Add { to: register(0)?, from: base()?, amount: offset },
        (Mnemonic::Mov, OpKind::Register, OpKind::Register) => {
            Effect::Add { to: register(0)?, from: register(1)?, amount: 0 }
        }
        (Mnemonic::Mov, OpKind::Register, OpKind::Memory) => {
            Effect::Load { to: register(0)?, base: base()?, offset }
        }
        (Mnemonic::Mov, OpKind::Memory, OpKind::Register) => {
            Effect::Store { from: register(1)?, base: base()?, offset }
        }
        _ => return None,
    };
    Some(vec![effect])
}

fn overwritten_registers(decoded: &iced_x86::Instruction) -> Vec<Effect> {
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info_options(decoded, InstructionInfoOptions::NO_MEMORY_USAGE);
    let written = info.used_registers().iter().filter(|used| {
        !matches!(used.access(), OpAccess::None | OpAccess::Read | OpAccess::CondRead)
    });
    let registers = written.filter_map(|used| whole_register(used.register().full_register()));
    registers.map(Effect::Overwrite).collect()
}

/// `None` unless it is a general register of 64 bits.
fn whole_register(register: iced_x86::Register) -> Option<Register> {
    register.is_gpr64().then(|| DWARF_NUMBERS[register.number()])
}
