//! Reads one goroutine while the program runs.

use std::sync::Arc;

use super::code::Code;
use super::goroutine::{Goroutine, Status};
use super::layout::Layout;
use super::stack::{Frames, StackCopy};
use super::waits::{Parked, Wait};
use crate::model::{TaskState, Timestamp};
use crate::symbols::Memory;

/// A goroutine that moves during this many attempts to copy its stack is running.
const ATTEMPTS: usize = 3;

pub struct Reading {
    pub goroutine: Goroutine,
    pub entry: Arc<str>,
    pub wait: Wait,
    /// There are none if it is running.
    pub frames: Frames,
    pub time: Timestamp,
}

impl Reading {
    /// `goroutine` is what its fields were a moment ago. Returns `None` if it is unused by now, or
    /// is the runtime's own.
    pub fn take(
        memory: &dyn Memory,
        layout: &Layout,
        code: &mut Code,
        mut goroutine: Goroutine,
        time: Timestamp,
    ) -> Option<Self> {
        let mut attempts = 0;
        loop {
            if goroutine.status == Status::Unused {
                return None;
            }
            let entry = code.entry_name(code.link_address(goroutine.entry))?;
            if goroutine.status == Status::Running || attempts == ATTEMPTS {
                let wait = TaskState::Running.into();
                return Some(Self { goroutine, entry, wait, frames: Frames::default(), time });
            }
            // The copy is of one instant only if the goroutine is afterwards as it was before.
            let stack = StackCopy::read(memory, &goroutine);
            let afterwards = Goroutine::read(memory, &layout.goroutine, goroutine.address)?;
            if afterwards != goroutine {
                goroutine = afterwards;
                attempts += 1;
                continue;
            }
            let frames = stack.as_ref().map(|stack| stack.walk(code, &goroutine));
            let frames = frames.unwrap_or_default();
            let wait = match (goroutine.status, &stack) {
                (Status::Runnable, _) => TaskState::Runnable.into(),
                (Status::SystemCall, _) => TaskState::SystemCall.into(),
                (_, None) => TaskState::Other.into(),
                (_, Some(stack)) => {
                    Parked { goroutine: &goroutine, frames: &frames.list, stack, memory, layout }
                        .wait()
                }
            };
            return Some(Self { goroutine, entry, wait, frames, time });
        }
    }

    /// Whether a goroutine is still in the wait that this reading is of.
    pub fn still_holds_for(&self, goroutine: &Goroutine) -> bool {
        let is_waiting = goroutine.status == Status::Waiting && self.wait.state.is_off_thread();
        is_waiting && self.goroutine == *goroutine
    }
}
