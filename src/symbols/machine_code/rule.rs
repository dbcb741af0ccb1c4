//! Where a frame's caller is, in terms of the frame's own registers.

use super::instruction::Register;

/// A value, in terms of what the registers and the memory held at some starting point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Constant(i64),
    /// `register + offset`
    Sum {
        register: Register,
        offset: i64,
    },
    /// `memory[register + offset]`
    Loaded {
        register: Register,
        offset: i64,
    },
}

impl Value {
    /// What the register held at the starting point.
    pub fn of(register: Register) -> Self {
        Self::Sum { register, offset: 0 }
    }

    pub fn plus(self, amount: i64) -> Self {
        match self {
            _ if amount == 0 => self,
            Self::Constant(value) => Self::Constant(value.wrapping_add(amount)),
            Self::Sum { register, offset } => {
                Self::Sum { register, offset: offset.wrapping_add(amount) }
            }
            Self::Loaded { .. } | Self::Unknown => Self::Unknown,
        }
    }

    /// What the memory at this address held at the starting point.
    pub fn loaded(self) -> Self {
        match self {
            Self::Sum { register, offset } => Self::Loaded { register, offset },
            _ => Self::Unknown,
        }
    }

    /// How far it is from what the register held at the starting point.
    pub fn offset_from(self, wanted: Register) -> Option<i64> {
        match self {
            Self::Sum { register, offset } if register == wanted => Some(offset),
            _ => None,
        }
    }
}

/// How to leave a frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    /// It was called.
    Return(Caller),
    /// The kernel put it on top of an interrupted function, to call a signal handler.
    Signal(Caller),
    /// A thread began in it.
    ThreadStart,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub pc: Value,
    pub sp: Value,
    /// Those that are not listed are unknown.
    pub registers: Vec<(Register, Value)>,
}
