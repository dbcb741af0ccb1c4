//! Reads Java objects: their references, their classes and their fields.
//!
//! A collector may move an object at any time, so every path starts anew from a handle.

use super::classes::Classes;
use super::fields::FieldTables;
use super::options::Options;
use super::tables::{Field, Missing, Tables};
use crate::symbols::Memory;

const MAX_STRING_BYTES: u32 = 512;
const MAX_SUPERCLASSES: usize = 64;
/// The JVM keeps about 130 classes that it needs itself in one array.
const MAX_OWN_CLASSES: u64 = 256;
/// The generational ZGC keeps its marks in so many low bits of a reference, at most.
const COLOUR_BITS: u32 = 16;
/// On x86-64 one of the bits from this one on is set, and the address begins just above it.
const FIRST_REMAP_BIT: u32 = 12;

/// How a field refers to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum References {
    Plain,
    /// In 32 bits.
    Narrow {
        base: u64,
        shift: u32,
    },
    /// With the marks of the generational ZGC.
    Coloured,
}

/// Where an object has the number of its class, and how that becomes an address.
#[derive(Clone, Copy)]
pub struct ClassNumbers {
    pub offset: u64,
    /// The number begins at this bit of the word there.
    pub first_bit: u32,
    base: u64,
    shift: u32,
}

pub struct Heap {
    pub classes: Classes,
    pub references: References,
    pub class_numbers: ClassNumbers,
    /// The bits of an address that stay the same while its object stays in place.
    pub place_mask: u64,
    /// Objects move even while no thread is stopped.
    moves_concurrently: bool,
    /// The address of the count of collections.
    pub collections: u64,
    is_collecting: u64,
    fields: FieldTables,
    own_classes: u64,
    superclass: Field,
    array_layout: Field,
    mirrored_class: Field,
}

impl Heap {
    pub fn new(tables: &Tables, options: &Options, memory: &dyn Memory) -> Result<Self, Missing> {
        let value = |names: &[&str]| {
            tables.any_field(names)?.value(memory).ok_or_else(|| Missing(names.join(" or ")))
        };
        let is_on = |name| options.is_on(name, memory);
        if options.has("UseCompressedClassPointers") && !is_on("UseCompressedClassPointers") {
            return Err(Missing("compressed class pointers".into()));
        }
        let is_coloured = is_on("UseZGC")
            && tables.field("ZGlobalsForVMStructs::_ZPointerLoadShift").is_ok()
            && (is_on("ZGenerational") || !options.has("ZGenerational"));
        let references = if is_coloured {
            References::Coloured
        } else if is_on("UseCompressedOops") {
            References::Narrow {
                base: value(&["CompressedOops::_base", "CompressedOops::_narrow_oop._base"])?,
                shift: value(&["CompressedOops::_shift", "CompressedOops::_narrow_oop._shift"])?
                    as u32,
            }
        } else {
            References::Plain
        };

        let is_in_mark = is_on("UseCompactObjectHeaders");
        let own_field = tables.field("oopDesc::_metadata._compressed_klass")?;
        let class_numbers = ClassNumbers {
            offset: if is_in_mark { 0 } else { own_field.offset },
            first_bit: if is_in_mark {
                tables.constant("markWord::klass_shift")? as u32
            } else {
                0
            },
            base: value(&[
                "CompressedKlassPointers::_base",
                "CompressedKlassPointers::_narrow_klass._base",
            ])?,
            shift: value(&[
                "CompressedKlassPointers::_shift",
                "CompressedKlassPointers::_narrow_klass._shift",
            ])? as u32,
        };

        let heap = value(&["Universe::_collectedHeap"])?;
        let is_collecting = tables
            .any_field(&["CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active"])?;
        let first_own = "vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]";
        let has_views = is_on("UseZGC") && !is_coloured;
        Ok(Self {
            classes: Classes::new(tables)?,
            references,
            class_numbers,
            place_mask: if has_views { mask_of_views(tables, memory)? } else { u64::MAX },
            moves_concurrently: is_on("UseZGC") || is_on("UseShenandoahGC"),
            collections: tables.field("CollectedHeap::_total_collections")?.address_in(heap),
            is_collecting: is_collecting.address_in(heap),
            fields: FieldTables::new(tables)?,
            own_classes: tables.field(first_own)?.offset,
            superclass: tables.field("Klass::_super")?,
            array_layout: tables.field("Klass::_layout_helper")?,
            mirrored_class: tables.field("java_lang_Class::_klass_offset")?,
        })
    }

    /// Whether no object is being moved.
    pub fn is_at_rest(&self, memory: &dyn Memory) -> bool {
        !self.moves_concurrently && memory.u8(self.is_collecting) == Some(0)
    }

    /// The object of the handle at an address.
    pub fn through_handle(&self, address: u64, memory: &dyn Memory) -> Option<u64> {
        let reference = memory.word(memory.word(address)?)?;
        let is_coloured = self.references == References::Coloured;
        Some(if is_coloured { uncoloured(reference) } else { reference }).filter(|&at| at != 0)
    }

