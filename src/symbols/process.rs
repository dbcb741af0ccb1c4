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
use super::root::open_link;
use super::{LinkAddress, Mapping, Notices};
use crate::model::{Pid, Tid};

/// A binary as one process has mapped it.
#[derive(Clone)]
pub struct LoadedBinary {
    pub binary: Arc<Binary>,
    /// What the loader added to the binary's addresses.
    pub bias: u64,
}

impl LoadedBinary {
    pub(super) fn new(binary: Arc<Binary>, mapping: &Mapping) -> Self {
        let length = mapping.range.end - mapping.range.start;
        let in_file = mapping.offset..mapping.offset.saturating_add(length);
        let linked_at = mapping.offset.wrapping_add(binary.code_displacement(in_file));
        Self { binary, bias: mapping.range.start.wrapping_sub(linked_at) }
    }

    /// Whether the mapping begins the file's code, as the loader's does. A runtime may map a part
    /// of its code a second time, and the bias of that part is not the binary's.
    fn is_loaders(&self, mapping: &Mapping) -> bool {
        let length = mapping.range.end - mapping.range.start;
        let in_file = mapping.offset..mapping.offset.saturating_add(length);
        self.binary.elf().is_some_and(|elf| elf.has_code_beginning_in(in_file))
    }
}

#[derive(Clone)]
struct Region {
    end: u64,
    binary: Option<LoadedBinary>,
}

#[derive(Clone)]
pub struct Process {
    /// By start. A child shares them with its parent until either changes.
    regions: Arc<BTreeMap<u64, Region>>,
    pub(super) perf_map: Arc<PerfMap>,
    pub(super) program_alias: Option<ProgramAlias>,
    /// The name that `exec` has given it, until the program is mapped.
    new_comm: Option<OsString>,
    parent: Option<Pid>,
    /// It was gone at the last sweep.
    gone: bool,
}

impl Process {
    pub(super) fn new(pid: Pid, parent: Option<Pid>) -> Self {
        let perf_map = Arc::new(PerfMap::new(pid));
        Self {
            regions: Arc::default(),
            perf_map,
            program_alias: None,
            new_comm: None,
            parent,
            gone: false,
        }
    }

