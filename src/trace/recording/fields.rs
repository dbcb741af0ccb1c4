//! How values become bytes. A record is a run of fields, and one that is absent reads as zeros.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Frame, Stack, StackId};

/// One column of records, with what its stacks need defined.
#[derive(Default)]
pub struct Output {
    pub bytes: Vec<u8>,
    /// The records without a time, which a reader takes before the events of their chunk.
    pub notes: Vec<u8>,
    pub frames: FxHashMap<Arc<Frame>, u32>,
    pub stacks: FxHashSet<Arc<Stack>>,
}

impl Output {
    /// Appends a kind, a length, and whatever `fill` puts.
    pub fn record(&mut self, kind: u8, fill: impl FnOnce(&mut Self)) {
        self.bytes.extend([kind, 0]);
        let start = self.bytes.len();
        fill(self);
        match self.bytes.len() - start {
            length @ ..0x80 => self.bytes[start - 1] = length as u8,
            length => {
                let mut varint = Vec::new();
                put_varint(length as u64, &mut varint);
                self.bytes.splice(start - 1..start, varint);
            }
        }
    }

    /// Appends a record to the notes, even in the middle of an event.
    pub fn note(&mut self, kind: u8, fill: impl FnOnce(&mut Self)) {
        std::mem::swap(&mut self.bytes, &mut self.notes);
        self.record(kind, fill);
        std::mem::swap(&mut self.bytes, &mut self.notes);
    }
}

/// The frames and stacks that a file has defined so far.
#[derive(Default)]
pub struct Definitions {
    pub frames: FxHashMap<u32, Arc<Frame>>,
    pub stacks: FxHashMap<StackId, Arc<Stack>>,
}

/// The rest of one record.
pub struct Input<'a> {
    pub bytes: &'a [u8],
    pub definitions: &'a Definitions,
}

impl Input<'_> {
    /// `None` for a value that the format does not allow.
    #[inline(always)]
    pub fn take<T: Field>(&mut self) -> Option<T> {
        T::take(self)
    }
}

/// Splits off the first record: its kind and its fields.
#[inline]
pub fn take_record<'a>(column: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let kind = *column.split_off_first()?;
    let length = usize::try_from(take_varint(column)?).ok()?;
    Some((kind, column.split_off(..length)?))
}

#[inline]
pub fn put_varint(mut number: u64, bytes: &mut Vec<u8>) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for group in 0..10 {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << (7 * group);
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

pub trait Field: Sized {
    fn put(&self, output: &mut Output);
    fn take(input: &mut Input) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            #[inline]
            fn put(&self, output: &mut Output) {
                output.bytes.extend_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn take(input: &mut Input) -> Option<Self> {
                let Some((bytes, rest)) = input.bytes.split_first_chunk() else {
                    return input.bytes.is_empty().then_some(0);
                };
                input.bytes = rest;
                Some(Self::from_le_bytes(*bytes))
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, i16, i32, i64);

/// Stores a struct as these of its fields, in this order. Others come from after the `..`.
macro_rules! fields {
    ($name:ty { $($field:tt),* } $(.. $rest:expr)? $(, if $valid:expr)?) => {
        impl Field for $name {
            #[inline]
            fn put(&self, output: &mut Output) {
                $(self.$field.put(output);)*
            }

            #[inline(always)]
            #[allow(clippy::init_numbered_fields)]
            fn take(input: &mut Input) -> Option<Self> {
                Some(Self { $($field: input.take()?,)* $(..$rest)? })$(.filter($valid))?
            }
        }
    };
}

/// Stores an enum as one byte. A code from a later release reads as the variant after `else`.
macro_rules! codes {
    ($name:ty { $($code:literal => $variant:ident),* } else $other:ident) => {
        impl Field for $name {
            #[inline]
            fn put(&self, output: &mut Output) {
                output.bytes.push(match self { $(Self::$variant => $code),* });
            }

            #[inline]
            fn take(input: &mut Input) -> Option<Self> {
                match input.take::<u8>()? {
                    $($code => Some(Self::$variant),)*
                    _ => Some(Self::$other),
                }
            }
        }
    };
}

/// Stores an optional enum as a flag and one byte. A code from a later release reads as `None`.
macro_rules! optional_codes {
    ($name:ident { $($code:literal => $variant:ident),* }) => {
        impl Field for Option<$name> {
            fn put(&self, output: &mut Output) {
                let code: Option<u8> = self.map(|value| match value {
                    $($name::$variant => $code),*
                });
                code.put(output);
            }

            fn take(input: &mut Input) -> Option<Self> {
                match input.take::<Option<u8>>()? {
                    $(Some($code) => Some(Some($name::$variant)),)*
                    _ => Some(None),
                }
            }
        }
    };
}

pub(super) use {codes, fields, optional_codes};

impl Field for bool {
    #[inline]
    fn put(&self, output: &mut Output) {
        output.bytes.push((*self).into());
    }

    #[inline]
    fn take(input: &mut Input) -> Option<Self> {
        Some(input.take::<u8>()? != 0)
    }
}

impl Field for String {
    fn put(&self, output: &mut Output) {
        let length = self.floor_char_boundary(u16::MAX.into());
        (length as u16).put(output);
        output.bytes.extend_from_slice(&self.as_bytes()[..length]);
    }

    fn take(input: &mut Input) -> Option<Self> {
        let length = usize::from(input.take::<u16>()?);
        Some(Self::from_utf8_lossy(input.bytes.split_off(..length)?).into_owned())
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, output: &mut Output) {
        self.is_some().put(output);
        self.iter().for_each(|value| value.put(output));
    }

    fn take(input: &mut Input) -> Option<Self> {
        if input.take()? { input.take().map(Some) } else { Some(None) }
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, output: &mut Output) {
        let count = u16::try_from(self.len()).unwrap_or(u16::MAX);
        count.put(output);
        self[..count.into()].iter().for_each(|item| item.put(output));
    }

    fn take(input: &mut Input) -> Option<Self> {
        let count = input.take::<u16>().filter(|&count| usize::from(count) <= input.bytes.len())?;
        (0..count).map(|_| input.take()).collect()
    }
}

impl<T: Field> Field for Arc<T> {
    fn put(&self, output: &mut Output) {
        T::put(self, output);
    }

    fn take(input: &mut Input) -> Option<Self> {
        input.take().map(Self::new)
    }
}
