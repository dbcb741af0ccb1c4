//! Which code each process has where.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::files::Files;
use super::perf_map::PerfMap;
use super::unwind::Place;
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
    parent: Option<Pid>,
    /// It was gone at the last sweep.
    gone: bool,
}

impl Process {
    fn new(pid: Pid, parent: Option<Pid>) -> Self {
        Self { regions: Arc::default(), perf_map: Arc::new(PerfMap::new(pid)), parent, gone: false }
    }

    pub(super) fn place(&self, address: u64) -> Option<Place> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        (address < region.end).then(|| match &region.binary {
            Some((binary, bias)) => {
                Place::File(Arc::clone(binary), LinkAddress(address.wrapping_sub(*bias)))
            }
            None => Place::Anonymous(Arc::clone(&self.perf_map), address),
        })
    }

    /// The variable at an address in .data or .bss, as `name` or `name+offset`.
    pub fn variable(&self, address: u64) -> Option<String> {
        let mut binaries = self.regions.values().filter_map(|region| region.binary.as_ref());
        let (name, offset) = binaries.find_map(|(binary, bias)| {
            let address = LinkAddress(address.wrapping_sub(*bias));
            binary.loads(address).then(|| binary.symbols().find(address))?
        })?;
        Some(if offset == 0 { name } else { format!("{name}+{offset}") })
    }

    fn map(&mut self, mapping: &Mapping, binary: Option<Arc<Binary>>) {
        let (start, end) = (mapping.range.start, mapping.range.end);
        let binary = binary.map(|binary| {
            let in_file = mapping.offset..mapping.offset.saturating_add(end - start);
            let linked_at = mapping.offset.wrapping_add(binary.code_displacement(in_file));
            (binary, start.wrapping_sub(linked_at))
        });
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
}

impl Processes {
    pub fn new(notices: Notices) -> Result<Self> {
        Ok(Self { by_pid: FxHashMap::default(), files: Files::new(notices.clone())?, notices })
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
                for (mapping, _) in mappings.iter().filter(|(_, executable)| *executable) {
                    self.mapped(pid, tid, mapping);
                }
            }
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                self.notices.add("User stacks of other users' processes need CAP_SYS_PTRACE.");
            }
            _ => {}
        }
    }

    pub fn forked(&mut self, parent: Pid, child: Pid) {
        match self.get(parent).map(|parent| Arc::clone(&parent.regions)) {
            Some(regions) => {
                self.by_pid.insert(child, Process { regions, ..Process::new(child, Some(parent)) })
            }
            None => self.by_pid.remove(&child),
        };
    }

    pub fn executed(&mut self, pid: Pid) {
        if let Some(process) = self.by_pid.get_mut(&pid) {
            *process = Process::new(pid, process.parent);
        }
    }

    pub fn mapped(&mut self, pid: Pid, tid: Tid, mapping: &Mapping) {
        if let Some(process) = self.by_pid.get_mut(&pid).filter(|_| !mapping.range.is_empty()) {
            process.map(mapping, self.files.get(mapping, tid, process.parent));
        }
    }

    /// Some changes were missed, so nothing that is known can be trusted.
    pub fn forget_all(&mut self) {
        self.by_pid.clear();
    }

    /// Forgets the processes that were already gone at the last sweep, and closes their files.
    pub fn sweep(&mut self) {
        self.files.close_unused();
        self.by_pid.retain(|pid, process| {
            let gone = !Path::new(&format!("/proc/{pid}")).exists();
            !(std::mem::replace(&mut process.gone, gone) && gone)
        });
    }
}