    /// The object in a field, unless that is null.
    pub fn through_field(&self, object: u64, offset: u64, memory: &dyn Memory) -> Option<u64> {
        let field = object.wrapping_add(offset);
        let address = match self.references {
            References::Plain => memory.word(field)?,
            References::Coloured => uncoloured(memory.word(field)?),
            References::Narrow { base, shift } => {
                let narrow = memory.u32(field).filter(|&narrow| narrow != 0)?;
                base.wrapping_add(u64::from(narrow).checked_shl(shift)?)
            }
        };
        (address != 0).then_some(address)
    }

    pub fn class_number(&self, object: u64, memory: &dyn Memory) -> Option<u32> {
        let ClassNumbers { offset, first_bit, .. } = self.class_numbers;
        Some(memory.word(object.wrapping_add(offset))?.checked_shr(first_bit)? as u32)
    }

    pub fn class_numbered(&self, number: u32) -> Option<u64> {
        let ClassNumbers { base, shift, .. } = self.class_numbers;
        base.checked_add(u64::from(number).checked_shl(shift)?).filter(|_| number != 0)
    }

    pub fn class_of(&self, object: u64, memory: &dyn Memory) -> Option<u64> {
        self.class_numbered(self.class_number(object, memory)?)
    }

    /// The class that a `java.lang.Class` stands for.
    pub fn mirrored_class(&self, mirror: u64, memory: &dyn Memory) -> Option<u64> {
        memory.word(mirror.wrapping_add(self.mirrored_class.value(memory)?))
    }

    /// The names of a class, and of those that it extends.
    pub fn lineage(&self, class: u64, memory: &dyn Memory) -> Vec<String> {
        let classes =
            std::iter::successors(Some(class), |&at| self.superclass.pointer_of(at, memory));
        classes.take(MAX_SUPERCLASSES).map_while(|at| self.classes.name(at, memory)).collect()
    }

    /// One of the classes that the JVM loads for itself as it starts.
    pub fn own_class(&self, name: &str, memory: &dyn Memory) -> Result<u64, Missing> {
        let slots = (0..MAX_OWN_CLASSES).map(|index| self.own_classes.wrapping_add(8 * index));
        let mut classes = slots.filter_map(|slot| memory.word(slot));
        let found =
            classes.find(|&class| self.classes.name(class, memory).as_deref() == Some(name));
        found.ok_or_else(|| Missing(name.into()))
    }

    /// The offset of a field that one of those classes declares.
    pub fn field(&self, class: &str, name: &str, memory: &dyn Memory) -> Result<u64, Missing> {
        let offset =
            self.fields.offset(&self.classes, self.own_class(class, memory)?, name, memory);
        offset.ok_or_else(|| Missing(format!("{class}.{name}")))
    }

    /// The first elements of a `byte[]`.
    fn bytes(&self, array: u64, memory: &dyn Memory) -> Option<Vec<u8>> {
        let class = self.class_of(array, memory)?;
        self.classes.name(class, memory).filter(|name| name == "[B")?;
        // The length follows the class's number, and the class tells where the elements begin.
        let length_offset = if self.class_numbers.offset == 0 { 8 } else { 12 };
        let length = memory.u32(array.wrapping_add(length_offset))?;
        let header_bytes = self.array_layout.of(class, memory)? >> 16 & 0xff;
        memory.bytes(array.wrapping_add(header_bytes), length.min(MAX_STRING_BYTES) as usize)
    }
}

/// Reads a `java.lang.String`.
pub struct Strings {
    class: u64,
    bytes: u64,
    is_wide: u64,
}

impl Strings {
    pub fn new(heap: &Heap, memory: &dyn Memory) -> Result<Self, Missing> {
        Ok(Self {
            class: heap.own_class("java.lang.String", memory)?,
            bytes: heap.field("java.lang.String", "value", memory)?,
            is_wide: heap.field("java.lang.String", "coder", memory)?,
        })
    }

    pub fn text(&self, heap: &Heap, string: u64, memory: &dyn Memory) -> Option<String> {
        heap.class_of(string, memory).filter(|&class| class == self.class)?;
        let bytes = heap.bytes(heap.through_field(string, self.bytes, memory)?, memory)?;
        if memory.u8(string.wrapping_add(self.is_wide))? == 0 {
            return Some(bytes.into_iter().map(char::from).collect());
        }
        let (pairs, _) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(u16::from_ne_bytes).collect();
        Some(String::from_utf16_lossy(&units))
    }
}

fn uncoloured(reference: u64) -> u64 {
    if cfg!(target_arch = "x86_64") {
        let remap_bit = FIRST_REMAP_BIT + (reference >> FIRST_REMAP_BIT).trailing_zeros();
        reference >> (remap_bit + 1).min(COLOUR_BITS)
    } else {
        reference >> COLOUR_BITS
    }
}

/// The older ZGC maps its heap several times, and tells its phases apart by the view that is used.
fn mask_of_views(tables: &Tables, memory: &dyn Memory) -> Result<u64, Missing> {
    let globals = tables
        .any_field(&["XGlobalsForVMStructs::_instance_p", "ZGlobalsForVMStructs::_instance_p"])?;
    let mask = tables.any_field(&[
        "XGlobalsForVMStructs::_XAddressOffsetMask",
        "ZGlobalsForVMStructs::_ZAddressOffsetMask",
    ])?;
    let read = || memory.word(mask.of(globals.value(memory)?, memory)?);
    read().ok_or_else(|| Missing("its heap's addresses".into()))
}
