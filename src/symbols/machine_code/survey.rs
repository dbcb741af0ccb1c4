//! One pass over a stretch of code, to learn where its functions may begin.

use super::instruction::{Architecture, Effect, Flow, MAX_REGISTERS};

/// Fewer prologues than this tell nothing of the functions beside them.
const MIN_FRAME_POINTERS: usize = 16;

#[derive(Default)]
pub struct Survey {
    /// The targets of direct calls, in order. Each is the start of a function.
    called: Vec<u64>,
    /// The addresses that instructions put in registers, in order.
    referenced: Vec<u64>,
    /// What follows an instruction that can end a function, in order. Every function begins at
    /// one of these, but most of them lie inside one.
    possible_starts: Vec<u64>,
    /// Prologues that save the register which a frame pointer's record must hold.
    frames: usize,
    /// Prologues that point the frame pointer at the stack.
    frame_pointers: usize,
}

impl Survey {
    /// The bytes lie at `start`.
    pub fn new(architecture: &Architecture, bytes: &[u8], start: u64) -> Self {
        let mut survey = Self::default();
        let mut offset = 0;
        let mut may_start = true;
        let mut page_in_register = [None; MAX_REGISTERS];
        while offset < bytes.len() {
            let address = start.wrapping_add(offset as u64);
            let Some(instruction) = (architecture.decode)(&bytes[offset..], address) else {
                offset += architecture.instruction_alignment as usize;
                may_start = true;
                continue;
            };
            offset += instruction.length as usize;
            if instruction.flow == Flow::Padding {
                continue;
            }
            if may_start {
                survey.possible_starts.push(address);
            }
            may_start = !matches!(instruction.flow, Flow::Next | Flow::Branch { .. });
            if let Flow::Call { target: Some(target) } = instruction.flow {
                survey.called.push(target);
            }
            for effect in instruction.effects {
                survey.count_prologue(architecture, effect);
                survey.note_reference(effect, &mut page_in_register);
            }
        }
        survey.called.sort_unstable();
        survey.called.dedup();
        survey.referenced.sort_unstable();
        survey.referenced.dedup();
        survey
    }

    fn count_prologue(&mut self, architecture: &Architecture, effect: Effect) {
        let Architecture { stack_pointer, frame_pointer, link_register, .. } = *architecture;
        match effect {
            Effect::Store { from, base, .. }
                if from == link_register.unwrap_or(frame_pointer) && base == stack_pointer =>
            {
                self.frames += 1;
            }
            Effect::Add { to, from, .. } if to == frame_pointer && from == stack_pointer => {
                self.frame_pointers += 1;
            }
            _ => {}
        }
    }

    fn note_reference(&mut self, effect: Effect, page_in_register: &mut [Option<u64>]) {
        match effect {
            Effect::Address { address, .. } => self.referenced.push(address),
            Effect::Page { to, address } => page_in_register[to] = Some(address),
            Effect::Add { from, amount, .. } => {
                if let Some(page) = page_in_register[from].take() {
                    self.referenced.push(page.wrapping_add_signed(amount));
                }
            }
            _ => {}
        }
    }

    pub fn is_referenced(&self, address: u64) -> bool {
        self.referenced.binary_search(&address).is_ok()
    }

    pub fn is_called(&self, address: u64) -> bool {
        self.called.binary_search(&address).is_ok()
    }

    /// The places where the function around an address may begin, the nearest first.
    pub fn possible_starts_before(&self, address: u64) -> impl Iterator<Item = u64> {
        let called_before = &self.called[..self.called.partition_point(|&at| at <= address)];
        let nearest_called = called_before.last().copied();
        let starts = &self.possible_starts;
        let before = &starts[..starts.partition_point(|&at| at <= address)];
        let nearer = before.iter().rev().copied().take_while(move |&at| Some(at) > nearest_called);
        nearer.chain(nearest_called)
    }

    /// Whether this code was compiled with frame pointers. Without them, about one frame in ten
    /// still points that register at the stack.
    pub fn keeps_frame_pointers(&self) -> bool {
        self.frame_pointers >= MIN_FRAME_POINTERS && 4 * self.frame_pointers >= 3 * self.frames
    }
}
