//! Recognises CPython, and reads its frames. docs/python.md explains the method.

mod collector;
mod frames;
#[cfg(fuzzing)]
pub mod fuzz;
mod layout;
mod layouts;

use std::ops::Range;
use std::sync::Arc;

pub use self::collector::{Probe, ProbeKind};
pub(super) use self::frames::Code;
pub use self::layout::{Calls, Gil, Layout};
use super::binary::Binary;
use super::{LinkAddress, Memory};
use crate::model::{Frame, Layer};

/// Holds `_PyRuntime` and nothing else, from 3.10. Stripping leaves it.
const RUNTIME_SECTION: &str = ".PyRuntime";
/// Begins `_Py_DebugOffsets`, and so the runtime, from 3.13. The version follows.
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");
/// From 3.11 the runtime holds the main interpreter, and is far larger.
const RUNTIME_BYTES_IN_3_10: Range<u64> = 512..1024;
/// Structs change until the first release candidate.
const RELEASE_CANDIDATE: u8 = 0xc0;
/// Four words, then two pairs of a condition variable and a mutex.
const GIL_BYTES: usize =
    32 + 2 * (size_of::<libc::pthread_cond_t>() + size_of::<libc::pthread_mutex_t>());
const MAX_INTERPRETERS: usize = 16;

/// A binary that holds a Python interpreter.
pub(super) enum Build {
    Known { runtime: LinkAddress, layout: Layout },
    Unknown,
}

impl Build {
    pub fn of(binary: &Binary) -> Option<Self> {
        if binary.elf()?.section(RUNTIME_SECTION).is_some() {
            return Some(Self::recognise(binary).unwrap_or(Self::Unknown));
        }
        let is_named = binary.file_name().trim_start_matches("lib").starts_with("python");
        let is_older = is_named && binary.symbols().address_of("PyEval_EvalCode").is_some();
        is_older.then_some(Self::Unknown)
    }

    fn recognise(binary: &Binary) -> Option<Self> {
        let elf = binary.elf()?;
        let section = elf.section(RUNTIME_SECTION)?;
        let runtime = section.address;
        let word = |offset| elf.word(LinkAddress(runtime.0.checked_add(offset)?));
        let publishes = word(0)? == COOKIE;
        let minor = if publishes {
            minor_of(word(8)?)?
        } else if RUNTIME_BYTES_IN_3_10.contains(&section.size) {
            binary.symbols().address_of("PyIter_Send").map(|_| 10)?
        } else {
            minor_of(elf.word(binary.symbols().address_of("Py_Version")?)?)?
        };
        let published = |at| word(at as u64).filter(|_| publishes)?.try_into().ok();
        Some(Self::Known { runtime, layout: layouts::of(minor, published)? })
    }
}

/// From a number such as `sys.hexversion`.
fn minor_of(version: u64) -> Option<u8> {
    let [release, _, minor, major, ..] = version.to_le_bytes();
    (major == 3 && release >= RELEASE_CANDIDATE).then_some(minor)
}

/// The interpreter of one process, and of those that it forks.
pub struct Runtime {
    binary: Arc<Binary>,
    /// What the loader added to the binary's addresses.
    bias: u64,
    address: u64,
    pub layout: Layout,
}

impl Runtime {
    pub(super) fn in_binary(binary: &Arc<Binary>, bias: u64) -> Option<Self> {
        let &Build::Known { runtime, layout } = binary.python()? else { return None };
        let address = runtime.0.wrapping_add(bias);
        Some(Self { binary: Arc::clone(binary), bias, address, layout })
    }

    pub fn path(&self) -> &str {
        &self.binary.path
    }

    /// Of a member of `_PyRuntime`.
    pub fn address_of(&self, offset: u16) -> u64 {
        self.address.wrapping_add(offset.into())
    }

    /// The address of the GIL that `address` is in, if it is in one.
    pub fn gil_around(&self, address: u64, memory: &dyn Memory) -> Option<u64> {
        let is_around = |gil: &u64| address.wrapping_sub(*gil) < GIL_BYTES as u64;
        match self.layout.gil {
            Gil::InRuntime(at) => Some(self.address_of(at)).filter(is_around),
            Gil::OfInterpreter(at) => {
                self.interpreters(memory).filter_map(|each| field(memory, each, at)).find(is_around)
            }
        }
    }

    fn interpreters(&self, memory: &dyn Memory) -> impl Iterator<Item = u64> {
        let first = field(memory, self.address, self.layout.first_interpreter);
        list(memory, first, self.layout.next_interpreter).take(MAX_INTERPRETERS)
    }
}

fn field(memory: &dyn Memory, object: u64, offset: u16) -> Option<u64> {
    memory.word(object.wrapping_add(offset.into()))
}

/// The nodes of a linked list, which may be a ring if it is read as it changes.
fn list(memory: &dyn Memory, first: Option<u64>, next: u16) -> impl Iterator<Item = u64> {
    std::iter::successors(first, move |&node| field(memory, node, next))
        .take_while(|&node| node != 0)
}

/// Whether a stack shows the interpreter running a function, and no Python frame.
pub(super) fn lacks_frames(frames: &[Arc<Frame>]) -> bool {
    let evaluates =
        |f: &Arc<Frame>| f.layer == Layer::Interpreter && f.name == "_PyEval_EvalFrameDefault";
    frames.iter().any(evaluates) && frames.iter().all(|frame| frame.layer != Layer::Python)
}
