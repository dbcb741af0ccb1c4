//! Reads the profiles that peeka and other profilers write.

mod amount;
mod contents;
mod folded;
mod measure;
mod pprof;
mod stacks;

use std::io::Read;

use anyhow::Result;

pub use self::amount::Amount;
pub use self::contents::Profile;
pub use self::measure::{Measure, Unit};
pub use self::stacks::{FunctionId, Functions, Origin, Stacks};

/// This much of a file's beginning is enough to tell its format.
pub const HEAD_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Folded,
    Pprof,
}

impl Format {
    /// Returns `None` for a file that is no profile. The head must not be compressed.
    pub fn of(head: &[u8]) -> Option<Self> {
        if folded::recognises(head) {
            Some(Self::Folded)
        } else if pprof::recognises(head) {
            Some(Self::Pprof)
        } else {
            None
        }
    }

    pub fn read(self, input: impl Read) -> Result<Profile> {
        match self {
            Self::Folded => folded::read(input),
            Self::Pprof => pprof::read(input),
        }
    }
}
