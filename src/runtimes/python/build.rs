//! Recognises a CPython binary, and its version.

use std::ops::Range;

use super::layout::PythonLayout;
use super::layouts;
use crate::symbols::{Binary, LinkAddress};

/// Holds `_PyRuntime` and nothing else, from 3.10. Stripping leaves it.
const RUNTIME_SECTION: &str = ".PyRuntime";
/// Begins `_Py_DebugOffsets`, and so the runtime, from 3.13. The version follows.
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");
/// From 3.11 the runtime holds the main interpreter, and is far larger.
const RUNTIME_BYTES_IN_3_10: Range<u64> = 512..1024;
/// Structs change until the first release candidate.
const RELEASE_CANDIDATE: u8 = 0xc0;

/// A binary that holds a Python interpreter.
pub enum PythonBuild {
    Known { runtime: LinkAddress, layout: PythonLayout },
    Unknown,
}

impl PythonBuild {
    /// The symbols are asked for only if they are needed, as reading them takes time.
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
        let word = |offset| elf.word(runtime.plus(offset));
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
