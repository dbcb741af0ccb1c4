//! Decodes the packed numbers in which a JVM keeps lines, inlined calls and fields.

use super::tables::Tables;
use crate::symbols::Memory;

/// A byte below this is the last of its number.
const FIRST_CONTINUING_BYTE: u8 = 192;
const BITS_PER_BYTE: u32 = 6;
const MAX_BYTES: u32 = 5;

#[derive(Clone, Copy, Debug)]
pub enum Packing {
    Plain,
    /// Each byte is one higher, so that none is zero.
    WithoutZeros,
}

impl Packing {
    /// The zeros went when fields came to be packed too.
    pub fn of(tables: &Tables) -> Self {
        match tables.field("InstanceKlass::_fieldinfo_stream") {
            Ok(_) => Self::WithoutZeros,
            Err(_) => Self::Plain,
        }
    }
}

pub struct Numbers<'a> {
    pub memory: &'a dyn Memory,
    pub address: u64,
    pub packing: Packing,
}

impl Numbers<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        let byte = self.memory.u8(self.address)?;
        self.address = self.address.checked_add(1)?;
        Some(byte)
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum: u32 = 0;
        for index in 0..MAX_BYTES {
            let byte = self.byte()?;
            let digit = match self.packing {
                Packing::Plain => byte,
                Packing::WithoutZeros => byte.checked_sub(1)?,
            };
            sum = sum.wrapping_add(u32::from(digit) << (BITS_PER_BYTE * index));
            if byte < FIRST_CONTINUING_BYTE {
                break;
            }
        }
        Some(sum)
    }

    /// The lowest bit is the sign.
    pub fn signed(&mut self) -> Option<i32> {
        let number = self.unsigned()?;
        let magnitude = (number >> 1).cast_signed();
        Some(if number & 1 == 0 { magnitude } else { !magnitude })
    }
}
