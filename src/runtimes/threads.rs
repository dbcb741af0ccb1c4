//! Asks a runtime about its threads, where the kernel knows too little of them.

use crate::model::{Address, Layout, Site, Tid};
use crate::symbols::Memory;

/// What a header in bpf/runtimes has put in place of a futex's value and memory.
pub type RawNote = [u32; 6];

/// Reads the threads of one target. An `own_tid` is of the target's own PID namespace.
pub trait ThreadReader: Send {
    /// The thread's whole name. `comm` is the one that the kernel has.
    fn name(&mut self, own_tid: Tid, comm: &str, memory: &dyn Memory) -> Option<String>;

    /// What a thread waits for, by what the kernel noted as it blocked.
    fn noted_wait(
        &mut self,
        waiter: Waiter,
        note: &RawNote,
        memory: &dyn Memory,
    ) -> Option<RuntimeWait>;

    /// What a thread waits for that is blocked now.
    fn present_wait(
        &mut self,
        waiter: Waiter,
        own_tid: Tid,
        memory: &dyn Memory,
    ) -> Option<RuntimeWait>;

    /// The name of a lock that was in an answer.
    fn lock_name(&self, lock: Address) -> Option<String>;
}

/// A thread that blocks.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub tid: Tid,
    pub site: Site,
    pub futex: Address,
}

/// What a wait on a futex is really for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeWait {
    Sleep,
    /// The end of a pause of the whole runtime.
    Pause,
    Object {
        /// The same for all who wait for it.
        address: Address,
        layout: Layout,
        /// As the target's own PID namespace numbers it.
        owner: Option<Tid>,
    },
}
