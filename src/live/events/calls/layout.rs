//! Tells which of a C library's primitives the memory around a futex looks like.
//!
//! A match is only a likeness. The analysis trusts it once it knows whose code made the call.

use crate::live::bpf::abi::types;
use crate::model::{FutexOperation, Layout};

const FUTEX_TID_MASK: u32 = 0x3fff_ffff;
const FUTEX_WAITERS: u32 = 0x8000_0000;

/// The bits of a glibc mutex's word below its priority ceiling.
const MUTEX_STATE_MASK: u32 = (1 << 19) - 1;
const MUTEX_CONTENDED: u32 = 2;
/// All bits that a glibc mutex's kind may have.
const MUTEX_KIND_MASK: u32 = 0x3f3;
const MUTEX_ROBUST: u32 = 16;
/// glibc's mark, in a mutex or a semaphore, that other processes may use it.
const PROCESS_SHARED: u32 = 128;
/// What an rwlock's word holds while its waiters wait for a writer.
const RWLOCK_WRITE_HELD: u32 = 3;
/// What the word of a plain musl mutex holds in place of its owner.
const MUSL_HELD: u32 = libc::EBUSY as u32;

/// Returns the primitive, with the tid in its owner's field or else 0.
pub fn recognise(
    operation: FutexOperation,
    shared: bool,
    call: &types::call,
) -> Option<(Layout, u32)> {
    let [word, ..] = call.memory;
    if operation == FutexOperation::LockPi {
        return Some((Layout::Mutex, word & FUTEX_TID_MASK));
    }
    if let Some(owner) = glibc_mutex_owner(operation, shared, call) {
        return Some((Layout::Mutex, owner));
    }
    if operation == FutexOperation::Wait {
        return musl_mutex_owner(call).map(|owner| (Layout::MuslMutex, owner));
    }
    if let Some(writer) = rwlock_writer(call) {
        Some((Layout::RwLock, writer))
    } else if is_semaphore(shared, call) {
        Some((Layout::Semaphore, 0))
    } else {
        // The kernel clears a word at a thread's exit, and wakes it as a shared futex. That word
        // holds the thread's id, or from glibc 2.43 a small number for its state.
        let is_join = shared && call.value != 0 && word == call.value;
        is_join.then_some((Layout::Join, 0))
    }
}

fn is_count(word: u32) -> bool {
    (1..1 << 16).contains(&word)
}

fn glibc_mutex_owner(operation: FutexOperation, shared: bool, call: &types::call) -> Option<u32> {
    let [word, _, owner, users, kind] = call.memory;
    // glibc waits with a bit set only to give a timeout. Rust always does.
    let is_its_call = operation == FutexOperation::Wait || call.timed != 0;
    if !is_its_call || kind & !MUTEX_KIND_MASK != 0 || (kind & PROCESS_SHARED != 0) != shared {
        return None;
    }
    let owner = if kind & MUTEX_ROBUST != 0 {
        (call.value & FUTEX_WAITERS != 0).then_some(word & FUTEX_TID_MASK)
    } else {
        (call.value & MUTEX_STATE_MASK == MUTEX_CONTENDED && is_count(users)).then_some(owner)
    };
    owner.filter(|&owner| owner != 0)
}

fn musl_mutex_owner(call: &types::call) -> Option<u32> {
    let [_, waiters, ..] = call.memory;
    let holder = call.value & !FUTEX_WAITERS;
    // A semaphore and a write-held rwlock have all of these bits set, or none.
    let is_mutex = call.value & FUTEX_WAITERS != 0 && (1..FUTEX_TID_MASK).contains(&holder);
    (is_mutex && is_count(waiters)).then_some(if holder == MUSL_HELD { 0 } else { holder })
}

/// glibc's rwlock has two futexes, which two words of padding follow. Readers and the first writer
/// wait on the first futex, and other writers on the second.
fn rwlock_writer(call: &types::call) -> Option<u32> {
    let [_, _, padding, from_second_futex, from_first_futex] = call.memory;
    let writer = if call.address.is_multiple_of(8) { from_first_futex } else { from_second_futex };
    (call.value == RWLOCK_WRITE_HELD && padding == 0 && writer != 0).then_some(writer)
}

fn is_semaphore(shared: bool, call: &types::call) -> bool {
    let [_, waiters, sharing, ..] = call.memory;
    call.value == 0 && is_count(waiters) && sharing == if shared { PROCESS_SHARED } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::FutexOperation::{Wait, WaitBitset};
    use super::*;

    fn wait_on(address: u64, memory: [u32; 5]) -> types::call {
        types::call { address, value: memory[0], memory, ..types::call::default() }
    }

    #[test]
    fn data_behind_a_rust_mutex_is_not_an_owner() {
        let call = wait_on(0x1000, [2, 0, 2, 8, 0]);
        assert_eq!(recognise(Wait, false, &call), Some((Layout::Mutex, 2)));
        assert_eq!(recognise(WaitBitset, false, &call), None);
    }

    #[test]
    fn the_sharing_flag_of_a_read_held_rwlock_is_not_its_writer() {
        assert_eq!(rwlock_writer(&wait_on(0x100c, [3, 0, 0, 0, 1])), None);
        let write_held = wait_on(0x100c, [3, 0, 0, 77, 1]);
        assert_eq!(recognise(WaitBitset, true, &write_held), Some((Layout::RwLock, 77)));
    }

    #[test]
    fn a_join_may_expect_a_small_number() {
        let robust_list = [0x5000_09a0, 0x7f12, 0x5000_09a0];
        for value in [2, 3, 4242] {
            let call = wait_on(0x1000, [value, 0, robust_list[0], robust_list[1], robust_list[2]]);
            assert_eq!(recognise(WaitBitset, true, &call), Some((Layout::Join, 0)));
        }
    }
}
