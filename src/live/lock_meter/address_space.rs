//! What one process has mapped. It is remembered, as the process may be gone when names are needed.

use anyhow::Result;

use super::probes::Released;
use super::sites::{self, Site};
use crate::live::events::futexes::place_in;
use crate::live::host::remote;
use crate::model::{Address, CountedKind, Pid, SharedPlace, Tid};
use crate::runtimes::{self, Processes};
use crate::symbols::{Mapping, Memory, Notices};

pub struct AddressSpace {
    pid: Pid,
    processes: Processes,
    code: Vec<Mapping>,
    shared: Vec<Mapping>,
}

impl AddressSpace {
    pub fn new(pid: Pid) -> Result<Self> {
        let processes = Processes::new(Notices::default(), runtimes::detect)?;
        Ok(Self { pid, processes, code: Vec::new(), shared: Vec::new() })
    }

    /// Looks again, and returns the sites in the process if its binaries have changed.
    pub fn refresh(&mut self) -> Option<Vec<Site>> {
        let mappings = Mapping::list(self.pid).ok().filter(|mappings| !mappings.is_empty())?;
        let mut code = Vec::new();
        self.shared.clear();
        for (mapping, access) in mappings {
            if access.shared {
                self.shared.push(mapping);
            } else if access.executable && mapping.file.inode != 0 {
                code.push(mapping);
            }
        }
        if code == self.code {
            return None;
        }
        self.code = code;
        // What is known already is kept if the process has just exited.
        let mut processes = Processes::new(Notices::default(), runtimes::detect).ok()?;
        processes.follow(self.pid, Tid(self.pid.0))?;
        self.processes = processes;
        Some(sites::of_process(self.pid, &self.code))
    }

    /// Its variable, or else its address and the function that first released it.
    pub fn name_of(&self, lock: &Released) -> String {
        let symbol_at = |Address(address)| self.processes.get(self.pid)?.variable(address);
        if let Some(variable) = symbol_at(lock.address) {
            return variable;
        }
        // A runtime's lock is released by the runtime, whose functions tell nothing.
        let caller = symbol_at(lock.caller).filter(|_| lock.kind != CountedKind::RuntimeLock);
        match caller.as_deref().and_then(|caller| caller.rsplit_once('+')) {
            Some((function, _)) => format!("{} in {function}", lock.address),
            None => lock.address.to_string(),
        }
    }

    pub fn shared_place_of(&self, address: Address) -> Option<SharedPlace> {
        place_in(&self.shared, address)
    }

    /// A runtime builds its global lock from mutexes, which are no locks of the program's.
    pub fn is_in_global_lock(&self, Address(address): Address) -> bool {
        let memory = LiveMemory { tid: Tid(self.pid.0) };
        let runtime = self.processes.runtime_of(self.pid);
        runtime.is_some_and(|runtime| runtime.global_lock_of(address, &memory).is_some())
    }
}

struct LiveMemory {
    tid: Tid,
}

impl Memory for LiveMemory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        remote::read(self.tid, address, &mut bytes)?;
        Some(u64::from_ne_bytes(bytes))
    }
}