    pub fn place(&self, address: u64) -> Option<Place> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address < region.end).then(|| match &region.binary {
            Some(LoadedBinary { binary, bias }) => {
                Place::File(Arc::clone(binary), LinkAddress::new(address.wrapping_sub(*bias)))
            }
            None => Place::Anonymous(Arc::clone(&self.perf_map), address),
        })
    }

    /// The variable at an address in .data or .bss, as `name` or `name+offset`.
    pub fn variable(&self, address: u64) -> Option<String> {
        let mut binaries = self.regions.values().filter_map(|region| region.binary.as_ref());
        let (name, offset) = binaries.find_map(|LoadedBinary { binary, bias }| {
            let address = LinkAddress::new(address.wrapping_sub(*bias));
            binary.loads(address).then(|| binary.symbols().find(address))?
        })?;
        Some(if offset == 0 { name } else { format!("{name}+{offset}") })
    }

    /// Looks for the alias of a program that was already running.
    fn find_program_alias(&self, pid: Pid, tid: Tid) -> Option<ProgramAlias> {
        let executable = open_link(&format!("/proc/{tid}/exe")).ok()?;
        let mut binaries = self.regions.values().filter_map(|region| region.binary.as_ref());
        let is_program = |loaded: &&LoadedBinary| {
            loaded.binary.elf().is_some_and(|elf| elf.is_same_file(&executable))
        };
        let binary = &binaries.find(is_program)?.binary;
        let comm = std::fs::read(format!("/proc/{pid}/comm")).ok()?;
        ProgramAlias::find(binary, OsStr::from_bytes(comm.trim_ascii_end()), tid, self.parent)
    }

    pub(super) fn map(&mut self, mapping: &Mapping, binary: Option<LoadedBinary>) {
        let (start, end) = (mapping.range.start, mapping.range.end);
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
///
/// Each may have a language runtime of type `R`, of which this module knows only how long it lasts:
/// from the mapping of its binary until the process calls exec or exits. A fork inherits it.
pub struct Processes<R> {
    by_pid: FxHashMap<Pid, Process>,
    files: Files,
    notices: Notices,
    runtimes: FxHashMap<Pid, R>,
    detect_runtime: fn(&LoadedBinary) -> Option<R>,
    /// The processes that have gained or lost a runtime.
    runtime_changes: Vec<Pid>,
}

impl<R: Clone> Processes<R> {
    pub fn new(notices: Notices, detect_runtime: fn(&LoadedBinary) -> Option<R>) -> Result<Self> {
        Ok(Self {
            by_pid: FxHashMap::default(),
            files: Files::new(notices.clone())?,
            notices,
            runtimes: FxHashMap::default(),
            detect_runtime,
            runtime_changes: Vec::new(),
        })
    }

    pub fn runtime_of(&self, pid: Pid) -> Option<&R> {
        self.runtimes.get(&pid)
    }

    pub fn runtimes(&self) -> impl Iterator<Item = &R> {
        self.runtimes.values()
    }

    /// Returns each process whose runtime has come or gone since the last call.
    pub fn take_runtime_changes(&mut self) -> Vec<Pid> {
        let mut pids = std::mem::take(&mut self.runtime_changes);
        pids.sort();
        pids.dedup();
        pids
    }

    fn set_runtime(&mut self, pid: Pid, runtime: Option<R>) {
        if self.runtimes.remove(&pid).is_some() || runtime.is_some() {
            self.runtime_changes.push(pid);
        }
        self.runtimes.extend(runtime.map(|runtime| (pid, runtime)));
    }

    fn replace(&mut self, pid: Pid, new: Option<Process>) {
        self.by_pid.remove(&pid);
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
            program_alias: original.program_alias.clone(),
            ..Process::new(child, Some(parent))
        });
        self.replace(child, copy);
        self.set_runtime(child, self.runtime_of(parent).cloned());
    }

    /// `comm` is the name that the process has now.
    pub fn executed(&mut self, pid: Pid, comm: OsString) {
        let fresh =
            |old: &Process| Process { new_comm: Some(comm), ..Process::new(pid, old.parent) };
        self.replace(pid, self.get(pid).map(fresh));
        self.set_runtime(pid, None);
    }

    pub fn mapped(&mut self, pid: Pid, tid: Tid, mapping: &Mapping) {
        if let Some(process) = self.by_pid.get_mut(&pid).filter(|_| !mapping.range.is_empty()) {
            let binary = self.files.get(mapping, tid, process.parent);
            // The first file that `exec` maps is the program.
            if let Some(binary) = &binary
                && let Some(comm) = process.new_comm.take()
            {
                process.program_alias = ProgramAlias::find(binary, &comm, tid, process.parent);
            }
            let loaded = binary.map(|binary| LoadedBinary::new(binary, mapping));
            process.map(mapping, loaded.clone());
            // Should there be two runtimes, the loader binds everything to the first.
            if !self.runtimes.contains_key(&pid)
                && loaded.as_ref().is_some_and(|loaded| loaded.is_loaders(mapping))
            {
                self.set_runtime(pid, loaded.as_ref().and_then(self.detect_runtime));
            }
        }
    }

    /// Some changes were missed, so nothing that is known can be trusted.
    pub fn forget_all(&mut self) {
        self.forget(|_, _| true);
    }

    /// Some changes may have been missed. Each process that is still there stays followed.
    pub fn read_all_again(&mut self) {
        let followed: Vec<Pid> = self.by_pid.keys().copied().collect();
        self.forget_all();
        for pid in followed {
            self.read(pid, Tid(pid.0));
        }
    }

    fn forget(&mut self, which: impl FnMut(&Pid, &mut Process) -> bool) {
        let forgotten: Vec<Pid> = self.by_pid.extract_if(which).map(|(pid, _)| pid).collect();
        for pid in forgotten {
            self.set_runtime(pid, None);
        }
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
