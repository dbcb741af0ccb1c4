//! What one path through the code has done to the registers and the stack.

use super::instruction::{Architecture, Effect, MAX_REGISTERS, Register};
use super::rule::{Caller, Value};

/// The stack pointer is a multiple of this at a call.
const STACK_ALIGNMENT: i64 = 16;
/// A path that stores to more places than this is not followed.
const MAX_STORES: usize = 256;

#[derive(Clone)]
pub struct State {
    architecture: &'static Architecture,
    registers: [Value; MAX_REGISTERS],
    stores: Vec<Store>,
    /// The stack pointer at the first call on the path.
    sp_at_first_call: Option<Value>,
    calls: u32,
    /// The path has made a system call, with the stack as it was at the start.
    has_made_frameless_system_call: bool,
}

#[derive(Clone, Copy)]
struct Store {
    address: Value,
    value: Value,
}

impl State {
    /// The starting point, at which each register holds its own value.
    pub fn new(architecture: &'static Architecture) -> Self {
        Self {
            architecture,
            registers: std::array::from_fn(Value::of),
            stores: Vec::new(),
            sp_at_first_call: None,
            calls: 0,
            has_made_frameless_system_call: false,
        }
    }

    pub fn sp(&self) -> Value {
        self.registers[self.architecture.stack_pointer]
    }

    pub fn forget_sp(&mut self) {
        self.registers[self.architecture.stack_pointer] = Value::Unknown;
    }

    /// Returns `None` if the path cannot be followed further.
    pub fn apply(&mut self, effect: Effect) -> Option<()> {
        match effect {
            Effect::Set { to, value } => self.registers[to] = Value::Constant(value),
            Effect::Add { to, from, amount } => {
                self.registers[to] = self.registers[from].plus(amount);
            }
            Effect::AddRegister { to, from, other, sign } => {
                self.registers[to] = match self.registers[other] {
                    Value::Constant(amount) => self.registers[from].plus(amount.wrapping_mul(sign)),
                    _ => Value::Unknown,
                };
            }
            Effect::Load { to, base, offset } => {
                self.registers[to] = self.load(self.registers[base].plus(offset));
            }
            Effect::Store { from, base, offset } => {
                self.store(self.registers[base].plus(offset), self.registers[from])?;
            }
            Effect::Address { to, .. } | Effect::Page { to, .. } | Effect::Overwrite(to) => {
                self.registers[to] = Value::Unknown;
            }
        }
        Some(())
    }

    fn load(&self, address: Value) -> Value {
        let store = self.stores.iter().find(|store| store.address == address);
        store.map_or(address.loaded(), |store| store.value)
    }

    /// A store to an unknown address is ignored: sound code does not overwrite saved registers.
    fn store(&mut self, address: Value, value: Value) -> Option<()> {
        if matches!(address, Value::Sum { .. }) {
            self.stores.retain(|store| store.address != address);
            self.stores.push(Store { address, value });
        }
        (self.stores.len() <= MAX_STORES).then_some(())
    }

    pub fn pass_system_call(&mut self) {
        self.has_made_frameless_system_call = self.is_balanced();
    }

    /// A called function has returned, and has kept only the registers that it must.
    pub fn pass_call(&mut self) {
        self.sp_at_first_call.get_or_insert(self.sp());
        self.calls += 1;
        let Architecture { callee_saved, stack_pointer, .. } = self.architecture;
        for (register, value) in self.registers.iter_mut().enumerate() {
            if register != *stack_pointer && !callee_saved.contains(&register) {
                *value = Value::Unknown;
            }
        }
    }

    /// The caller at the start of the path, if the function returns at its end.
    pub fn caller_at_start(&self) -> Option<Caller> {
        let (pc, sp) = match self.architecture.link_register {
            Some(link) => (self.registers[link], self.sp()),
            // A function makes room on the stack before it calls another. So this path has run
            // past a call that never returns, and through the next function.
            None if self.sp_at_first_call == Some(self.sp()) => return None,
            None => (self.load(self.sp()), self.sp().plus(8)),
        };
        if pc == Value::Unknown || sp == Value::Unknown {
            return None;
        }
        let saved = self.architecture.callee_saved.iter();
        let registers = saved.map(|&register| (register, self.registers[register])).collect();
        Some(Caller { pc, sp, registers })
    }

    /// Whether a return here would undo all that the path has done to the stack.
    pub fn is_balanced(&self) -> bool {
        self.depth() == Some(0)
    }

    /// How many bytes the stack has grown by.
    fn depth(&self) -> Option<i64> {
        self.sp().offset_from(self.architecture.stack_pointer).map(i64::wrapping_neg)
    }

    /// Whether the path has built the frame that a function needs before it makes a call. Only a
    /// path that includes a function's prologue has.
    pub fn has_built_frame(&self) -> bool {
        let Architecture { link_register, frame_pointer, .. } = *self.architecture;
        match (link_register, self.depth()) {
            (Some(link), _) => self.saved_at(link).is_some_and(|offset| offset < 0),
            // The return address has left the stack one word short of its alignment.
            (None, Some(depth)) => depth > 0 && depth % STACK_ALIGNMENT == 8,
            (None, None) => self.load(self.registers[frame_pointer]) == Value::of(frame_pointer),
        }
    }

    /// Whether the path has taken more off the stack than it has put there.
    pub fn is_above_start(&self) -> bool {
        self.depth().is_some_and(|depth| depth < 0)
    }

    /// Whether a path from a function's start has gone on in a new thread. Only `clone` returns
    /// from a system call to find words on the stack that the function has not put there.
    pub fn is_on_new_stack(&self) -> bool {
        // They are the thread's argument, and perhaps its function.
        let has_taken_words = matches!(self.depth(), Some(-8 | -16));
        self.has_made_frameless_system_call && has_taken_words && self.calls <= 1
    }

    /// Where the register's first value was stored, from the first stack pointer.
    fn saved_at(&self, register: Register) -> Option<i64> {
        let stores = self.stores.iter().filter(|store| store.value == Value::of(register));
        stores.filter_map(|store| store.address.offset_from(self.architecture.stack_pointer)).next()
    }

    /// The caller at the end of the path, if the function began at its start.
    pub fn caller_at_end(&self) -> Option<Caller> {
        let Architecture { stack_pointer, frame_pointer, link_register, .. } = *self.architecture;
        let first_sp = [stack_pointer, frame_pointer].into_iter().find_map(|register| {
            let offset = self.registers[register].offset_from(stack_pointer)?;
            Some(Value::of(register).plus(offset.wrapping_neg()))
        })?;
        let first_value = |register: Register| match self.saved_at(register) {
            _ if self.registers[register] == Value::of(register) => Value::of(register),
            Some(offset) => first_sp.plus(offset).loaded(),
            None => Value::Unknown,
        };
        let (pc, sp) = match link_register {
            Some(link) => (first_value(link), first_sp),
            None => (first_sp.loaded(), first_sp.plus(8)),
        };
        let saved = self.architecture.callee_saved.iter();
        let registers = saved.map(|&register| (register, first_value(register))).collect();
        (pc != Value::Unknown).then_some(Caller { pc, sp, registers })
    }
}
