//! Reads the tables in which a JVM describes its own structs to debuggers.

use rustc_hash::FxHashMap;

use crate::symbols::Memory;

/// A JVM has about a thousand entries in each table.
const MAX_ENTRIES: u64 = 8192;
const MAX_NAME_BYTES: u64 = 256;

/// The name of something that is needed, and that this JVM does not describe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing(pub String);

/// The address of a variable that libjvm exports, by its name.
pub type Exports<'a> = &'a dyn Fn(&str) -> Option<u64>;

/// A member of a struct. A static one has its address for an offset.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u64,
    bytes: usize,
}

impl Field {
    pub fn address_in(self, object: u64) -> u64 {
        object.wrapping_add(self.offset)
    }

    pub fn of(self, object: u64, memory: &dyn Memory) -> Option<u64> {
        let mut bytes = [0; 8];
        memory.read(self.address_in(object), &mut bytes[..self.bytes])?;
        Some(u64::from_le_bytes(bytes))
    }

    pub fn signed_of(self, object: u64, memory: &dyn Memory) -> Option<i64> {
        let unused_bits = 64 - 8 * self.bytes;
        Some((self.of(object, memory)? << unused_bits).cast_signed() >> unused_bits)
    }

    /// `None` for a null pointer too.
    pub fn pointer_of(self, object: u64, memory: &dyn Memory) -> Option<u64> {
        self.of(object, memory).filter(|&pointer| pointer != 0)
    }

    /// The value of a static member.
    pub fn value(self, memory: &dyn Memory) -> Option<u64> {
        self.of(0, memory)
    }
}

pub struct Tables {
    /// By names such as `Method::_constMethod`.
    fields: FxHashMap<String, Field>,
    sizes: FxHashMap<String, u64>,
    constants: FxHashMap<String, i64>,
}

/// One of the tables, which is an array of entries that ends with one that has no name.
struct Table<'a> {
    /// As in `gHotSpotVMStructs`.
    kind: &'static str,
    exports: Exports<'a>,
    memory: &'a dyn Memory,
}

impl Tables {
    pub fn read(exports: Exports<'_>, memory: &dyn Memory) -> Result<Self, Missing> {
        let table = |kind| Table { kind, exports, memory };
        let unreadable = |kind: &str| Missing(format!("gHotSpotVM{kind}"));
        let sizes = read_sizes(&table("Type")).ok_or_else(|| unreadable("Types"))?;
        let fields = read_fields(&table("Struct"), &sizes).ok_or_else(|| unreadable("Structs"))?;
        let mut constants = FxHashMap::default();
        for (kind, bytes) in [("IntConstant", 4), ("LongConstant", 8)] {
            constants.extend(read_constants(&table(kind), bytes).ok_or_else(|| unreadable(kind))?);
        }
        Ok(Self { fields, sizes, constants })
    }

    pub fn field(&self, name: &str) -> Result<Field, Missing> {
        self.fields.get(name).copied().ok_or_else(|| Missing(name.into()))
    }

    /// For a member that has had several names.
    pub fn any_field(&self, names: &[&str]) -> Result<Field, Missing> {
        let found = names.iter().find_map(|name| self.field(name).ok());
        found.ok_or_else(|| Missing(names.join(" or ")))
    }

    pub fn size_of(&self, name: &str) -> Result<u64, Missing> {
        self.sizes.get(name).copied().ok_or_else(|| Missing(name.into()))
    }

    pub fn constant(&self, name: &str) -> Result<i64, Missing> {
        self.constants.get(name).copied().ok_or_else(|| Missing(name.into()))
    }
}

impl Table<'_> {
    fn exported(&self, suffix: &str) -> Option<u64> {
        self.memory.word((self.exports)(&format!("gHotSpotVM{}{suffix}", self.kind))?)
    }

    /// A member of its entries.
    fn column(&self, name: &str, bytes: usize) -> Option<Field> {
        Some(Field { offset: self.exported(&format!("Entry{name}Offset"))?, bytes })
    }

    /// The name and the address of each entry.
    fn entries(&self, name_column: &str) -> Option<Vec<(String, u64)>> {
        let first = self.exported("s")?;
        let stride = self.exported("EntryArrayStride")?;
        let name = self.column(name_column, 8)?;
        let mut entries = Vec::new();
        for index in 0..MAX_ENTRIES {
            let entry = first.wrapping_add(index.wrapping_mul(stride));
            match name.of(entry, self.memory)? {
                0 => return Some(entries),
                text => entries.push((c_string(text, self.memory)?, entry)),
            }
        }
        None
    }
}

fn read_sizes(table: &Table<'_>) -> Option<FxHashMap<String, u64>> {
    let size = table.column("Size", 8)?;
    let entries = table.entries("TypeName")?.into_iter();
    entries.map(|(name, entry)| Some((name, size.of(entry, table.memory)?))).collect()
}

fn read_constants(table: &Table<'_>, bytes: usize) -> Option<Vec<(String, i64)>> {
    let value = table.column("Value", bytes)?;
    let entries = table.entries("Name")?.into_iter();
    entries.map(|(name, entry)| Some((name, value.signed_of(entry, table.memory)?))).collect()
}

fn read_fields(
    table: &Table<'_>,
    sizes: &FxHashMap<String, u64>,
) -> Option<FxHashMap<String, Field>> {
    let memory = table.memory;
    let name = table.column("FieldName", 8)?;
    let type_name = table.column("TypeString", 8)?;
    let is_static = table.column("IsStatic", 4)?;
    let offset = table.column("Offset", 8)?;
    let address = table.column("Address", 8)?;

    let mut fields = FxHashMap::default();
    for (owner, entry) in table.entries("TypeName")? {
        let name = c_string(name.of(entry, memory)?, memory)?;
        let type_name = type_name.pointer_of(entry, memory).and_then(|at| c_string(at, memory));
        let place = if is_static.of(entry, memory)? == 0 { offset } else { address };
        let bytes = type_name.map_or(8, |type_name| bytes_of_type(&type_name, sizes));
        fields
            .insert(format!("{owner}::{name}"), Field { offset: place.of(entry, memory)?, bytes });
    }
    Some(fields)
}

/// A pointer, and the start of anything that is no number, is read as a word.
fn bytes_of_type(name: &str, sizes: &FxHashMap<String, u64>) -> usize {
    let name = name.trim_start_matches("const ").trim_start_matches("volatile ");
    match (name, sizes.get(name)) {
        (_, Some(&size @ (1 | 2 | 4))) => size as usize,
        ("int16_t" | "uint16_t", _) => 2,
        ("int32_t" | "uint32_t" | "pid_t", _) => 4,
        _ => 8,
    }
}

pub fn c_string(address: u64, memory: &dyn Memory) -> Option<String> {
    let mut text = String::new();
    for offset in 0..MAX_NAME_BYTES {
        match memory.u8(address.wrapping_add(offset))? {
            0 => return Some(text),
            byte => text.push(byte.into()),
        }
    }
    None
}
