//! Walks a snapshot from the leaf to the thread's entry.
//!
//! Each step uses the table of the binary that the address is in, and the frame pointer where
//! there is none. A return address outside the process's code ends the walk.

use std::sync::Arc;

use super::LinkAddress;
use super::binary::Binary;
use super::perf_map::PerfMap;
use super::process::Process;
use super::python::Code;
use super::snapshot::{Memory, RETURN, Registers, Snapshot};

const USUAL_DEPTH: usize = 32;
const MAX_DEPTH: usize = 1024;

/// A place in a process's code, which can be named after the process is gone.
#[derive(Clone)]
pub enum Place {
    File(Arc<Binary>, LinkAddress),
    /// Memory of no file, as a JIT compiler makes it.
    Anonymous(Arc<PerfMap>, u64),
    Python(Box<Code>),
}

/// A user stack, leaf first.
#[derive(Default)]
pub struct Calls {
    pub(super) places: Vec<Place>,
    pub(super) whole: bool,
}

impl Calls {
    pub fn is_whole(&self) -> bool {
        self.whole
    }

    /// Of a thread that has nothing but its kernel stack.
    pub fn none() -> Self {
        Self { places: Vec::new(), whole: true }
    }
}

/// One frame of the walk.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub registers: Registers,
    /// It was stopped at `pc`, rather than calling from just before it.
    pub interrupted: bool,
    /// On arm64 a frame pointer does not tell where its frame ends.
    pub sp_is_exact: bool,
}

pub(super) enum Step {
    To(Cursor),
    /// The thread began in this frame.
    Entry,
    Lost,
}

impl Cursor {
    pub fn returned(registers: Registers) -> Self {
        Self { registers, interrupted: false, sp_is_exact: true }
    }

    fn address(&self) -> u64 {
        self.registers.pc.wrapping_sub(u64::from(!self.interrupted))
    }

    pub fn by_frame_pointer(&self, memory: &dyn Memory) -> Step {
        let fp = self.registers.fp();
        let (Some(caller_fp), Some(address)) = (memory.word(fp), memory.word(fp.wrapping_add(8)))
        else {
            return Step::Lost;
        };
        let registers = self.registers.returning_to(address, fp.wrapping_add(16), caller_fp);
        let sp_is_exact = cfg!(target_arch = "x86_64");
        Step::To(Self { registers, interrupted: false, sp_is_exact })
    }

    /// The caller, if this function has no frame: a stub, or glibc's `clone` at its system call.
    fn without_frame(&self, memory: &dyn Memory) -> Option<Self> {
        let (callee, sp) = (self.registers, self.registers.sp());
        let (address, sp) = match cfg!(target_arch = "x86_64") {
            true => (memory.word(sp)?, sp.wrapping_add(8)),
            false => (callee.values[RETURN], sp),
        };
        Some(Self::returned(callee.returning_to(address, sp, callee.fp())))
    }
}

pub fn unwind(snapshot: &Snapshot<'_>, process: &Process) -> Calls {
    let mut calls = Calls { places: Vec::with_capacity(USUAL_DEPTH), whole: false };
    let mut stack_pointers = Vec::with_capacity(USUAL_DEPTH);
    let mut cursor = Cursor { registers: snapshot.registers, interrupted: true, sp_is_exact: true };
    while calls.places.len() < MAX_DEPTH
        && let Some(place) = process.place(cursor.address())
    {
        let step = match &place {
            Place::File(binary, address) => binary.step(*address, &cursor, snapshot.memory),
            _ => None,
        };
        let step = step.unwrap_or_else(|| step_without_table(&place, &cursor, snapshot, process));
        calls.places.push(place);
        stack_pointers.push(cursor.registers.sp());
        let position = |cursor: &Cursor| (cursor.registers.pc, cursor.registers.sp());
        match step {
            Step::To(caller) if position(&caller) != position(&cursor) => cursor = caller,
            _ => {
                calls.whole = matches!(step, Step::Entry);
                break;
            }
        }
    }
    if calls.places.iter().any(|place| matches!(place, Place::Anonymous(..))) {
        process.perf_map.open();
    }
    if let Some(python) = process.python() {
        python.add_frames(snapshot, &stack_pointers, &mut calls);
    }
    calls
}

fn step_without_table(
    place: &Place,
    at: &Cursor,
    snapshot: &Snapshot<'_>,
    process: &Process,
) -> Step {
    // Neither the loader's `_start` nor the start of a new thread is in glibc's tables.
    if at.registers.sp() == snapshot.first_sp {
        return Step::Entry;
    }
    if at.interrupted && matches!(place, Place::File(..)) {
        let caller = at.without_frame(snapshot.memory);
        if let Some(caller) = caller.filter(|caller| is_plausible(caller, process)) {
            return Step::To(caller);
        }
        if snapshot.newborn {
            return Step::Entry;
        }
    }
    at.by_frame_pointer(snapshot.memory)
}

/// Whether the word that was taken for a return address leads into a function with a table.
fn is_plausible(caller: &Cursor, process: &Process) -> bool {
    let Some(Place::File(binary, address)) = process.place(caller.address()) else { return false };
    // A pointer to a function is no return address.
    let target = LinkAddress(address.0.wrapping_add(1));
    binary.function_start(address).is_some() && binary.function_start(target) != Some(target)
}
