//! Names the call chains that perf has recorded, after their processes are gone.
//!
//! Such a file has only addresses, and what was mapped at them. The names come from this machine's
//! files and kernel, or from perf's cache in ~/.debug. Either may be another build than the one
//! that ran, and then gives wrong names. So each is used only if it is shown to be the same.

mod binaries;
mod kernel;
mod machine;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::perf_map::PerfMap;
use super::process::{LoadedBinary, Process};
use super::snapshot::{Memory, Registers, Snapshot};
use super::{Mapping, Notices, Place, UnnamedStack, UserStack, unwind};
use crate::model::{Pid, Stack};
use binaries::Binaries;
use kernel::RecordedKernel;
pub use machine::RecordedMachine;

/// Other threads may outlive a process's leader, so its mappings stay until so many more have left.
const KEPT_EXITED_PROCESSES: usize = 1024;

/// The functions in which a walk by frame pointers ends, if it gets to the start of its thread.
const THREAD_ENTRIES: [&str; 12] = [
    "_start",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "start_thread",
    "thread_start",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "runtime.goexit",
    "runtime.goexit.abi0",
];

pub fn is_thread_entry(function: &str) -> bool {
    THREAD_ENTRIES.contains(&function)
}

pub struct RecordedMapping {
    pub mapping: Mapping,
    pub build_id: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct RecordedChain {
    pub pid: Pid,
    /// The addresses of both parts begin at the leaf.
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
    /// What `--call-graph dwarf` records in place of the user's addresses.
    pub copy: Option<StackCopy>,
    /// The thread has a user stack, even if nothing here tells what is on it.
    pub is_user_thread: bool,
    /// It was taken as the thread left its CPU.
    pub is_wait: bool,
    /// Only the address of the sample itself was recorded.
    pub is_leaf_only: bool,
}

impl RecordedChain {
    /// What it takes in memory.
    pub fn bytes(&self) -> usize {
        let addresses = size_of_val(&self.kernel[..]) + size_of_val(&self.user[..]);
        size_of::<Self>() + addresses + self.copy.as_ref().map_or(0, |copy| copy.bytes.len())
    }
}

pub struct StackCopy {
    pub registers: Registers,
    /// The memory from the stack pointer up.
    pub bytes: Vec<u8>,
}

impl Memory for StackCopy {
    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.registers.sp())?).ok()?;
        self.bytes.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}

/// The address spaces of a recorded machine, as its changes are replayed.
#[derive(Default)]
pub struct RecordedStacks {
    notices: Notices,
    processes: FxHashMap<Pid, Process>,
    /// The oldest comes first.
    exited: VecDeque<Pid>,
    binaries: Binaries,
    kernel: RecordedKernel,
}

impl RecordedStacks {
    pub fn mapped(&mut self, pid: Pid, recorded: &RecordedMapping, machine: &RecordedMachine) {
        let mapping = &recorded.mapping;
        if mapping.range.is_empty() {
            return;
        }
        let binary = self.binaries.get(recorded, machine, &self.notices);
        let process = self.processes.entry(pid).or_insert_with(|| Process::new(pid, None));
        if binary.is_none() {
            process.perf_map.use_left_behind(|path| machine.open_left_behind(path));
        }
        process.map(mapping, binary.map(|binary| LoadedBinary::new(binary, mapping)));
    }

    pub fn kernel_mapped(&mut self, recorded: RecordedMapping) {
        self.kernel.mapped(recorded);
    }

    pub fn forked(&mut self, parent: Pid, child: Pid, machine: &RecordedMachine) {
        self.executed(child);
        if let Some(mut copy) = self.processes.get(&parent).cloned() {
            copy.perf_map = Arc::new(PerfMap::new(child));
            copy.perf_map.use_left_behind(|path| machine.open_left_behind(path));
            self.processes.insert(child, copy);
        }
    }

    pub fn executed(&mut self, pid: Pid) {
        if self.processes.remove(&pid).is_some() {
            self.exited.retain(|&exited| exited != pid);
        }
    }

    pub fn exited(&mut self, pid: Pid) {
        if self.processes.contains_key(&pid) {
            self.exited.push_back(pid);
        }
        if self.exited.len() > KEPT_EXITED_PROCESSES
            && let Some(oldest) = self.exited.pop_front()
        {
            self.processes.remove(&oldest);
        }
    }

    /// `None` if no frame of it is known.
    pub fn name(&mut self, chain: RecordedChain, machine: &RecordedMachine) -> Option<Arc<Stack>> {
        let user = match (self.processes.get(&chain.pid), &chain.copy) {
            (Some(process), Some(copy)) => unwind_copy(copy, process),
            _ if chain.user.is_empty() && !chain.is_user_thread => UserStack::none(),
            (Some(process), None) => place_addresses(&chain.user, process),
            (None, _) => UserStack::default(),
        };
        let user = UserStack { whole: user.whole && !chain.is_leaf_only, ..user };
        let stack = UnnamedStack { kernel: chain.kernel, user, waiting: chain.is_wait };
        let stack = self.kernel.name(stack, machine, &self.notices);
        (!stack.frames.is_empty()).then_some(stack)
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.list()
    }
}

fn unwind_copy(copy: &StackCopy, process: &Process) -> UserStack {
    let snapshot = Snapshot {
        registers: copy.registers,
        memory: copy,
        live_memory: copy,
        first_sp: 0,
        newborn: false,
        thread_pointer: 0,
        runtime_thread: None,
    };
    unwind(&snapshot, process, |_, _| None)
}

/// In code without frame pointers the kernel's walk goes astray. An address outside the process's
/// code shows that, and ends the stack.
fn place_addresses(addresses: &[u64], process: &Process) -> UserStack {
    let mut stack = UserStack::default();
    for (depth, address) in addresses.iter().enumerate() {
        // A return address may already be in the next function.
        let Some(place) = process.place(address.wrapping_sub(u64::from(depth > 0))) else { break };
        stack.places.push(place);
    }
    if let Some(Place::File(binary, address)) = stack.places.last() {
        let outermost = binary.symbols().find(*address);
        stack.whole = outermost.is_some_and(|(function, _)| is_thread_entry(&function));
    }
    stack
}
