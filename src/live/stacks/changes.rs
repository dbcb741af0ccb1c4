//! The kernel's log of forks, execs and new code mappings. With it, a process can be unwound
//! even if it is gone before its first sample is read.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_mmap_page};

use crate::live::perf::pmu::{self, Scope};
use crate::model::{Cpu, Pid, Tid, Timestamp};
use crate::symbols::{FileId, Mapping};

/// For each CPU: the mappings of about 300 execs.
const BUFFER_BYTES: usize = 256 << 10;

const REFUSED: &str = "stacks need perf_event_open; run as root, or have CAP_PERFMON with \
                       kernel.perf_event_paranoid below 3";

pub enum Change {
    Forked {
        parent: Pid,
        child: Pid,
    },
    Executed {
        pid: Pid,
        comm: OsString,
    },
    Mapped(Pid, Tid, Mapping),
    /// A buffer has overflowed.
    Lost,
    /// A CPU was not logged for a moment, as it went offline or came online.
    Unlogged,
}

/// The changes that are made on one CPU, until it goes offline.
pub struct ChangeLog {
    buffer: Buffer,
}

impl ChangeLog {
    /// Returns `None` if the CPU is offline.
    pub fn open(cpu: Cpu) -> Result<Option<Self>> {
        let mut attributes = perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            config: perf::PERF_COUNT_SW_DUMMY.into(),
            sample_type: perf::PERF_SAMPLE_TIME.into(),
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_comm(1);
        attributes.set_task(1);
        attributes.set_sample_id_all(1);
        attributes.set_use_clockid(1);
        let event = match pmu::open(attributes, Scope::Cpu(cpu)) {
            Err(Errno::ENODEV) => return Ok(None),
            opened => opened.map_err(std::io::Error::from).context(REFUSED)?,
        };
        Ok(Some(Self { buffer: Buffer::map(event).context(REFUSED)? }))
    }

    pub fn drain(&mut self, take: &mut impl FnMut(Timestamp, Change)) {
        let bytes = self.buffer.take();
        let mut rest = bytes.as_slice();
        while let Some(size) = field(rest, 6).map(u16::from_ne_bytes) {
            let (record, after) = rest.split_at(size.into());
            if let Some((time, change)) = decode(record) {
                take(time, change);
            }
            rest = after;
        }
    }
}

fn field<const N: usize>(record: &[u8], offset: usize) -> Option<[u8; N]> {
    record.get(offset..)?.first_chunk().copied()
}

/// The layouts are those of perf_event_open(2). The time ends each record.
fn decode(record: &[u8]) -> Option<(Timestamp, Change)> {
    let (record, time) = record.split_last_chunk()?;
    let u32_at = |offset| field(record, offset).map(u32::from_ne_bytes);
    let u64_at = |offset| field(record, offset).map(u64::from_ne_bytes);
    let id_at = |offset| field(record, offset).map(i32::from_ne_bytes);
    let (misc, pid) = (u32::from(u16::from_ne_bytes(field(record, 4)?)), Pid(id_at(8)?));
    let change = match u32_at(0)? {
        perf::PERF_RECORD_FORK if id_at(12)? != pid.0 => {
            Change::Forked { parent: Pid(id_at(12)?), child: pid }
        }
        perf::PERF_RECORD_COMM if misc & perf::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            let comm = std::ffi::CStr::from_bytes_until_nul(record.get(16..)?).ok()?;
            Change::Executed { pid, comm: OsStr::from_bytes(comm.to_bytes()).into() }
        }
        perf::PERF_RECORD_MMAP2 => {
            let name = std::ffi::CStr::from_bytes_until_nul(record.get(72..)?).ok()?;
            let mapping = Mapping {
                range: u64_at(16)?..u64_at(16)?.checked_add(u64_at(24)?)?,
                offset: u64_at(32)?,
                file: FileId { device: (u32_at(40)?, u32_at(44)?), inode: u64_at(48)? },
                path: Mapping::path_in(name.to_bytes()),
            };
            Change::Mapped(pid, Tid(id_at(12)?), mapping)
        }
        perf::PERF_RECORD_LOST => Change::Lost,
        _ => return None,
    };
    Some((Timestamp(u64::from_ne_bytes(*time)), change))
}

/// A page of control words, then a ring of records.
struct Buffer {
    memory: MmapRaw,
    _event: OwnedFd,
}

impl Buffer {
    fn map(event: OwnedFd) -> std::io::Result<Self> {
        let size = procfs::page_size() as usize + BUFFER_BYTES;
        Ok(Self { memory: MmapOptions::new().len(size).map_raw(event.as_raw_fd())?, _event: event })
    }

    fn take(&mut self) -> Vec<u8> {
        let control = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: The mapping begins with this struct, and the kernel uses both words atomically.
        let (head, tail) = unsafe {
            let (head, tail) = (&raw mut (*control).data_head, &raw mut (*control).data_tail);
            (AtomicU64::from_ptr(head), AtomicU64::from_ptr(tail))
        };
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (start, size) = (from as usize % BUFFER_BYTES, (to - from) as usize);
        let before_wrap = size.min(BUFFER_BYTES - start);
        let ring = self.memory.as_ptr().wrapping_add(self.memory.len() - BUFFER_BYTES);
        // SAFETY: Both parts are in the ring, between tail and head, where the kernel does not write.
        let parts = unsafe {
            let part = std::slice::from_raw_parts;
            [part(ring.add(start), before_wrap), part(ring, size - before_wrap)]
        };
        let bytes = parts.concat();
        tail.store(to, Ordering::Release);
        bytes
    }
}
