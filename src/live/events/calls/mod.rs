//! Turns the kernel's account of a blocking system call (bpf/calls.h) into the model's.

mod families;
mod layout;

use self::families::family;
pub use self::families::shapes;
use super::files;
use crate::live::bpf::abi::types;
use crate::live::host::remote;
use crate::model::{
    Address, Blocking, Call, FileKind, FileUse, Futex, FutexOperation, Inode, KernelLock, Layout,
    Pid, Site, Thread, Tid,
};

type Memory = types::call_memory;

/// LCB_F_READ and LCB_F_WRITE.
const CONTENTION_READS_OR_WRITES: u32 = 6;
const TID_LIMIT: u32 = 1 << 22;

/// An owner is still numbered as its own PID namespace numbers it, unless it holds a GIL.
pub fn blocking(tid: Tid, pid: Pid, raw: &types::call, file: &types::file_use) -> Blocking {
    let call = match types::call_number(raw.number.into()) {
        types::call_number::KERNEL_LOCK => return on_kernel_lock(tid, raw),
        types::call_number::IN_FAULT => Call::Fault,
        types::call_number::FROZEN => Call::Frozen,
        _ => family(raw.number.into(), raw.operation.into()),
    };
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
        let has_note = u32::from(raw.has_memory) == Memory::MEMORY_OF_RUNTIME_NOTE.0;
        let found = found.filter(|&(_, owner)| owner < TID_LIMIT);
        let owner = found.map(|(_, owner)| owner).filter(|&owner| owner != 0);
        Futex {
            pid,
            address: Address(raw.address),
            operation,
            value: if has_note { 0 } else { raw.value },
            shared,
            timed: raw.timed != 0,
            layout: found.map(|(layout, _)| layout),
            owner: owner.map(|owner| Tid(owner as i32)),
        }
    });
    Blocking { futex, site: Site(raw.site), file: files::used(file), ..Blocking::new(tid, call) }
}

fn on_kernel_lock(tid: Tid, raw: &types::call) -> Blocking {
    let has_readers = raw.value & CONTENTION_READS_OR_WRITES != 0;
    let guards = types::call_memory(raw.has_memory.into());
    let [low, high, device, ..] = raw.memory;
    let inode = Inode { device, number: u64::from(high) << 32 | u64::from(low) };
    let file = FileUse { inode, kind: FileKind::Stored, ..FileUse::default() };
    Blocking {
        kernel_lock: Some(KernelLock { address: Address(raw.address), has_readers }),
        file: (guards == Memory::MEMORY_OF_INODE_LOCK).then_some(file),
        is_mmap_lock: guards == Memory::MEMORY_OF_MMAP_LOCK,
        ..Blocking::new(tid, Call::KernelLock)
    }
}

/// What the thread in a listing is blocked in. A target's futex is read here, as the kernel reads
/// it at a switch.
pub fn listed(
    thread: &Thread,
    listing: &types::listing,
    gil_around: impl Fn(u64) -> Option<u64>,
) -> Option<Blocking> {
    let mut raw = listing.call;
    let number = types::call_number(raw.number.into());
    if number == types::call_number::NO_CALL {
        return None;
    }
    if libc::c_long::from(raw.number) == libc::SYS_futex_waitv && raw.address != 0 {
        raw = first_of_vector(thread.tid, raw).unwrap_or(types::call { address: 0, ..raw });
    }
    let is_futex = raw.shape == 0 && number != types::call_number::KERNEL_LOCK;
    if is_futex && raw.address != 0 && thread.is_target() {
        let mut memory = [[0; 4]; 5];
        let read = remote::read(thread.tid, raw.address, memory.as_flattened_mut());
        raw.has_memory = read.is_some().into();
        raw.memory = memory.map(u32::from_ne_bytes);
        if let Some(gil) = gil_around(raw.address) {
            (raw.address, raw.has_memory, raw.memory[0]) = (gil, Memory::MEMORY_OF_GIL.0 as u8, 0);
        }
    }
    Some(blocking(thread.tid, thread.pid?, &raw, &listing.file))
}

/// The wait on the first futex in the argument of a target's `futex_waitv`.
fn first_of_vector(tid: Tid, raw: types::call) -> Option<types::call> {
    // struct futex_waitv has the value, the address and the flags.
    let mut entry = [[0; 8]; 3];
    remote::read(tid, raw.address, entry.as_flattened_mut())?;
    let [value, address, flags] = entry.map(u64::from_le_bytes);
    let operation = libc::FUTEX_WAIT_BITSET | flags as i32 & libc::FUTEX_PRIVATE_FLAG;
    Some(types::call { address, value: value as u32, operation: operation as u8, ..raw })
}
