//! What the rest of peeka asks of a runtime.
//!
//! A runtime never touches BPF or a live process itself. It describes as data what the kernel must
//! be told and where probes belong, and it reads memory through [`Memory`].

use std::sync::Arc;

use super::probe::{LockFunctions, Probe};
use super::threads::ThreadReader;
use super::watch::Watcher;
use crate::model::{Contents, Pid};
use crate::symbols::{Binary, Cursor, LoadedBinary, Memory, Process, Snapshot, Step, UserStack};

pub trait Runtime: Sync {
    /// Recognises the runtime in a binary that a process has mapped. This is asked of every binary,
    /// so it must say no quickly.
    fn detect(&self, loaded: &LoadedBinary) -> Option<Arc<dyn RuntimeProcess>>;

    /// Where to count the acquisitions of its own locks, if this binary is the runtime.
    fn lock_functions(&self, _binary: &Binary) -> LockFunctions {
        LockFunctions::default()
    }

    /// The maps of its header in bpf/runtimes. They stay tiny unless stacks are taken.
    fn kernel_maps(&self) -> &[KernelMap] {
        &[]
    }
}

/// The runtime of one process, and of the processes that it forks.
pub trait RuntimeProcess: Send + Sync {
    /// Is offered each frame before the native unwinder, for the code that the runtime generates.
    /// It pushes any number of frames, and tells where the walk goes on. If the frame is not its
    /// own, it pushes nothing and returns `None`.
    fn walk(
        &self,
        _at: &Cursor,
        _snapshot: &Snapshot<'_>,
        _process: &Process,
        _stack: &mut UserStack,
    ) -> Option<Step> {
        None
    }

    /// After the walk, puts the language's frames among the native ones, and marks those that are the runtime's own.
    fn add_frames(&self, snapshot: &Snapshot<'_>, stack: &mut UserStack);

    /// Whether it reads names from the live process, and remembers them for after its exit. It is
    /// then shown the long waits of a command while they last.
    fn remembers_names(&self) -> bool {
        false
    }

    /// What looks at this target from time to time, if the events that are wanted need that.
    fn watcher(&self, _pid: Pid, _wanted: &Contents) -> Option<Box<dyn Watcher>> {
        None
    }

    /// What names a target's threads and their waits, if the runtime knows more than the kernel.
    fn thread_reader(&self) -> Option<Box<dyn ThreadReader>> {
        None
    }

    /// Whether it is too early to ask for its settings.
    fn is_starting(&self, _memory: &dyn Memory) -> bool {
        false
    }

    /// What its header in bpf/runtimes must know of this process.
    fn kernel_settings(&self, _memory: &dyn Memory) -> Option<KernelSettings> {
        None
    }

    /// The address of the runtime's global lock, if the futex at this address is part of that.
    fn global_lock_of(&self, _futex: u64, _memory: &dyn Memory) -> Option<u64> {
        None
    }

    /// Whether a collection stops only the thread that runs it. Then only those of the main thread
    /// count as pauses of the process.
    fn has_heap_per_thread(&self) -> bool {
        false
    }

    /// Where its garbage collections start and end. An error tells the user why they cannot be
    /// seen, as in `in /usr/bin/x: it has no symbols`.
    fn collector_probes(&self) -> Result<Vec<Probe>, String> {
        Ok(Vec::new())
    }
}

pub struct KernelMap {
    pub name: &'static str,
    pub entries: u32,
}

/// The value to store under the process's pid in a map.
pub struct KernelSettings {
    pub map: &'static str,
    pub value: Vec<u8>,
}
