//! Finds the goroutines that hold a lock, or that empty a full channel, by their stacks.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::code::Code;
use super::reading::Reading;
use super::sections::{Section, SectionKind};
use super::stack::Frame;
use super::waits::Awaited;
use crate::model::TaskState;
use crate::symbols::Memory;

/// Of a larger frame, only the part next to the arguments is searched.
const MAX_FRAME_BYTES: u64 = 2048;
/// One search reads no more frames than this.
const MAX_FRAMES_READ: usize = 128;
/// No more waiters than this are asked where they wait.
const MAX_WAITERS: usize = 32;
const MAX_HOLDERS: usize = 16;

/// A lock or a full channel, and what its waiters tell of it.
pub struct Contended {
    pub awaited: Awaited,
    kind: SectionKind,
    address: u64,
    /// Only one goroutine at a time can hold it.
    is_exclusive: bool,
    /// The starts of the functions that the waiters are in.
    waiter_functions: FxHashSet<u64>,
    /// The calls of `Lock` that they are in, and the offsets that those add to a pointer.
    waiter_calls: FxHashSet<u64>,
    waiter_offsets: FxHashSet<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// It has passed the call at which others wait, though perhaps for another object's lock.
    SameCall,
    /// It is in a section whose code or frame has the address.
    Address,
}

pub struct Holders<'a> {
    pub readings: Vec<&'a Arc<Reading>>,
    pub evidence: Evidence,
}

impl Contended {
    /// `None` for what has no holder that stacks can tell.
    pub fn new(code: &mut Code, awaited: &Awaited, waiters: &[&Reading]) -> Option<Self> {
        let state = waiters.first()?.wait.state;
        let (kind, address) = match *awaited {
            Awaited::Lock { address } => (SectionKind::Locked, address),
            Awaited::Channel { address, .. } if state == TaskState::Send => {
                (SectionKind::Received, address)
            }
            _ => return None,
        };
        let mut contended = Self {
            awaited: awaited.clone(),
            kind,
            address,
            is_exclusive: state == TaskState::Mutex,
            waiter_functions: FxHashSet::default(),
            waiter_calls: FxHashSet::default(),
            waiter_offsets: FxHashSet::default(),
        };
        for frame in waiters.iter().take(MAX_WAITERS).flat_map(|waiter| &waiter.frames.list) {
            contended.waiter_functions.insert(frame.function.outline.code.start);
            let is_awaited =
                |section: &&Section| section.kind == kind && section.call.contains(&frame.address);
            if let Some(section) = sections_at(code, frame).iter().find(is_awaited) {
                contended.waiter_calls.insert(section.call.start);
                contended.waiter_offsets.extend(&section.offsets);
            }
        }
        Some(contended)
    }

    /// Those with the best evidence. A mutex that several seem to hold has none.
    pub fn holders<'a>(
        &self,
        code: &mut Code,
        memory: &dyn Memory,
        readings: impl Iterator<Item = &'a Arc<Reading>>,
    ) -> Option<Holders<'a>> {
        let search = Search::new(memory, memory);
        // One that waits on a condition has let go of the lock that it seems to hold.
        let candidates = readings.filter(|reading| {
            reading.wait.awaited.as_ref() != Some(&self.awaited)
                && (self.kind, reading.wait.state) != (SectionKind::Locked, TaskState::Condition)
        });
        let mut found = Vec::new();
        for reading in candidates {
            let evidence = self.evidence(code, &search, &reading.frames.list);
            found.extend(evidence.map(|evidence| (reading, evidence)));
        }
        let best = found.iter().map(|(_, evidence)| *evidence).max()?;
        let strongest = found.into_iter().filter(|(_, evidence)| *evidence == best);
        let readings: Vec<_> = strongest.map(|(reading, _)| reading).take(MAX_HOLDERS).collect();
        let must_be_alone = self.is_exclusive || best == Evidence::SameCall;
        (readings.len() == 1 || !must_be_alone).then_some(Holders { readings, evidence: best })
    }

    /// What shows that a goroutine with these frames is a holder.
    pub fn evidence(&self, code: &mut Code, search: &Search, frames: &[Frame]) -> Option<Evidence> {
        let mut best = None;
        for frame in frames {
            // A stage of a pipeline receives from one channel, and has the address of the next.
            let is_sender = self.kind == SectionKind::Received
                && self.waiter_functions.contains(&frame.function.outline.code.start);
            for section in sections_at(code, frame) {
                if section.kind != self.kind || is_sender || !section.contains(frame.address) {
                    continue;
                }
                if self.is_argument_of(section, code, search, frame) {
                    return Some(Evidence::Address);
                }
                if self.waiter_calls.contains(&section.call.start) {
                    best = Some(Evidence::SameCall);
                }
            }
        }
        best
    }

    fn is_argument_of(
        &self,
        section: &Section,
        code: &Code,
        search: &Search,
        frame: &Frame,
    ) -> bool {
        let globals = section.globals.iter().map(|&global| code.in_process(global));
        if globals.clone().any(|global| global == self.address) {
            return true;
        }
        let mut pointers = search.words_of(frame);
        pointers.extend(globals.filter_map(|global| search.variables.word(global)));
        if self.kind == SectionKind::Received {
            return pointers.contains(&self.address);
        }
        // The frame may have the address of the lock, or that of a struct around it. A struct's other
        // locks lie at such addresses too, so the section must add the offset that the waiters add.
        let mut offsets = section.offsets.clone();
        offsets.retain(|offset| self.waiter_offsets.contains(offset));
        if section.offsets.is_empty() || !offsets.is_empty() {
            offsets.push(0);
        }
        pointers.iter().any(|&pointer| offsets.contains(&self.address.wrapping_sub(pointer)))
    }
}

/// The runtime and the locks themselves hold nothing of the program's.
fn sections_at<'a>(code: &mut Code, frame: &'a Frame) -> &'a [Section] {
    let function = &frame.function;
    let is_lock = function.outline.name.contains("sync.(*Mutex)")
        || function.outline.name.contains("sync.(*RWMutex)");
    if function.outline.is_in_runtime() || is_lock { &[] } else { code.sections_of(function) }
}

/// The memory in which addresses are looked for.
pub struct Search<'a> {
    stacks: &'a dyn Memory,
    variables: &'a dyn Memory,
    frames_read: Cell<usize>,
}

impl<'a> Search<'a> {
    pub fn new(stacks: &'a dyn Memory, variables: &'a dyn Memory) -> Self {
        Self { stacks, variables, frames_read: Cell::new(0) }
    }

    /// The function's local variables and its arguments.
    fn words_of(&self, frame: &Frame) -> Vec<u64> {
        self.frames_read.set(self.frames_read.get() + 1);
        if self.frames_read.get() > MAX_FRAMES_READ {
            return Vec::new();
        }
        let argument_bytes = u64::from(frame.function.outline.argument_bytes).min(MAX_FRAME_BYTES);
        let local_bytes = (frame.arguments - frame.sp).min(MAX_FRAME_BYTES);
        let length = (local_bytes + argument_bytes) as usize;
        let bytes = self.stacks.bytes(frame.arguments - local_bytes, length).unwrap_or_default();
        bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
    }
}
