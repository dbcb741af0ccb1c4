//! A thread's stack memory. It may hold secrets, so it is dropped once unwound, and cannot be
//! printed.

use std::cell::RefCell;
use std::io::IoSliceMut;
use std::ops::Range;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};

use crate::model::Tid;
use crate::symbols::Memory;

const PAGE_BYTES: usize = 4096;

/// The pieces that the kernel has copied.
#[derive(Default)]
pub struct Copied {
    /// The address of each, and its place in `bytes`.
    pieces: Vec<(u64, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Copied {
    pub fn add(&mut self, address: u64, bytes: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        match self.pieces.last_mut() {
            Some((last, place)) if last.wrapping_add(place.len() as u64) == address => {
                place.end = self.bytes.len();
            }
            _ => self.pieces.push((address, start..self.bytes.len())),
        }
    }
}

impl Memory for Copied {
    fn word(&self, address: u64) -> Option<u64> {
        self.pieces.iter().find_map(|(start, place)| {
            word_at(&self.bytes[place.clone()], address.checked_sub(*start)?)
        })
    }
}

/// The memory of a thread that is not running, read as the unwinder asks for it.
pub struct Remote {
    tid: Tid,
    /// The last page read, with its address.
    page: RefCell<(Option<u64>, [u8; PAGE_BYTES])>,
}

impl Remote {
    pub fn new(tid: Tid) -> Self {
        Self { tid, page: RefCell::new((None, [0; PAGE_BYTES])) }
    }
}

impl Memory for Remote {
    fn word(&self, address: u64) -> Option<u64> {
        let (cached, bytes) = &mut *self.page.borrow_mut();
        let start = address - address % PAGE_BYTES as u64;
        if *cached != Some(start) {
            let remote = RemoteIoVec { base: start as usize, len: PAGE_BYTES };
            let thread = nix::unistd::Pid::from_raw(self.tid.0);
            process_vm_readv(thread, &mut [IoSliceMut::new(bytes)], &[remote]).ok()?;
            *cached = Some(start);
        }
        word_at(bytes, address - start)
    }
}

fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    bytes.get(offset as usize..)?.first_chunk().copied().map(u64::from_ne_bytes)
}
