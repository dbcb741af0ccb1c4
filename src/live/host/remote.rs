//! Reads the memory of another process.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};

use crate::model::Tid;

/// `None` unless all of `bytes` is filled.
pub fn read(tid: Tid, address: u64, bytes: &mut [u8]) -> Option<()> {
    let (thread, len) = (nix::unistd::Pid::from_raw(tid.0), bytes.len());
    let remote = RemoteIoVec { base: address as usize, len };
    (process_vm_readv(thread, &mut [IoSliceMut::new(bytes)], &[remote]) == Ok(len)).then_some(())
}
