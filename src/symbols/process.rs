//! Which code each process has where.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::files::Files;
use super::perf_map::PerfMap;
use super::place::Place;
use super::program::ProgramAlias;
use super::python::runtime::Runtime;
use super::root::open_link;
use super::{LinkAddress, Mapping, Notices};
use crate::model::{Pid, Tid};

#[derive(Clone)]
struct Region {
    end: u64,
    /// With what the loader added to its addresses.
    binary: Option<(Arc<Binary>, u64)>,
}

#[derive(Clone)]
pub struct Process {
    /// By start. A child shares them with its parent until either changes.
    regions: Arc<BTreeMap<u64, Region>>,
    pub(super) perf_map: Arc<PerfMap>,
    python: Option<Arc<Runtime>>,
    pub(super) program_alias: Option<ProgramAlias>,
    /// The name that `exec` has given it, until the program is mapped.
    new_comm: Option<OsString>,
    parent: Option<Pid>,
    /// It was gone at the last sweep.
    gone: bool,
}

impl Process {
    fn new(pid: Pid, parent: Option<Pid>) -> Self {
        let perf_map = Arc::new(PerfMap::new(pid));
        Self {
            regions: Arc::default(),
            perf_map,
            python: None,
            program_alias: None,
            new_comm: None,
            parent,
            gone: false,
        }
    }

    pub fn python(&self) -> Option<&Arc<Runtime>> {
        self.python.as_ref()
    }

    pub(super) fn place(&self, address: u64) -> Option<Place> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address < region.end).then(|| match &region.binary {
            Some((binary, bias)) => {
                Place::File(Arc::clone(binary), LinkAddress::new(address.wrapping_sub(*bias)))
            }
            None => Place::Anonymous(Arc::clone(&self.perf_map), address),
        })
    }

    /// The variable at an address in .data or .bss, as `name` or `name+offset`.
    pub fn variable(&self, address: u64) -> Option<String> {
        let mut binaries = self.regions.values().filter_map(|region| region.binary.as_ref());
        let (name, offset) = binaries.find_map(|(binary, bias)| {
            let address = LinkAddress::new(address.wrapping_sub(*bias));
            binary.loads(address).then(|| binary.symbols().find(address))?
        })?;
        Some(if offset == 0 { name } else { format!("{name}+{offset}") })
    }

    /// Looks for the alias of a program that was already running.
    fn find_program_alias(&self, pid: Pid, tid: Tid) -> Option<ProgramAlias> {
        let executable = open_link(&format!("/proc/{tid}/exe")).ok()?;
        let mut binaries = self.regions.values().filter_map(|region| region.binary.as_ref());
        let (binary, _) = binaries
            .find(|(binary, _)| binary.elf().is_some_and(|elf| elf.is_same_file(&executable)))?;
        let comm = std::fs::read(format!("/proc/{pid}/comm")).ok()?;
        ProgramAlias::find(binary, OsStr::from_bytes(comm.trim_ascii_end()), tid, self.parent)
    }

    fn map(&mut self, mapping: &Mapping, binary: Option<Arc<Binary>>) {
        let (start, end) = (mapping.range.start, mapping.range.end);
        let binary = binary.map(|binary| {
            let in_file = mapping.offset..mapping.offset.saturating_add(end - start);
            let linked_at = mapping.offset.wrapping_add(binary.code_displacement(in_file));
            (binary, start.wrapping_sub(linked_at))
        });
        // Should there be two interpreters, the loader binds everything to the first.
        if let (None, Some((binary, bias))) = (&self.python, &binary) {
            self.python = Runtime::in_binary(binary, *bias).map(Arc::new);
        }
        let regions = Arc::make_mut(&mut self.regions);
        while let Some((&old_start, old)) =
            regions.range(..end).next_back().filter(|(_, old)| old.end > start)
        {
            let old = old.clone();
            regions.remove(&old_start);
            if old.end > end {
                regions.insert(end, old.clone());
            }
            if old_start < start {
                regions.insert(old_start, Region { end: start, ..old });
            }
        }
        regions.insert(start, Region { end, binary });
    }
}

