//! Makes the snapshots in tests/fixtures/go. `scripts/save-go-snapshots` runs this.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard};

use super::super::program::{Program, TypeTables};
use super::super::reader::Reader;
use super::super::saved::{BLOCK_BYTES, SavedMemory, SavedProcess, SavedProgram};
use crate::model::{Pid, Tid, Timestamp};
use crate::symbols::{GoFunction, InlinedCode, LoadedBinary, Memory, Notices, Processes};

struct SavingProgram {
    real: LoadedBinary,
    saved: Arc<Mutex<SavedProgram>>,
}

impl SavingProgram {
    fn saved(&self) -> MutexGuard<'_, SavedProgram> {
        self.saved.lock().unwrap()
    }
}

impl Program for SavingProgram {
    fn bias(&self) -> u64 {
        self.saved().bias = self.real.bias;
        self.real.bias
    }

    fn type_tables(&self) -> Option<TypeTables> {
        self.saved().type_tables = self.real.type_tables();
        self.real.type_tables()
    }

    fn address_of(&self, function: &str) -> Option<u64> {
        let address = self.real.address_of(function)?;
        self.saved().addresses.insert(function.into(), address);
        Some(address)
    }

    fn function_at(&self, address: u64) -> Option<GoFunction> {
        let function = self.real.function_at(address)?;
        self.saved().functions.insert(function.code.start, function.clone());
        Some(function)
    }

    fn instructions(&self, function: &GoFunction) -> Vec<u8> {
        let bytes = self.real.instructions(function);
        self.saved().instructions.insert(function.code.start, bytes.clone());
        bytes
    }

    fn inlined_code(&self, function: &GoFunction) -> Option<Vec<InlinedCode>> {
        let parts = self.real.inlined_code(function)?;
        self.saved().inlined_code.insert(function.code.start, parts.clone());
        Some(parts)
    }

    fn variable_at(&self, address: u64) -> Option<String> {
        let name = self.real.variable_at(address)?;
        self.saved().variables.insert(address, name.clone());
        Some(name)
    }
}

struct SavingMemory {
    real: File,
    saved: RefCell<SavedMemory>,
}

impl Memory for SavingMemory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_le_bytes(bytes))
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let mut saved = self.saved.borrow_mut();
        let covered = address - address % BLOCK_BYTES..address.checked_add(bytes.len() as u64)?;
        for start in covered.step_by(BLOCK_BYTES as usize) {
            let mut block = vec![0; BLOCK_BYTES as usize];
            self.real.read_exact_at(&mut block, start).ok()?;
            saved.blocks.entry(start).or_insert(block);
        }
        saved.read(address, bytes)
    }
}

#[test]
#[ignore = "it makes a fixture"]
fn save_a_snapshot() {
    let pid = Pid(std::env::var("PEEKA_GO_PID").unwrap().parse().unwrap());
    let is_go = |loaded: &LoadedBinary| loaded.binary.go().map(|_| loaded.clone());
    let mut processes = Processes::new(Notices::default(), is_go).unwrap();
    processes.follow(pid, Tid(pid.0));
    let saved = Arc::new(Mutex::default());
    let real = processes.runtime_of(pid).unwrap().clone();
    let program = SavingProgram { real, saved: Arc::clone(&saved) };
    let real = File::open(format!("/proc/{pid}/mem")).unwrap();
    let memory = SavingMemory { real, saved: RefCell::default() };

    let mut reader = Reader::new(Box::new(program), &memory).unwrap();
    reader.sweep(&memory, Timestamp(0), 0).unwrap();

    let program = Arc::new(std::mem::take(&mut *saved.lock().unwrap()));
    let process = SavedProcess { program, memory: memory.saved.take() };
    let packed = zstd::encode_all(&serde_json::to_vec(&process).unwrap()[..], 19).unwrap();
    std::fs::write(std::env::var("PEEKA_GO_SNAPSHOT").unwrap(), packed).unwrap();
}
