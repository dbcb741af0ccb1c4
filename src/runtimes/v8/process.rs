//! Walks the frames of V8's code in one process.

use std::sync::{Arc, Mutex};

use super::collector;
use super::frames::{Frame, FrameReader, Meaning};
use super::heap::Heap;
use super::layout::Layout;
use crate::runtimes::{Probe, RuntimeProcess};
use crate::symbols::{Cursor, LoadedBinary, Place, Process, Snapshot, Step, UserStack};

/// The builtin in which interpreted functions run.
const EVALUATOR: &str = "Builtins_InterpreterEntryTrampoline";
/// V8's builtins are one block of more than a megabyte in its file, which no unwind table covers.
const MIN_BUILTINS_BYTES: u64 = 512 << 10;
/// A builtin without a frame pushes no more than the registers.
const MAX_PUSHED_WORDS: usize = 64;
/// The outermost frame of the main thread lies this near to where its stack began.
const MAX_ENTRY_BYTES: u64 = 4096;
const LINK_REGISTER: usize = 30;

pub struct V8Process {
    loaded: LoadedBinary,
    layout: Layout,
    reader: Mutex<FrameReader>,
    stub_name: Arc<str>,
}

impl V8Process {
    pub fn new(loaded: LoadedBinary, layout: Layout) -> Self {
        Self { loaded, layout, reader: Mutex::default(), stub_name: "[V8 stub]".into() }
    }

    fn is_builtin(&self, place: &Place) -> bool {
        let Place::File(binary, address) = place else { return false };
        Arc::ptr_eq(binary, &self.loaded.binary)
            && binary.bytes_without_table_around(*address) >= MIN_BUILTINS_BYTES
    }

    fn is_c(&self, place: &Place) -> bool {
        matches!(place, Place::File(..)) && !self.is_builtin(place)
    }

    fn meaning_of(&self, frame: Frame, snapshot: &Snapshot<'_>) -> Meaning {
        let heap = Heap { memory: snapshot.live_memory, layout: &self.layout };
        let mut reader = self.reader.lock().expect("no holder panics");
        let meaning = reader.read(heap, frame, snapshot.memory);
        if std::mem::take(&mut reader.has_missed_memory) {
            self.loaded.binary.notices.add(
                "Some JavaScript functions are unknown: their process or thread had ended, or was \
                 closed to this user, when peeka came to read their names.",
            );
        }
        meaning
    }
}

/// The call of the nearest return address into compiled code, from code that may have no frame.
fn nearest_call(at: &Cursor, snapshot: &Snapshot<'_>, process: &Process) -> Option<u64> {
    let has_link_register = cfg!(target_arch = "aarch64") && at.interrupted;
    let linked = at.registers.numbered(LINK_REGISTER).filter(|_| has_link_register);
    let addresses = (at.registers.sp()..at.registers.fp()).step_by(8).take(MAX_PUSHED_WORDS);
    let pushed = addresses.filter_map(|address| snapshot.memory.word(address));
    let mut calls = linked.into_iter().chain(pushed).map(|word| word.wrapping_sub(1));
    calls.find(|&call| matches!(process.place(call), Some(Place::Anonymous(..))))
}

impl RuntimeProcess for V8Process {
    /// All of V8's builtins and compiled code keep the frame pointer.
    fn walk(
        &self,
        at: &Cursor,
        snapshot: &Snapshot<'_>,
        process: &Process,
        stack: &mut UserStack,
    ) -> Option<Step> {
        let place = process.place(at.address())?;
        let is_builtin = self.is_builtin(&place);
        if !is_builtin && !matches!(place, Place::Anonymous(..)) {
            return None;
        }
        // A builtin needs no frame to call C.
        let calls_c = stack.places.last().is_some_and(|callee| self.is_c(callee));
        let may_be_callers = at.interrupted || is_builtin && calls_c;
        let sp = at.registers.sp();
        let frame = Frame {
            sp,
            fp: at.registers.fp(),
            compiled_at: (!is_builtin).then(|| at.address()),
            may_be_callers,
            nearest_call: may_be_callers.then(|| nearest_call(at, snapshot, process)).flatten(),
        };
        let meaning = self.meaning_of(frame, snapshot);
        match meaning {
            _ if is_builtin => stack.push(place, sp),
            Meaning::Foreign => return None,
            Meaning::Internal => stack.push(Place::Generated(Arc::clone(&self.stub_name)), sp),
            Meaning::Calls(_) => {}
        }
        if let Meaning::Calls(calls) = meaning {
            for function in calls {
                stack.push(Place::Managed(function), sp);
            }
        }
        Some(at.by_frame_pointer(snapshot.memory))
    }

    /// In a thread without JavaScript, as in libuv's pool, Node's own frames are all that tells what
    /// goes on. The main thread has the same kind of frames whether it runs JavaScript or awaits work.
    fn add_frames(&self, snapshot: &Snapshot<'_>, stack: &mut UserStack) {
        let is_near_first_sp = |&sp: &u64| snapshot.first_sp.wrapping_sub(sp) <= MAX_ENTRY_BYTES;
        let is_main_thread = stack.stack_pointers.last().is_some_and(is_near_first_sp);
        if is_main_thread || stack.places.iter().any(|place| matches!(place, Place::Managed(_))) {
            stack.mark_runtime(&self.loaded.binary, EVALUATOR);
        }
    }

    fn remembers_names(&self) -> bool {
        true
    }

    fn has_heap_per_thread(&self) -> bool {
        true
    }

    fn collector_probes(&self) -> Result<Vec<Probe>, String> {
        collector::probes(&self.loaded).ok_or_else(|| {
            let path = &self.loaded.binary.path;
            format!("in {path}: it has no symbols for its collector; install its debug symbols")
        })
    }
}
