//! Walks a snapshot from the leaf to the thread's entry.
//!
//! Each step uses the table of the binary that the address is in. Without a table it reads the
//! binary's instructions, and in code of no file it follows the frame pointer. A return address
//! outside the process's code ends the walk.

use super::LinkAddress;
use super::binary::Binary;
use super::cursor::{Cursor, Step};
use super::place::{Place, UserStack};
use super::process::Process;
use super::snapshot::Snapshot;

const USUAL_DEPTH: usize = 32;
const MAX_DEPTH: usize = 1024;
/// A dynamic loader that is run as a program drops its own arguments, which raises the stack.
const MAX_DROPPED_ARGUMENT_BYTES: u64 = 256;

/// `walk_generated` is offered each frame first. If it knows the code, it pushes one frame or more,
/// and tells where the walk goes on.
pub fn unwind(
    snapshot: &Snapshot<'_>,
    process: &Process,
    walk_generated: impl Fn(&Cursor, &mut UserStack) -> Option<Step>,
) -> UserStack {
    let mut stack = UserStack {
        places: Vec::with_capacity(USUAL_DEPTH),
        stack_pointers: Vec::with_capacity(USUAL_DEPTH),
        whole: false,
        evaluator: None,
        program_alias: process.program_alias.clone(),
    };
    let mut cursor = Cursor::interrupted(snapshot.registers);
    for _ in 0..MAX_DEPTH {
        let step = walk_generated(&cursor, &mut stack).unwrap_or_else(|| {
            let Some(place) = process.place(cursor.address()) else { return Step::Lost };
            let step = step(&place, &cursor, snapshot, process);
            stack.push(place, cursor.registers.sp());
            step
        });
        let position = |cursor: &Cursor| (cursor.registers.pc, cursor.registers.sp());
        match step {
            Step::To(caller) if position(&caller) != position(&cursor) => cursor = caller,
            _ => {
                stack.whole = matches!(step, Step::Entry);
                break;
            }
        }
    }
    if stack.places.iter().any(|place| matches!(place, Place::Anonymous(..))) {
        process.perf_map.open();
    }
    stack
}

fn step(place: &Place, at: &Cursor, snapshot: &Snapshot<'_>, process: &Process) -> Step {
    if let Place::File(binary, address) = place
        && let Some(step) = binary.step_by_table(*address, at, snapshot.memory)
    {
        return step;
    }
    // Neither the loader's `_start` nor the start of a new thread is in glibc's tables.
    if is_at_first_sp(at, snapshot) {
        return Step::Entry;
    }
    match place {
        Place::File(binary, address) => step_without_table(binary, *address, at, snapshot, process),
        _ => at.by_frame_pointer(snapshot.memory),
    }
}

fn step_without_table(
    binary: &Binary,
    address: LinkAddress,
    at: &Cursor,
    snapshot: &Snapshot<'_>,
    process: &Process,
) -> Step {
    let by_instructions = binary.step_by_instructions(address, at, snapshot.memory);
    match by_instructions {
        Some(Step::Entry) => return Step::Entry,
        Some(Step::To(caller)) if is_plausible(&caller, process) => return Step::To(caller),
        // On arm64 a program begins with a return address of zero, and jumps to its first function.
        Some(Step::To(caller)) if caller.registers.pc == 0 && is_at_first_sp(&caller, snapshot) => {
            return Step::Entry;
        }
        _ => {}
    }
    if at.interrupted && snapshot.newborn {
        return Step::Entry;
    }
    // In other code the register still holds some caller's frame pointer, and would skip frames.
    if binary.keeps_frame_pointers(address) {
        return at.by_frame_pointer(snapshot.memory);
    }
    if by_instructions.is_none() {
        binary.report_dead_end();
    }
    Step::Lost
}

/// Whether nothing lies above the frame but the arguments of the process.
fn is_at_first_sp(cursor: &Cursor, snapshot: &Snapshot<'_>) -> bool {
    cursor.registers.sp().wrapping_sub(snapshot.first_sp) <= MAX_DROPPED_ARGUMENT_BYTES
}

/// Whether the word that was taken for a return address is one, as far as the code can be read.
fn is_plausible(caller: &Cursor, process: &Process) -> bool {
    match process.place(caller.address()) {
        Some(Place::File(binary, address)) if !caller.interrupted => {
            binary.is_return_address(address.plus(1))
        }
        place => place.is_some(),
    }
}
