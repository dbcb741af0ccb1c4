//! Reads the names of classes, and what their constant pools hold.

use super::tables::{Field, Missing, Tables};
use crate::symbols::Memory;

const MAX_NAME_BYTES: u64 = 2048;
/// A constant of this kind is a text.
const TEXT_TAG: u8 = 1;

pub struct Classes {
    name: Field,
    pool: Field,
    pool_holder: Field,
    pool_length: Field,
    pool_tags: Field,
    /// The constants follow the pool's header.
    pool_header_bytes: u64,
    source_file_index: Field,
    first_tag: Field,
    text_length: Field,
    text_body: Field,
}

impl Classes {
    pub fn new(tables: &Tables) -> Result<Self, Missing> {
        Ok(Self {
            name: tables.field("Klass::_name")?,
            pool: tables.field("InstanceKlass::_constants")?,
            pool_holder: tables.field("ConstantPool::_pool_holder")?,
            pool_length: tables.field("ConstantPool::_length")?,
            pool_tags: tables.field("ConstantPool::_tags")?,
            pool_header_bytes: tables.size_of("ConstantPool")?,
            source_file_index: tables.field("ConstantPool::_source_file_name_index")?,
            first_tag: tables.field("Array<u1>::_data")?,
            text_length: tables.field("Symbol::_length")?,
            text_body: tables.field("Symbol::_body")?,
        })
    }

    pub fn pool_of(&self, class: u64, memory: &dyn Memory) -> Option<u64> {
        self.pool.pointer_of(class, memory)
    }

    /// `None` unless that class points back. It may do so by way of a newer pool, if an agent has
    /// redefined it.
    pub fn holder_of(&self, pool: u64, memory: &dyn Memory) -> Option<u64> {
        let class = self.pool_holder.pointer_of(pool, memory)?;
        let newest_pool = self.pool_of(class, memory)?;
        (self.pool_holder.of(newest_pool, memory)? == class).then_some(class)
    }

    /// The address of the symbol that names a class.
    pub fn name_symbol(&self, class: u64, memory: &dyn Memory) -> Option<u64> {
        self.name.pointer_of(class, memory)
    }

    /// As in `java.util.Map$Entry`.
    pub fn name(&self, class: u64, memory: &dyn Memory) -> Option<String> {
        Some(source_name(&self.text(self.name_symbol(class, memory)?, memory)?))
    }

    pub fn source_file(&self, pool: u64, memory: &dyn Memory) -> Option<String> {
        self.constant_text(pool, self.source_file_index.of(pool, memory)?, memory)
    }

    /// What a pool holds at an index, which is unchecked.
    pub fn constant(&self, pool: u64, index: u64, memory: &dyn Memory) -> Option<u64> {
        let constants = pool.wrapping_add(self.pool_header_bytes);
        memory.word(constants.wrapping_add(index.wrapping_mul(8)))
    }

    pub fn constant_text(&self, pool: u64, index: u64, memory: &dyn Memory) -> Option<String> {
        let tags = self.first_tag.address_in(self.pool_tags.pointer_of(pool, memory)?);
        let is_text = index < self.pool_length.of(pool, memory)?
            && memory.u8(tags.wrapping_add(index))? == TEXT_TAG;
        self.text(self.constant(pool, index, memory).filter(|_| is_text)?, memory)
    }

    fn text(&self, symbol: u64, memory: &dyn Memory) -> Option<String> {
        let length = self.text_length.of(symbol, memory)?;
        if !(1..=MAX_NAME_BYTES).contains(&length) {
            return None;
        }
        let bytes = memory.bytes(self.text_body.address_in(symbol), length as usize)?;
        // The JVM encodes even a NUL character without a zero.
        (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Leaves out the address and the number that a generated class has, as they differ in each run.
fn source_name(internal: &str) -> String {
    let without_address = internal.split("+0x").next().unwrap_or_default();
    let name = without_address.replace('/', ".");
    match name.split_once("$$Lambda$") {
        Some((host, _)) => format!("{host}$$Lambda"),
        None => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_has_the_same_name_in_each_run() {
        assert_eq!(source_name("java/util/Map$Entry"), "java.util.Map$Entry");
        assert_eq!(source_name("app/Main$$Lambda$14+0x0000000800c01234"), "app.Main$$Lambda");
        assert_eq!(source_name("app/Main$$Lambda+0x000000007f040210"), "app.Main$$Lambda");
    }
}
