//! The values of a JVM's `-XX` options.

use rustc_hash::FxHashMap;

use super::tables::{Missing, Tables, c_string};
use crate::symbols::Memory;

/// A JVM has some 1,300.
const MAX_OPTIONS: u64 = 8192;

pub struct Options {
    addresses: FxHashMap<String, u64>,
}

impl Options {
    pub fn read(tables: &Tables, memory: &dyn Memory) -> Result<Self, Missing> {
        let first = tables.field("JVMFlag::flags")?.value(memory).unwrap_or_default();
        let count = tables.field("JVMFlag::numFlags")?.value(memory).unwrap_or_default();
        let stride = tables.size_of("JVMFlag")?;
        let name = tables.field("JVMFlag::_name")?;
        let address = tables.field("JVMFlag::_addr")?;
        let options = (0..count.min(MAX_OPTIONS)).filter_map(|index| {
            let option = first.wrapping_add(index.wrapping_mul(stride));
            let name = c_string(name.of(option, memory)?, memory)?;
            Some((name, address.of(option, memory)?))
        });
        Ok(Self { addresses: options.collect() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.addresses.contains_key(name)
    }

    pub fn is_on(&self, name: &str, memory: &dyn Memory) -> bool {
        self.addresses.get(name).and_then(|&address| memory.u8(address)) == Some(1)
    }
}
