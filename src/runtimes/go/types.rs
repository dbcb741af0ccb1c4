//! Reads the offsets of fields from the descriptions of types that Go keeps for reflection.
//! Stripping a binary leaves them in, so no release needs a table of its own.

use super::program::TypeTables;
use crate::symbols::Memory;

// These are offsets into the description of a type.
const FLAGS: u64 = 20;
const KIND: u64 = 23;
const NAME: u64 = 40;
const POINTER_TARGET: u64 = 48;
const STRUCT_FIELDS: u64 = 56;
const STRUCT_FIELD_COUNT: u64 = 64;

/// A field has a pointer to its name, one to its type, and its offset.
const FIELD_BYTES: u64 = 24;
/// The stored name begins with a `*` that is not part of it.
const FLAG_EXTRA_STAR: u8 = 2;
const KIND_BITS: u8 = 0x1f;
const KIND_POINTER: u8 = 22;
const KIND_STRUCT: u8 = 25;

const MAX_FIELDS: u64 = 256;
/// No struct that is read has a field further in.
const MAX_OFFSET: u64 = 4096;
/// Names are compared by this many bytes, which is more than any that is looked for has.
const MAX_NAME_BYTES: usize = 64;
/// Packages in different directories can have the same name.
const MAX_NAMESAKES: u64 = 8;

pub struct Types<'a> {
    memory: &'a dyn Memory,
    start: u64,
    /// The offsets from `start` of all types without a name of their own, sorted by their spelling.
    links: u64,
    link_count: u64,
}

pub struct Struct {
    fields: Vec<Field>,
}

struct Field {
    name: Vec<u8>,
    description: u64,
    offset: u64,
}

impl Struct {
    pub fn offset_of(&self, name: &str) -> Option<u64> {
        self.field(name).map(|field| field.offset)
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name.as_bytes() && field.offset < MAX_OFFSET)
    }
}

impl<'a> Types<'a> {
    pub fn new(memory: &'a dyn Memory, tables: TypeTables, bias: u64) -> Option<Self> {
        let links_field = tables.links_field.wrapping_add(bias);
        Some(Self {
            memory,
            start: memory.word(tables.types_field.wrapping_add(bias))?,
            links: memory.word(links_field)?,
            link_count: memory.word(links_field.wrapping_add(8))?.min(u32::MAX.into()),
        })
    }

    /// The struct with a name like `runtime.g` that has this field. It is found through the type
    /// of a pointer to it.
    pub fn find(&self, name: &str, with_field: &str) -> Option<Struct> {
        let wanted = format!("*{name}").into_bytes();
        let mut range = 0..self.link_count;
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            if self.spelling(self.linked_type(middle)?)? < wanted {
                range.start = middle + 1;
            } else {
                range.end = middle;
            }
        }
        let indexes = range.start..self.link_count.min(range.start + MAX_NAMESAKES);
        let pointers = indexes.map_while(|index| self.linked_type(index));
        let namesakes =
            pointers.take_while(|&pointer| self.spelling(pointer).as_ref() == Some(&wanted));
        let mut structs = namesakes.filter_map(|pointer| self.struct_at(pointer));
        structs.find(|found| found.field(with_field).is_some())
    }

    /// The struct that a field is, or points to.
    pub fn struct_of(&self, outer: &Struct, field: &str) -> Option<Struct> {
        self.struct_at(outer.field(field)?.description)
    }

    fn linked_type(&self, index: u64) -> Option<u64> {
        let offset = self.memory.u32(self.links.wrapping_add(4 * index))?;
        Some(self.start.wrapping_add(offset.into()))
    }

    fn spelling(&self, description: u64) -> Option<Vec<u8>> {
        let offset = self.memory.u32(description.wrapping_add(NAME))?;
        let mut name = self.name_at(self.start.wrapping_add(offset.into()))?;
        let flags = self.memory.u8(description.wrapping_add(FLAGS))?;
        if flags & FLAG_EXTRA_STAR != 0 && !name.is_empty() {
            name.remove(0);
        }
        Some(name)
    }

    /// A byte of flags is followed by the length, with seven bits in each byte, and the text.
    fn name_at(&self, address: u64) -> Option<Vec<u8>> {
        let mut length = 0;
        for index in 0..3 {
            let byte = self.memory.u8(address.wrapping_add(1 + index))?;
            length |= usize::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                let text = address.wrapping_add(2 + index);
                return self.memory.bytes(text, length.min(MAX_NAME_BYTES));
            }
        }
        None
    }

    fn kind(&self, description: u64) -> Option<u8> {
        Some(self.memory.u8(description.wrapping_add(KIND))? & KIND_BITS)
    }

    fn struct_at(&self, mut description: u64) -> Option<Struct> {
        if self.kind(description)? == KIND_POINTER {
            description = self.memory.word(description.wrapping_add(POINTER_TARGET))?;
        }
        if self.kind(description)? != KIND_STRUCT {
            return None;
        }
        let first = self.memory.word(description.wrapping_add(STRUCT_FIELDS))?;
        let count = self.memory.word(description.wrapping_add(STRUCT_FIELD_COUNT))?;
        let fields = (0..count.min(MAX_FIELDS)).map(|index| {
            let field = first.wrapping_add(FIELD_BYTES * index);
            Some(Field {
                name: self.name_at(self.memory.word(field)?)?,
                description: self.memory.word(field.wrapping_add(8))?,
                offset: self.memory.word(field.wrapping_add(16))?,
            })
        });
        Some(Struct { fields: fields.collect::<Option<_>>()? })
    }
}
