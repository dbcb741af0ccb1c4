//! Recognises Node's V8, and reads its frames. docs/node.md explains the method.

mod code;
mod collector;
mod constants;
#[cfg(any(test, fuzzing))]
mod fixtures;
mod frames;
mod functions;
#[cfg(fuzzing)]
pub mod fuzz;
mod heap;
mod layout;
mod positions;
mod process;
mod scripts;
mod strings;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Once};

use self::constants::Constants;
use self::layout::{Layout, SUPPORTED};
use self::process::V8Process;
use super::interface::{Runtime, RuntimeProcess};
use crate::symbols::{Binary, LoadedBinary, Snapshot, UserStack};

pub struct V8;

impl Runtime for V8 {
    fn detect(&self, loaded: &LoadedBinary) -> Option<Arc<dyn RuntimeProcess>> {
        let constants = Constants::of(loaded.binary.elf()?)?;
        Some(match Layout::of(&constants) {
            Some(layout) => Arc::new(V8Process::new(loaded.clone(), layout)),
            None => {
                Arc::new(Unreadable { binary: Arc::clone(&loaded.binary), notice: Once::new() })
            }
        })
    }
}

/// A version or a build of V8 whose objects are not known.
struct Unreadable {
    binary: Arc<Binary>,
    notice: Once,
}

impl RuntimeProcess for Unreadable {
    /// One that is in no stack goes unmentioned.
    fn add_frames(&self, _: &Snapshot<'_>, stack: &mut UserStack) {
        if stack.places.iter().any(|place| place.is_in(&self.binary)) {
            self.notice.call_once(|| {
                self.binary.notices.add_if_few(format!(
                    "Stacks in {} have native frames only: JavaScript frames need {SUPPORTED}.",
                    self.binary.path
                ));
            });
        }
    }
}
