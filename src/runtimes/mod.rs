//! What is particular to each language: its frames, its locks and its pauses.
//!
//! A runtime is an interpreter or a virtual machine, whose functions the native unwinder cannot
//! name. Each has a folder here that implements the traits of [`interface`]. CONTRIBUTING.md tells
//! how to add one.

pub mod go;
pub mod hotspot;
mod interface;
mod probe;
pub mod python;
mod threads;
pub mod v8;
mod watch;

use std::sync::Arc;

pub use self::interface::{Runtime, RuntimeProcess};
pub use self::probe::{Probe, ProbeKind};
pub use self::threads::{RawNote, RuntimeWait, ThreadReader, Waiter};
pub use self::watch::{Look, Sighting, Watcher};
use crate::symbols::{self, LoadedBinary};

/// Every runtime that peeka can read.
pub const RUNTIMES: &[&dyn Runtime] = &[&go::Go, &hotspot::HotSpot, &python::Python, &v8::V8];

/// The processes that are followed, each with its runtime if it has one.
pub type Processes = symbols::Processes<Arc<dyn RuntimeProcess>>;

/// Returns the runtime that a process has just loaded, if this binary is one.
pub fn detect(loaded: &LoadedBinary) -> Option<Arc<dyn RuntimeProcess>> {
    RUNTIMES.iter().find_map(|runtime| runtime.detect(loaded))
}
