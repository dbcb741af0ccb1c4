//! From registers and stack memory to named stacks. docs/stacks.md explains the method.
//!
//! [`Processes`] knows which file is mapped where, [`unwind`] turns a [`Snapshot`] into
//! a [`UserStack`], and [`Symbolizer`] turns that into a [`crate::model::Stack`]. Only the last step
//! can be slow, and it needs neither the process nor its memory.

mod binary;
mod cfi;
mod cursor;
mod debug_file;
mod debuginfod;
mod dwarf;
mod elf;
mod files;
#[cfg(fuzzing)]
pub mod fuzz;
mod go;
mod interner;
mod kernel;
mod link_address;
mod machine_code;
mod mapping;
mod mini_debug_info;
mod notices;
mod packages;
mod perf_map;
mod place;
mod process;
mod program;
mod recorded;
mod root;
mod snapshot;
mod status;
mod stripped;
mod symbolizer;
mod table;
mod unwind;
mod wait_sites;

pub use binary::Binary;
pub use cursor::{Cursor, Step};
pub use debuginfod::{Debuginfod, Downloader};
pub use elf::{Elf, MAX_HEADER_BYTES};
pub use files::raise_open_file_limit;
pub use go::{GoFunction, InlinedCode};
pub use interner::Interner;
pub use link_address::LinkAddress;
pub use machine_code::{Effect, Flow, Instruction, ListedInstruction};
pub use machine_code::{decode_instruction, list_instructions};
pub use mapping::{FileId, Mapping};
pub use notices::Notices;
pub use place::{ManagedFunction, Place, UserStack};
pub use process::{LoadedBinary, Process, Processes};
pub use recorded::{RecordedChain, RecordedMachine, RecordedMapping, RecordedStacks};
pub use recorded::{StackCopy, is_thread_entry};
pub use snapshot::{Memory, Registers, Snapshot};
pub use status::status_of;
pub use symbolizer::{Symbolizer, UnnamedStack, is_scheduler_plumbing};
pub use table::source_name;
pub use unwind::unwind;

const MAX_STRING_BYTES: usize = 64 << 10;

/// What a binary's tables tell of one call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Source {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    definition_line: Option<u32>,
}

/// The bytes from `offset` up to the next NUL, unless they are too many for any name.
pub fn c_string(table: &[u8], offset: usize) -> Option<&[u8]> {
    c_string_within(table, offset, MAX_STRING_BYTES)
}

fn c_string_within(table: &[u8], offset: usize, max_bytes: usize) -> Option<&[u8]> {
    let rest = table.get(offset..)?;
    Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(max_bytes + 1)])?])
}
