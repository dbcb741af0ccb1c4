//! Reads the objects of V8's heap. Any of them may have moved or died since its address was taken.

use super::layout::Layout;
use crate::symbols::Memory;

/// The two lowest bits of a word tell a pointer from a small integer.
const TAG_BITS: u64 = 3;
const POINTER_TAG: u64 = 1;
const WEAK_POINTER_TAG: u64 = 3;
/// Above this, a word is no address in user space, and adding offsets to it could overflow.
const ADDRESS_LIMIT: u64 = 1 << 57;

/// Every object begins with its map, which holds its type at this offset.
const TYPE_IN_MAP: u64 = 12;
const ARRAY_LENGTH: u64 = 8;
const ARRAY_ELEMENTS: u64 = 16;

/// The address of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Object(u64);

impl Object {
    /// `None` if the word is no pointer.
    pub fn from_tagged(word: u64) -> Option<Self> {
        let is_pointer = word & TAG_BITS == POINTER_TAG && word < ADDRESS_LIMIT;
        is_pointer.then_some(Self(word & !TAG_BITS))
    }

    pub fn at(address: u64) -> Option<Self> {
        Self::from_tagged(address | POINTER_TAG)
    }

    pub fn address_of(self, offset: u64) -> u64 {
        self.0 + offset
    }
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
}

impl Heap<'_> {
    pub fn word(self, object: Object, offset: u64) -> Option<u64> {
        self.memory.word(object.address_of(offset))
    }

    pub fn u32(self, object: Object, offset: u64) -> Option<u32> {
        self.memory.u32(object.address_of(offset))
    }

    /// The object to which a field points.
    pub fn object(self, object: Object, offset: u64) -> Option<Object> {
        Object::from_tagged(self.word(object, offset)?)
    }

    /// A small integer, which is kept in the upper half of its word.
    pub fn integer(self, object: Object, offset: u64) -> Option<i32> {
        let word = self.word(object, offset)?;
        (word as u32 == 0).then_some((word >> 32) as i32)
    }

    /// A small integer that cannot be negative.
    pub fn count(self, object: Object, offset: u64) -> Option<u64> {
        self.integer(object, offset)?.try_into().ok()
    }

    pub fn type_of(self, object: Object) -> Option<u64> {
        let map = self.object(object, 0)?;
        self.memory.u16(map.address_of(TYPE_IN_MAP)).map(u64::from)
    }

    /// An element of an array, which may hold it weakly.
    pub fn element(self, array: Object, index: u64) -> Option<Object> {
        if index >= self.count(array, ARRAY_LENGTH)? {
            return None;
        }
        let word = self.word(array, ARRAY_ELEMENTS + 8 * index)?;
        match word & TAG_BITS {
            WEAK_POINTER_TAG => Object::at(word & !TAG_BITS),
            _ => Object::from_tagged(word),
        }
    }

    /// The contents of an array of bytes, unless they are more than `limit`.
    pub fn byte_array(self, array: Object, limit: u64) -> Option<Vec<u8>> {
        let length = self.count(array, ARRAY_LENGTH).filter(|&length| length <= limit)?;
        self.memory.bytes(array.address_of(ARRAY_ELEMENTS), length as usize)
    }
}
