//! Reads a thread's Python frames, and puts them among its native ones.

use std::mem::take;
use std::sync::Arc;

use super::layout::Calls;
use super::process::{PythonProcess, field, list};
use crate::symbols::{ManagedFunction, Memory, Place, Snapshot, UserStack};

// As in bpf/runtimes/python.h.
const MAX_FRAMES: usize = 512;
const MAX_THREADS: usize = 4096;
const REFERENCE_FLAGS: u64 = 3;
const CONTROL_BLOCK_BYTES: u64 = 4096;

const MAX_STRING_BYTES: u64 = 1024;

/// One native call of the interpreter.
#[derive(Default)]
struct Evaluation {
    /// An address in its native frame.
    anchor: Option<u64>,
    /// Leaf first.
    functions: Vec<ManagedFunction>,
}

impl PythonProcess {
    pub(super) fn insert_functions(&self, snapshot: &Snapshot<'_>, stack: &mut UserStack) {
        let Some(thread) = snapshot.runtime_thread.or_else(|| self.find_thread(snapshot)) else {
            return;
        };
        let mut evaluations = vec![Evaluation::default()];
        let is_complete = self.read_frames(thread, snapshot.memory, &mut evaluations).is_some();

        let stack_pointers = &stack.stack_pointers;
        let mut native = take(&mut stack.places).into_iter();
        for Evaluation { anchor, functions } in evaluations {
            if functions.is_empty() {
                continue;
            }
            let mut extents = stack_pointers[stack_pointers.len() - native.len()..].windows(2);
            match anchor.and_then(|at| extents.position(|sp| (sp[0]..sp[1]).contains(&at))) {
                Some(callees) => stack.places.extend(native.by_ref().take(callees)),
                // They lie beyond what was unwound.
                None if !stack.whole => stack.places.extend(native.by_ref()),
                // Their place is unknown, so only what is certainly a callee stays.
                None => {
                    stack
                        .places
                        .extend(take(&mut native).take_while(|place| !place.is_in(&self.binary)));
                    stack.whole = false;
                }
            }
            stack.places.extend(functions.into_iter().map(|code| Place::Managed(Arc::new(code))));
        }
        // After a gap, the next native frame would pass for the caller.
        if is_complete || stack.places.is_empty() {
            stack.places.extend(native);
        }
        stack.whole &= is_complete;
    }

    /// As bpf/runtimes/python.h does, for a thread that the kernel has not sampled.
    fn find_thread(&self, snapshot: &Snapshot<'_>) -> Option<u64> {
        let (memory, layout) = (snapshot.memory, &self.layout);
        let is_ours = |&state: &u64| {
            let id = field(memory, state, layout.thread_id);
            id.is_some_and(|id| snapshot.thread_pointer.wrapping_sub(id) < CONTROL_BLOCK_BYTES)
        };
        let is_active = |&state: &u64| {
            let frame =
                self.holder(state, memory).and_then(|h| field(memory, h, layout.current_frame));
            let markers = usize::from(matches!(layout.calls, Calls::Marked { .. }));
            list(memory, frame, layout.previous_frame).nth(markers).is_some()
        };
        let mut states = self.interpreters(memory).filter_map(|interpreter| {
            let first = field(memory, interpreter, layout.first_thread);
            list(memory, first, layout.next_thread).take(MAX_THREADS).find(is_ours)
        });
        states.find(is_active)
    }

    fn holder(&self, thread: u64, memory: &dyn Memory) -> Option<u64> {
        self.layout.frame_holder.map_or(Some(thread), |at| field(memory, thread, at))
    }

    /// Adds to the last evaluation, and begins others. `None` if it cannot reach the outermost.
    fn read_frames(
        &self,
        thread: u64,
        memory: &dyn Memory,
        all: &mut Vec<Evaluation>,
    ) -> Option<()> {
        let layout = &self.layout;
        let holder = self.holder(thread, memory)?;
        let mut frame = field(memory, holder, layout.current_frame)?;
        all.last_mut()?.anchor = match layout.calls {
            Calls::OneFrameEach { current, .. } => field(memory, thread, current),
            Calls::Flagged { .. } => Some(holder),
            Calls::Marked { .. } => None,
        };
        for _ in 0..MAX_FRAMES {
            if frame == 0 {
                break;
            }
            let (this, evaluation) = (frame, all.last_mut()?);
            frame = field(memory, this, layout.previous_frame)?;
            if let Calls::Marked { owner, first_marker } = layout.calls
                && narrow_field(memory, this, owner)? as u8 >= first_marker
            {
                evaluation.anchor = Some(this);
                all.push(Evaluation::default());
                continue;
            }
            let code = field(memory, this, layout.code)? & !REFERENCE_FLAGS;
            // The interpreter's own stubs, such as the one around `__init__`, have no line.
            if let first_line @ 1.. = narrow_field(memory, code, layout.first_line)? as i32 {
                let text = |at| self.string(field(memory, code, at)?, memory);
                let (name, file) = (text(layout.name)?, text(layout.file)?);
                evaluation.functions.push(ManagedFunction {
                    module: "[python]",
                    name,
                    file: Some(file),
                    first_line: Some(first_line as u32),
                    ..ManagedFunction::default()
                });
            }
            let outer = match layout.calls {
                Calls::OneFrameEach { outer, .. } => outer,
                Calls::Flagged { flag, outer } if narrow_field(memory, this, flag)? as u8 != 0 => {
                    outer
                }
                _ => continue,
            };
            let anchor = evaluation.anchor.and_then(|anchor| field(memory, anchor, outer));
            all.push(Evaluation { anchor, functions: Vec::new() });
        }
        (frame == 0).then_some(())
    }

    /// `None` unless it has every mark of a `str`. One that is longer than its copy ends in `…`.
    fn string(&self, object: u64, memory: &dyn Memory) -> Option<String> {
        let layout = &self.layout;
        let state = narrow_field(memory, object, layout.string_state)?;
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        if !is_compact || !matches!((width, is_ascii), (1, _) | (2 | 4, false)) {
            return None;
        }
        let length = u32::try_from(field(memory, object, layout.string_length)?).ok()?;
        let start = if is_ascii { layout.ascii_text } else { layout.wide_text };
        // With the terminator.
        let size = (u64::from(length) + 1) * width;
        let offsets = (0..size.min(MAX_STRING_BYTES) as u16).step_by(8);
        let words = offsets.map_while(|at| field(memory, object.wrapping_add(start.into()), at));
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        let number = |unit: &[u8]| unit.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
        let mut units = bytes.chunks(width as usize).map(number);
        let character = |unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER);
        let mut text: String = units.by_ref().take(length as usize).map(character).collect();
        match units.next() {
            Some(0) => {}
            None if text.chars().count() == length as usize => {}
            None if !text.is_empty() => text.push('…'),
            _ => return None,
        }
        Some(text)
    }
}

/// A field that is less than a word, in the low bits.
fn narrow_field(memory: &dyn Memory, object: u64, offset: u16) -> Option<u64> {
    Some(field(memory, object, offset & !7)? >> (offset % 8 * 8))
}
