//! Reads generated code, to find the caller of a frame that is half built or half undone.

use super::architecture::NATIVE;
use super::frame::Frame;
use crate::symbols::{Effect, Flow, Instruction, Memory, Registers, decode_instruction};

const MAX_INSTRUCTION_BYTES: usize = 15;
const MAX_PROLOGUE_INSTRUCTIONS: usize = 128;
const MAX_EPILOGUE_INSTRUCTIONS: usize = 8;

pub fn decode_at(address: u64, code: &dyn Memory) -> Option<Instruction> {
    let mut bytes = [0; MAX_INSTRUCTION_BYTES];
    code.read(address, &mut bytes)?;
    decode_instruction(&bytes, address)
}

pub fn follows_call(address: u64, code: &dyn Memory) -> bool {
    NATIVE.call_lengths.iter().any(|&length| {
        let before = decode_at(address.wrapping_sub(length), code);
        before.is_some_and(|call| call.length == length && matches!(call.flow, Flow::Call { .. }))
    })
}

/// The values of the registers, as far as they are known.
struct Values([Option<u64>; 32]);

impl Values {
    fn get(&self, register: usize) -> Option<u64> {
        *self.0.get(register)?
    }

    fn plus(&self, register: usize, amount: i64) -> Option<u64> {
        Some(self.get(register)?.wrapping_add_signed(amount))
    }

    fn apply(&mut self, effect: Effect, load: impl Fn(u64) -> Option<u64>) {
        let (register, value) = match effect {
            Effect::Set { to, value } => (to, Some(value.cast_unsigned())),
            Effect::Add { to, from, amount } => (to, self.plus(from, amount)),
            Effect::AddRegister { to, from, other, sign } => {
                let amount = self.get(other).map(|other| other.cast_signed().wrapping_mul(sign));
                (to, amount.and_then(|amount| self.plus(from, amount)))
            }
            Effect::Load { to, base, offset } => (to, self.plus(base, offset).and_then(load)),
            Effect::Address { to, .. } | Effect::Page { to, .. } | Effect::Overwrite(to) => {
                (to, None)
            }
            Effect::Store { .. } => return,
        };
        if let Some(slot) = self.0.get_mut(register) {
            *slot = value;
        }
    }
}

/// Goes through the code from the method's entry up to the thread, and undoes what that did.
pub fn caller_in_prologue(
    entry: u64,
    registers: &Registers,
    stack: &dyn Memory,
    code: &dyn Memory,
) -> Option<Frame> {
    // Addresses are relative to the stack pointer at the entry.
    let mut values = Values([None; 32]);
    values.0[NATIVE.stack_pointer] = Some(0);
    let mut saved_frame_pointer = None;
    let mut address = entry;
    for _ in 0..MAX_PROLOGUE_INSTRUCTIONS {
        if address >= registers.pc {
            let pushed = values.get(NATIVE.stack_pointer)?.wrapping_neg();
            let mut caller = Frame::caller_of_frameless(registers, pushed, stack)?;
            if let Some(slot) = saved_frame_pointer {
                caller.fp = stack.word(registers.sp().wrapping_add(pushed).wrapping_add(slot))?;
            }
            return Some(caller);
        }
        let instruction = decode_at(address, code)?;
        for effect in instruction.effects {
            if let Effect::Store { from, base, offset } = effect
                && from == NATIVE.frame_pointer
            {
                saved_frame_pointer = values.plus(base, offset);
            }
            values.apply(effect, |_| None);
        }
        address = address.checked_add(instruction.length)?;
    }
    None
}

/// Runs the next few instructions, if they lead straight to a return.
pub fn caller_in_epilogue(
    registers: &Registers,
    stack: &dyn Memory,
    code: &dyn Memory,
) -> Option<Frame> {
    let mut values = Values(std::array::from_fn(|number| registers.numbered(number)));
    let mut address = registers.pc;
    for _ in 0..MAX_EPILOGUE_INSTRUCTIONS {
        let instruction = decode_at(address, code)?;
        match instruction.flow {
            Flow::Return => {
                let link = NATIVE.link_register.map_or(Some(0), |link| values.get(link))?;
                let sp = values.get(NATIVE.stack_pointer)?;
                let at_return = registers.returning_to(link, sp, values.get(NATIVE.frame_pointer)?);
                return Frame::caller_of_frameless(&at_return, 0, stack);
            }
            Flow::Next | Flow::Padding | Flow::Branch { .. } => {}
            _ => return None,
        }
        for effect in instruction.effects {
            // The copy of the stack would not have what this stores.
            if matches!(effect, Effect::Store { base, .. } if base == NATIVE.stack_pointer) {
                return None;
            }
            values.apply(effect, |address| stack.word(address));
        }
        address = address.checked_add(instruction.length)?;
    }
    None
}
