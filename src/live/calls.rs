//! Turns the kernel's account of a blocking system call (bpf/calls.h) into the model's.

use super::abi::types;
use super::remote;
use crate::model::{
    Address, Blocking, Call, Futex, FutexOperation, KernelLock, Layout, Pid, Thread, Tid,
};

type Memory = types::call_memory;

const FUTEX_TID_MASK: u32 = 0x3fff_ffff;
const FUTEX_WAITERS: u32 = 0x8000_0000;
/// The bits of a glibc mutex's word below its priority ceiling.
const MUTEX_STATE_MASK: u32 = (1 << 19) - 1;
const MUTEX_CONTENDED: u32 = 2;
const MUTEX_ROBUST: u32 = 16;
/// All bits that a mutex's kind may have.
const MUTEX_KIND_MASK: u32 = 0x3f3;
const RWLOCK_WRITE_HELD: u32 = 3;
const SEMAPHORE_SHARED: u32 = 128;
/// LCB_F_READ and LCB_F_WRITE.
const CONTENTION_READS_OR_WRITES: u32 = 6;
const TID_LIMIT: u32 = 1 << 22;

/// An owner is still numbered as its own PID namespace numbers it, unless it holds a GIL.
pub fn blocking(tid: Tid, pid: Pid, raw: &types::call) -> Blocking {
    if u32::from(raw.number) == types::call_number::KERNEL_LOCK.0 {
        let has_readers = raw.value & CONTENTION_READS_OR_WRITES != 0;
        let kernel_lock = Some(KernelLock { address: Address(raw.address), has_readers });
        return Blocking { tid, call: Call::KernelLock, futex: None, kernel_lock };
    }
    let call = family(raw.number.into(), raw.operation.into());
    let operation = match i32::from(raw.operation) & libc::FUTEX_CMD_MASK {
        _ if call != Call::Futex || raw.address == 0 => None,
        libc::FUTEX_WAIT => Some(FutexOperation::Wait),
        libc::FUTEX_WAIT_BITSET => Some(FutexOperation::WaitBitset),
        libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 => Some(FutexOperation::LockPi),
        _ => None,
    };
    let futex = operation.map(|operation| {
        let shared = i32::from(raw.operation) & libc::FUTEX_PRIVATE_FLAG == 0;
        let found = match types::call_memory(raw.has_memory.into()) {
            Memory::MEMORY_OF_FUTEX => layout(operation, shared, raw),
            Memory::MEMORY_OF_GIL => Some((Layout::Gil, raw.memory[0])),
            Memory::MEMORY_OF_PYTHON_LOCK => Some((Layout::PythonLock, 0)),
            _ => None,
        };
        let owner = found.map(|found| found.1).filter(|owner| (1..TID_LIMIT).contains(owner));
        Futex {
            pid,
            address: Address(raw.address),
            operation,
            value: raw.value,
            shared,
            timed: raw.timed != 0,
            layout: found.map(|found| found.0).filter(|&layout| {
                owner.is_some()
                    || matches!(layout, Layout::Semaphore | Layout::Gil | Layout::PythonLock)
            }),
            owner: owner.map(|owner| Tid(owner as i32)),
        }
    });
    Blocking { tid, call, futex, kernel_lock: None }
}

/// What the thread in a listing is blocked in. A target's futex is read here, as the kernel reads
/// it at a switch.
pub fn listed(
    thread: &Thread,
    mut raw: types::call,
    gil_around: impl Fn(u64) -> Option<u64>,
) -> Option<Blocking> {
    let number = types::call_number(raw.number.into());
    if number == types::call_number::NO_CALL {
        return None;
    }
    if raw.address != 0 && number != types::call_number::KERNEL_LOCK && thread.is_target() {
        let mut memory = [[0; 4]; 5];
        let read = remote::read(thread.tid, raw.address, memory.as_flattened_mut());
        raw.has_memory = read.is_some().into();
        raw.memory = memory.map(u32::from_ne_bytes);
        if let Some(gil) = gil_around(raw.address) {
            (raw.address, raw.has_memory, raw.memory[0]) = (gil, Memory::MEMORY_OF_GIL.0 as u8, 0);
        }
    }
    Some(blocking(thread.tid, thread.pid?, &raw))
}

/// The primitive that the memory looks like, and the tid in it, or 0.
fn layout(operation: FutexOperation, shared: bool, raw: &types::call) -> Option<(Layout, u32)> {
    let [word, at_4, at_8, at_12, at_16] = raw.memory;
    let is_count = |word: u32| (1..1 << 16).contains(&word);
    let is_mutex_kind = at_16 & !MUTEX_KIND_MASK == 0;
    let is_robust = raw.value & FUTEX_WAITERS != 0 && is_mutex_kind && at_16 & MUTEX_ROBUST != 0;
    if operation == FutexOperation::LockPi || is_robust {
        Some((Layout::Mutex, word & FUTEX_TID_MASK))
    } else if raw.value & MUTEX_STATE_MASK == MUTEX_CONTENDED && is_mutex_kind && is_count(at_12) {
        // The owner, then the number of users, then the kind.
        Some((Layout::Mutex, at_8))
    } else if operation != FutexOperation::WaitBitset {
        None
    } else if raw.value == RWLOCK_WRITE_HELD && at_8 == 0 {
        // Writers wait on a word that is four bytes nearer to the owner than the readers' is.
        Some((Layout::RwLock, if at_12 == 0 { at_16 } else { at_12 }))
    } else if raw.value == 0 && is_count(at_4) && at_8 == if shared { SEMAPHORE_SHARED } else { 0 }
    {
        // The value, then the number of waiters.
        Some((Layout::Semaphore, 0))
    } else {
        // The kernel clears a thread's tid at its exit, and wakes it as a shared futex.
        (shared && raw.value > RWLOCK_WRITE_HELD && word == raw.value)
            .then_some((Layout::Join, word))
    }
}

#[expect(non_upper_case_globals, reason = "libc names them")]
fn family(number: libc::c_long, second_argument: libc::c_int) -> Call {
    use libc::*;
    match number {
        SYS_futex | SYS_futex_waitv => Call::Futex,
        SYS_nanosleep | SYS_clock_nanosleep => Call::Sleep,
        SYS_ppoll | SYS_pselect6 | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_uring_enter => {
            Call::Poll
        }
        #[cfg(target_arch = "x86_64")]
        SYS_poll | SYS_select | SYS_epoll_wait => Call::Poll,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_recvfrom
        | SYS_recvmsg | SYS_recvmmsg => Call::Read,
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendto
        | SYS_sendmsg | SYS_sendmmsg => Call::Write,
        SYS_accept | SYS_accept4 => Call::Accept,
        SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync => Call::Sync,
        SYS_flock => Call::FileLock,
        SYS_fcntl if [F_SETLKW, F_OFD_SETLKW].contains(&second_argument) => Call::FileLock,
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => Call::Child,
        #[cfg(target_arch = "x86_64")]
        SYS_vfork => Call::Child,
        SYS_rt_sigtimedwait | SYS_rt_sigsuspend => Call::Signal,
        #[cfg(target_arch = "x86_64")]
        SYS_pause => Call::Signal,
        _ => Call::Other,
    }
}
