//! All that the reader has asked of one process and its file, saved for tests and the fuzzer.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::program::{Program, TypeTables};
use crate::symbols::{GoFunction, InlinedCode, Memory};

pub const BLOCK_BYTES: u64 = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct SavedProgram {
    pub bias: u64,
    pub type_tables: Option<TypeTables>,
    pub addresses: BTreeMap<String, u64>,
    /// These three are by the start of the function.
    pub functions: BTreeMap<u64, GoFunction>,
    pub instructions: BTreeMap<u64, Vec<u8>>,
    pub inlined_code: BTreeMap<u64, Vec<InlinedCode>>,
    pub variables: BTreeMap<u64, String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedMemory {
    /// By address.
    pub blocks: BTreeMap<u64, Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedProcess {
    pub program: Arc<SavedProgram>,
    pub memory: SavedMemory,
}

impl SavedProcess {
    /// The file is JSON in zstd.
    pub fn load(file: &[u8]) -> Self {
        serde_json::from_slice(&zstd::decode_all(file).unwrap()).unwrap()
    }
}

impl Memory for SavedMemory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_le_bytes(bytes))
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let mut filled = 0;
        while filled < bytes.len() {
            let next = address.checked_add(filled as u64)?;
            let offset = next % BLOCK_BYTES;
            let rest_of_block = &self.blocks.get(&(next - offset))?[offset as usize..];
            let count = rest_of_block.len().min(bytes.len() - filled);
            bytes[filled..filled + count].copy_from_slice(&rest_of_block[..count]);
            filled += count;
        }
        Some(())
    }
}

impl Program for Arc<SavedProgram> {
    fn bias(&self) -> u64 {
        self.bias
    }

    fn type_tables(&self) -> Option<TypeTables> {
        self.type_tables
    }

    fn address_of(&self, function: &str) -> Option<u64> {
        self.addresses.get(function).copied()
    }

    fn function_at(&self, address: u64) -> Option<GoFunction> {
        let (_, function) = self.functions.range(..=address).next_back()?;
        function.code.contains(&address).then(|| function.clone())
    }

    fn instructions(&self, function: &GoFunction) -> Vec<u8> {
        self.instructions.get(&function.code.start).cloned().unwrap_or_default()
    }

    fn inlined_code(&self, function: &GoFunction) -> Option<Vec<InlinedCode>> {
        self.inlined_code.get(&function.code.start).cloned()
    }

    fn variable_at(&self, address: u64) -> Option<String> {
        self.variables.get(&address).cloned()
    }
}
