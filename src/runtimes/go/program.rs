//! What the reader needs to know of a Go program's file.

use crate::symbols::{GoFunction, InlinedCode, LinkAddress, LoadedBinary};

/// Its addresses are link addresses. Tests and the fuzzer have it from a saved snapshot.
pub trait Program: Send {
    /// What the loader added to the addresses.
    fn bias(&self) -> u64;
    fn type_tables(&self) -> Option<TypeTables>;
    fn address_of(&self, function: &str) -> Option<u64>;
    fn function_at(&self, address: u64) -> Option<GoFunction>;
    fn instructions(&self, function: &GoFunction) -> Vec<u8>;
    fn inlined_code(&self, function: &GoFunction) -> Option<Vec<InlinedCode>>;
    /// The global variable at an address, as `name` or `name+offset`.
    fn variable_at(&self, address: u64) -> Option<String>;
}

/// The addresses of two fields of the runtime's `moduledata`.
#[derive(Clone, Copy)]
#[cfg_attr(any(test, fuzzing), derive(serde::Serialize, serde::Deserialize))]
pub struct TypeTables {
    pub types_field: u64,
    pub links_field: u64,
}

impl Program for LoadedBinary {
    fn bias(&self) -> u64 {
        self.bias
    }

    fn type_tables(&self) -> Option<TypeTables> {
        let module = self.binary.go()?.module()?;
        Some(TypeTables {
            types_field: module.types_field.get(),
            links_field: module.type_links_field.get(),
        })
    }

    fn address_of(&self, function: &str) -> Option<u64> {
        self.binary.go()?.address_of(function).map(LinkAddress::get)
    }

    fn function_at(&self, address: u64) -> Option<GoFunction> {
        self.binary.go()?.function_at(self.binary.elf()?, LinkAddress::new(address))
    }

    fn instructions(&self, function: &GoFunction) -> Vec<u8> {
        self.binary.elf().map(|file| file.code(function.code.clone())).unwrap_or_default()
    }

    fn inlined_code(&self, function: &GoFunction) -> Option<Vec<InlinedCode>> {
        self.binary.go()?.inlined_code(self.binary.elf()?, LinkAddress::new(function.code.start))
    }

    fn variable_at(&self, address: u64) -> Option<String> {
        let address = LinkAddress::new(address);
        if !self.binary.loads(address) {
            return None;
        }
        let (name, offset) = self.binary.symbols().find(address)?;
        Some(if offset == 0 { name } else { format!("{name}+{offset}") })
    }
}
