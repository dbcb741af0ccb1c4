//! Turns the kernel's account of a blocking system call (bpf/calls.h) into the model's.

mod layout;

use crate::live::bpf::abi::types;
use crate::live::host::remote;
use crate::model::{
    Address, Blocking, Call, Futex, FutexOperation, KernelLock, Layout, Pid, Thread, Tid,
};

type Memory = types::call_memory;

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
            Memory::MEMORY_OF_FUTEX => layout::recognise(operation, shared, raw),
            Memory::MEMORY_OF_GIL => Some((Layout::Gil, raw.memory[0])),
            Memory::MEMORY_OF_RUNTIME_LOCK => Some((Layout::RuntimeLock, 0)),
            _ => None,
        };
        let found = found.filter(|&(_, owner)| owner < TID_LIMIT);
        let owner = found.map(|(_, owner)| owner).filter(|&owner| owner != 0);
        Futex {
            pid,
            address: Address(raw.address),
            operation,
            value: raw.value,
            shared,
            timed: raw.timed != 0,
            layout: found.map(|(layout, _)| layout),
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
    if libc::c_long::from(raw.number) == libc::SYS_futex_waitv && raw.address != 0 {
        raw = first_of_vector(thread.tid, raw).unwrap_or(types::call { address: 0, ..raw });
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

/// The wait on the first futex in the argument of a target's `futex_waitv`.
fn first_of_vector(tid: Tid, raw: types::call) -> Option<types::call> {
    // struct futex_waitv has the value, the address and the flags.
    let mut entry = [[0; 8]; 3];
    remote::read(tid, raw.address, entry.as_flattened_mut())?;
    let [value, address, flags] = entry.map(u64::from_le_bytes);
    let operation = libc::FUTEX_WAIT_BITSET | flags as i32 & libc::FUTEX_PRIVATE_FLAG;
    Some(types::call { address, value: value as u32, operation: operation as u16, ..raw })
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
