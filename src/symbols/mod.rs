//! From registers and stack memory to named stacks. docs/stacks.md explains the method.
//!
//! [`Processes`] knows which file is mapped where, [`unwind`] turns a [`Snapshot`] into
//! [`Calls`], and [`Namer`] turns those into a [`crate::model::Stack`]. Only the last step can be
//! slow, and it needs neither the process nor its memory.

mod binary;
mod cfi;
mod debug_file;
mod dwarf;
mod elf;
mod files;
#[cfg(fuzzing)]
pub mod fuzz;
mod go;
mod interner;
mod kernel;
mod mapping;
mod namer;
mod notices;
mod perf_map;
mod process;
pub mod python;
mod snapshot;
mod status;
mod table;
mod unwind;
mod wait_sites;

pub use files::raise_open_file_limit;
pub use mapping::{FileId, Mapping};
pub use namer::{Namer, Trace};
pub use notices::Notices;
pub use process::Processes;
pub use snapshot::{Memory, Registers, Snapshot};
pub use status::status_of;
pub use unwind::{Calls, unwind};

const MAX_STRING_BYTES: usize = 64 << 10;

/// An address as a binary's own tables give it, before the loader moved it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(u64);

/// What a binary's tables tell of one call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Source {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    definition_line: Option<u32>,
}

/// The bytes from `offset` up to the next NUL, unless they are too many for any name.
fn c_string(table: &[u8], offset: usize) -> Option<&[u8]> {
    c_string_within(table, offset, MAX_STRING_BYTES)
}

fn c_string_within(table: &[u8], offset: usize, max_bytes: usize) -> Option<&[u8]> {
    let rest = table.get(offset..)?;
    Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(max_bytes + 1)])?])
}