/// The processes that are followed: read from /proc once, then told of each change.
pub struct Processes {
    by_pid: FxHashMap<Pid, Process>,
    files: Files,
    notices: Notices,
    /// Those that have gained or lost an interpreter.
    python_changes: Vec<Pid>,
}

impl Processes {
    pub fn new(notices: Notices) -> Result<Self> {
        let files = Files::new(notices.clone())?;
        Ok(Self { by_pid: FxHashMap::default(), files, notices, python_changes: Vec::new() })
    }

    /// Each process whose interpreter has come or gone since the last call.
    pub fn take_python_changes(&mut self) -> Vec<(Pid, Option<Arc<Runtime>>)> {
        let mut pids = std::mem::take(&mut self.python_changes);
        pids.sort();
        pids.dedup();
        pids.into_iter()
            .map(|pid| (pid, self.get(pid).and_then(Process::python).cloned()))
            .collect()
    }

    fn replace(&mut self, pid: Pid, new: Option<Process>) {
        let old = self.by_pid.remove(&pid);
        if old.iter().chain(&new).any(|process| process.python.is_some()) {
            self.python_changes.push(pid);
        }
        self.by_pid.extend(new.map(|process| (pid, process)));
    }

    pub fn get(&self, pid: Pid) -> Option<&Process> {
        self.by_pid.get(&pid)
    }

    /// Begins to follow a process, unless it is followed already or gone. `tid` is any thread.
    pub fn follow(&mut self, pid: Pid, tid: Tid) -> Option<&Process> {
        if !self.by_pid.contains_key(&pid) {
            self.read(pid, tid);
        }
        self.get(pid)
    }

    fn read(&mut self, pid: Pid, tid: Tid) {
        match Mapping::list(tid) {
            Ok(mappings) if !mappings.is_empty() => {
                self.by_pid.insert(pid, Process::new(pid, None));
                for (mapping, _) in mappings.iter().filter(|(_, access)| access.executable) {
                    self.mapped(pid, tid, mapping);
                }
                if let Some(process) = self.by_pid.get_mut(&pid) {
                    process.program_alias = process.find_program_alias(pid, tid);
                }
            }
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                self.notices.add("User stacks of other users' processes need CAP_SYS_PTRACE.");
            }
            _ => {}
        }
    }

    pub fn forked(&mut self, parent: Pid, child: Pid) {
        let copy = self.get(parent).map(|original| Process {
            regions: Arc::clone(&original.regions),
            python: original.python.clone(),
            program_alias: original.program_alias.clone(),
            ..Process::new(child, Some(parent))
        });
        self.replace(child, copy);
    }

    /// `comm` is the name that the process has now.
    pub fn executed(&mut self, pid: Pid, comm: OsString) {
        let fresh =
            |old: &Process| Process { new_comm: Some(comm), ..Process::new(pid, old.parent) };
        self.replace(pid, self.get(pid).map(fresh));
    }

    pub fn mapped(&mut self, pid: Pid, tid: Tid, mapping: &Mapping) {
        if let Some(process) = self.by_pid.get_mut(&pid).filter(|_| !mapping.range.is_empty()) {
            let had_python = process.python.is_some();
            let binary = self.files.get(mapping, tid, process.parent);
            // The first file that `exec` maps is the program.
            if let Some(binary) = &binary
                && let Some(comm) = process.new_comm.take()
            {
                process.program_alias = ProgramAlias::find(binary, &comm, tid, process.parent);
            }
            process.map(mapping, binary);
            if !had_python && process.python.is_some() {
                self.python_changes.push(pid);
            }
        }
    }

    /// Some changes were missed, so nothing that is known can be trusted.
    pub fn forget_all(&mut self) {
        self.forget(|_, _| true);
    }

    fn forget(&mut self, which: impl FnMut(&Pid, &mut Process) -> bool) {
        let forgotten = self.by_pid.extract_if(which);
        self.python_changes.extend(forgotten.filter_map(|(pid, old)| old.python.map(|_| pid)));
    }

    /// Forgets the processes that were already gone at the last sweep, and closes their files.
    pub fn sweep(&mut self) {
        self.files.close_unused();
        self.forget(|pid, process| {
            let gone = !Path::new(&format!("/proc/{pid}")).exists();
            std::mem::replace(&mut process.gone, gone) && gone
        });
    }
}
