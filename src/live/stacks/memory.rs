//! A thread's stack memory. It may hold secrets, so it is dropped once unwound, and cannot be
//! printed.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::live::host::remote;
use crate::model::{Pid, Tid};
use crate::symbols::Memory;

const PAGE_BYTES: usize = 4096;
const USUAL_STACK_BYTES: usize = 8192;
const MAX_CACHED_PAGES: usize = 4096;

/// The pieces that the kernel has copied.
#[derive(Default)]
pub struct Copied {
    /// The address of each, and its place in `bytes`.
    pieces: Vec<(u64, Range<usize>)>,
    bytes: Vec<u8>,
    /// The piece that was last read. They are read in much the order in which they were copied.
    last: Cell<usize>,
}

impl Copied {
    pub fn add(&mut self, address: u64, bytes: &[u8]) {
        let start = self.bytes.len();
        self.bytes.reserve(USUAL_STACK_BYTES.saturating_sub(start));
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
        (self.last.get()..self.pieces.len()).chain(0..self.last.get()).find_map(|index| {
            let (start, place) = &self.pieces[index];
            let word = word_at(&self.bytes[place.clone()], address.checked_sub(*start)?)?;
            self.last.set(index);
            Some(word)
        })
    }
}

/// The memory of a live process, read as it is asked for. Each page is read once, except in
/// reads that are longer than a page.
pub struct Remote {
    /// Any of its threads.
    pub tid: Tid,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl Remote {
    pub fn new(tid: Tid) -> Self {
        Self { tid, pages: RefCell::default() }
    }
}

impl Memory for Remote {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_ne_bytes(bytes))
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        if bytes.len() > PAGE_BYTES {
            return remote::read(self.tid, address, bytes);
        }
        let offset = (address % PAGE_BYTES as u64) as usize;
        let (in_page, beyond) = bytes.split_at_mut(bytes.len().min(PAGE_BYTES - offset));
        let mut pages = self.pages.borrow_mut();
        if pages.len() > MAX_CACHED_PAGES {
            pages.clear();
        }
        let start = address - offset as u64;
        let page = match pages.entry(start) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(place) => {
                let mut bytes = vec![0; PAGE_BYTES];
                remote::read(self.tid, start, &mut bytes)?;
                place.insert(bytes)
            }
        };
        in_page.copy_from_slice(&page[offset..offset + in_page.len()]);
        drop(pages);
        if beyond.is_empty() {
            return Some(());
        }
        self.read(start.checked_add(PAGE_BYTES as u64)?, beyond)
    }
}

/// The memory of a live process, with a system call for each read.
pub struct Uncached {
    /// Any of its threads.
    pub tid: Tid,
}

impl Memory for Uncached {
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_ne_bytes(bytes))
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        remote::read(self.tid, address, bytes)
    }
}

/// The memory of live processes, for one batch of samples.
#[derive(Default)]
pub struct Remotes(FxHashMap<Pid, Remote>);

impl Remotes {
    /// It is read through the process's first thread, as the thread of a sample may be gone by now.
    pub fn of(&mut self, pid: Pid) -> &Remote {
        self.0.entry(pid).or_insert_with(|| Remote::new(Tid(pid.0)))
    }
}

fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    bytes.get(offset as usize..)?.first_chunk().copied().map(u64::from_ne_bytes)
}
