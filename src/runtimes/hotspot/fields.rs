//! Finds where the objects of a class have a field.

use super::classes::Classes;
use super::numbers::{Numbers, Packing};
use super::tables::{Field, Missing, Tables};
use crate::symbols::Memory;

/// The classes whose fields are looked for have few.
const MAX_FIELDS: u64 = 256;

struct JavaField {
    name_index: u64,
    offset: u64,
}

pub enum FieldTables {
    Rows(Rows),
    Packed(Packed),
}

/// Each field has some numbers of 16 bits, in an array.
pub struct Rows {
    array: Field,
    first_slot: Field,
    count: Field,
    slots_per_field: u64,
    name_slot: u64,
    /// The offset takes this slot and the next, and has a tag in its low bits.
    offset_slot: u64,
    tag_bits: u32,
}

/// Each field has five packed numbers, and one more for each of some flags.
pub struct Packed {
    array: Field,
    first_byte: Field,
    flags_with_number: u32,
}

impl FieldTables {
    pub fn new(tables: &Tables) -> Result<Self, Missing> {
        let constant = |name: &str| tables.constant(name).map(i64::cast_unsigned);
        let Ok(array) = tables.field("InstanceKlass::_fieldinfo_stream") else {
            return Ok(Self::Rows(Rows {
                array: tables.field("InstanceKlass::_fields")?,
                first_slot: tables.field("Array<u2>::_data")?,
                count: tables.field("InstanceKlass::_java_fields_count")?,
                slots_per_field: constant("FieldInfo::field_slots")?,
                name_slot: constant("FieldInfo::name_index_offset")?,
                offset_slot: constant("FieldInfo::low_packed_offset")?,
                tag_bits: constant("FIELDINFO_TAG_SIZE")? as u32,
            }));
        };
        let mut flags_with_number = 0;
        for flag in ["initialized", "generic", "contended"] {
            let bit = constant(&format!("FieldInfo::FieldFlags::_ff_{flag}"))?;
            flags_with_number |= 1_u32.wrapping_shl(bit as u32);
        }
        let first_byte = tables.field("Array<u1>::_data")?;
        Ok(Self::Packed(Packed { array, first_byte, flags_with_number }))
    }

    pub fn offset(
        &self,
        classes: &Classes,
        class: u64,
        name: &str,
        memory: &dyn Memory,
    ) -> Option<u64> {
        let fields = match self {
            Self::Rows(rows) => rows.read(class, memory)?,
            Self::Packed(packed) => packed.read(class, memory)?,
        };
        let pool = classes.pool_of(class, memory)?;
        let has_name = |field: &&JavaField| {
            classes.constant_text(pool, field.name_index, memory).as_deref() == Some(name)
        };
        fields.iter().find(has_name).map(|field| field.offset)
    }
}

impl Rows {
    fn read(&self, class: u64, memory: &dyn Memory) -> Option<Vec<JavaField>> {
        let first = self.first_slot.address_in(self.array.of(class, memory)?);
        let fields = (0..self.count.of(class, memory)?.min(MAX_FIELDS)).map(|index| {
            let slot = |slot: u64| {
                let slots_before = index.wrapping_mul(self.slots_per_field).wrapping_add(slot);
                first.wrapping_add(slots_before.wrapping_mul(2))
            };
            Some(JavaField {
                name_index: memory.u16(slot(self.name_slot))?.into(),
                offset: memory.u32(slot(self.offset_slot))?.checked_shr(self.tag_bits)?.into(),
            })
        });
        fields.collect()
    }
}

impl Packed {
    fn read(&self, class: u64, memory: &dyn Memory) -> Option<Vec<JavaField>> {
        let address = self.first_byte.address_in(self.array.of(class, memory)?);
        let mut numbers = Numbers { memory, address, packing: Packing::WithoutZeros };
        let count = u64::from(numbers.unsigned()?);
        let _injected_count = numbers.unsigned()?;
        let fields = (0..count.min(MAX_FIELDS)).map(|_| {
            let name_index = numbers.unsigned()?.into();
            let _signature_index = numbers.unsigned()?;
            let offset = numbers.unsigned()?.into();
            let _access = numbers.unsigned()?;
            let flags = numbers.unsigned()?;
            for _ in 0..(flags & self.flags_with_number).count_ones() {
                numbers.unsigned()?;
            }
            Some(JavaField { name_index, offset })
        });
        fields.collect()
    }
}
