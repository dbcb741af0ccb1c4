//! Tells whether a futex belongs to the GIL, as bpf/runtimes/python_locks.h does in the kernel.
//!
//! The GIL is four words, then two pairs of a condition variable and a mutex. With glibc, every
//! futex of theirs lies in that struct. With musl, a condition variable has a list of its waiters,
//! and each waits on a word of its own node, which is on its stack.

use super::layout::Gil;
use super::process::{PythonProcess, field, list};
use crate::symbols::Memory;

const GIL_BYTES: usize =
    32 + 2 * (size_of::<libc::pthread_cond_t>() + size_of::<libc::pthread_mutex_t>());

/// Where each of the GIL's condition variables points to its newest waiter, with musl.
const MUSL_NEWEST_WAITERS: [u16; 2] = [32 + 8, 32 + 48 + 40 + 8];
/// Where a waiter's node points to the next newer one.
const MUSL_NEWER_WAITER: u16 = 0;
/// Where a waiter's node has its futex.
const MUSL_WAITER_FUTEX: u64 = 20;
const MAX_WAITERS: usize = 4096;

impl PythonProcess {
    /// The address of the GIL that the futex at `address` belongs to, if it belongs to one.
    pub fn gil_around(&self, address: u64, memory: &dyn Memory) -> Option<u64> {
        let newest_waiter = newest_musl_waiter(address, memory);
        let has_waiter = |gil: u64, waiter: u64| {
            MUSL_NEWEST_WAITERS.iter().any(|&at| field(memory, gil, at) == Some(waiter))
        };
        let is_its_futex = |&gil: &u64| {
            address.wrapping_sub(gil) < GIL_BYTES as u64
                || newest_waiter.is_some_and(|waiter| has_waiter(gil, waiter))
        };
        match self.layout.gil {
            Gil::InRuntime(at) => Some(self.address_of(at)).filter(is_its_futex),
            Gil::OfInterpreter(at) => {
                let interpreters = self.interpreters(memory);
                interpreters.filter_map(|each| field(memory, each, at)).find(is_its_futex)
            }
        }
    }
}

/// The head of the list that the futex is in, if it is that of a waiter's node.
fn newest_musl_waiter(futex: u64, memory: &dyn Memory) -> Option<u64> {
    let node = futex.checked_sub(MUSL_WAITER_FUTEX).filter(|node| node % 8 == 0);
    list(memory, node, MUSL_NEWER_WAITER).take(MAX_WAITERS).last()
}
