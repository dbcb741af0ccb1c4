//! A process that has loaded a JVM, which may still be starting.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::objects::Objects;
use super::tables::Missing;
use super::vm::{Unreadable, Vm};
use crate::symbols::{LoadedBinary, Memory};

/// The wait before the next attempt to read a JVM grows by a quarter, from the first to the second.
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_secs(2);

pub struct JavaProcess {
    pub library: LoadedBinary,
    /// The addresses of the variables of libjvm that begin as zero.
    pub variables: Range<u64>,
    vm: OnceLock<Vm>,
    failure: Mutex<Option<Failure>>,
}

struct Failure {
    cause: Unreadable,
    at: Instant,
    retry_after: Duration,
}

impl JavaProcess {
    pub fn new(library: LoadedBinary) -> Self {
        let section = library.binary.elf().and_then(|elf| elf.section(".bss"));
        let variables = section.map_or(0..0, |section| {
            let start = section.address.get().wrapping_add(library.bias);
            start..start.saturating_add(section.size)
        });
        Self { library, variables, vm: OnceLock::new(), failure: Mutex::default() }
    }

    pub fn address_of(&self, symbol: &str) -> Option<u64> {
        let address = self.library.binary.symbols().address_of(symbol)?;
        Some(address.get().wrapping_add(self.library.bias))
    }

    pub fn vm(&self, memory: &dyn Memory) -> Option<&Vm> {
        if let Some(vm) = self.vm.get() {
            return Some(vm);
        }
        let mut failure = self.failure.lock().expect("no holder panics");
        if failure.as_ref().is_some_and(|last| last.at.elapsed() < last.retry_after) {
            return None;
        }
        match Vm::read(&|symbol| self.address_of(symbol), memory) {
            Ok(vm) => {
                *failure = None;
                Some(self.vm.get_or_init(|| vm))
            }
            Err(cause) => {
                let longer = |last: &Failure| (last.retry_after * 5 / 4).min(LAST_RETRY);
                let retry_after = failure.as_ref().map_or(FIRST_RETRY, longer);
                *failure = Some(Failure { cause, at: Instant::now(), retry_after });
                None
            }
        }
    }

    pub fn objects(&self, memory: &dyn Memory) -> Option<&Objects> {
        self.vm(memory).filter(|vm| vm.has_started(memory))?.objects(memory).ok()
    }

    /// What keeps the JVM from being read, unless it is only starting.
    pub fn missing(&self) -> Option<Missing> {
        match &self.failure.lock().expect("no holder panics").as_ref()?.cause {
            Unreadable::Starting => None,
            Unreadable::Lacks(missing) => Some(missing.clone()),
        }
    }
}
