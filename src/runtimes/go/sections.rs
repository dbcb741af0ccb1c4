//! Finds the parts of a function that run while it holds a lock, or after it has received from a
//! channel.
//!
//! A `sync.Mutex` does not record its owner. But a goroutine whose stack has a frame between a
//! `Lock` and its `Unlock` holds some lock, and the instructions before that `Lock` tell which.

use std::ops::Range;

use super::roles::Role;
use crate::symbols::{Flow, InlinedCode, ListedInstruction};

/// A call's argument is computed within this many instructions before it.
const ARGUMENT_INSTRUCTIONS: usize = 12;
/// A function with more calls than this that begin a section is generated code.
const MAX_SECTIONS: usize = 32;
/// Where the semaphore of its readers is in a `RWMutex`.
pub const READER_SEMAPHORE: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    Locked,
    Received,
}

/// Its addresses are link addresses.
#[derive(Debug)]
pub struct Section {
    pub kind: SectionKind,
    /// The call that begins it.
    pub call: Range<u64>,
    /// The variables that may be the call's argument, or point to it.
    pub globals: Vec<u64>,
    /// The offsets, other than 0, of the fields that may be its argument.
    pub offsets: Vec<u64>,
    /// In order.
    code: Vec<Range<u64>>,
}

impl Section {
    pub fn contains(&self, address: u64) -> bool {
        let index = self.code.partition_point(|code| code.end <= address);
        self.code.get(index).is_some_and(|code| code.contains(&address))
    }
}

/// `callees` has the role of the function that each instruction calls. `inlined` is asked only if
/// the function takes a lock.
pub fn find(
    listing: &[ListedInstruction],
    callees: &[Role],
    inlined: impl FnOnce() -> Option<Vec<InlinedCode>>,
) -> Vec<Section> {
    let locks = callees.iter().any(|&callee| kind_begun_by(callee) == Some(SectionKind::Locked));
    let unlocks = locks.then(inlined).flatten().map(|inlined| unlocks(listing, callees, &inlined));
    let sections = callees.iter().enumerate().filter_map(|(call, &callee)| {
        let kind = kind_begun_by(callee)?;
        let ends = match kind {
            SectionKind::Locked => unlocks.as_deref()?,
            SectionKind::Received => &[],
        };
        let mut section = Section {
            kind,
            call: extent(&listing[call]),
            globals: Vec::new(),
            offsets: Vec::new(),
            code: reached_from(listing, call, ends),
        };
        add_arguments(&mut section, &listing[..call], callee);
        Some(section)
    });
    sections.take(MAX_SECTIONS).collect()
}

fn kind_begun_by(callee: Role) -> Option<SectionKind> {
    match callee {
        Role::MutexLock | Role::WriteLock | Role::ReadLock => Some(SectionKind::Locked),
        Role::Receive | Role::Select => Some(SectionKind::Received),
        _ => None,
    }
}

fn extent(instruction: &ListedInstruction) -> Range<u64> {
    instruction.address..instruction.address.saturating_add(instruction.length)
}

/// For each instruction, whether it is part of unlocking. The usual path is inlined, with no call.
fn unlocks(listing: &[ListedInstruction], callees: &[Role], inlined: &[InlinedCode]) -> Vec<bool> {
    let mut unlocks: Vec<bool> = callees.iter().map(|&callee| callee == Role::Unlock).collect();
    for part in inlined.iter().filter(|part| Role::of(&part.name) == Role::Unlock) {
        let first = listing.partition_point(|each| each.address < part.code.start);
        let end = listing.partition_point(|each| each.address < part.code.end);
        unlocks[first..end.max(first)].fill(true);
    }
    unlocks
}

/// The code that can run after a call, up to any of `ends`. A deferred `Unlock` ends nothing.
fn reached_from(listing: &[ListedInstruction], call: usize, ends: &[bool]) -> Vec<Range<u64>> {
    let index_of = |address| listing.binary_search_by_key(&address, |each| each.address).ok();
    let mut is_reached = vec![false; listing.len()];
    let mut pending = vec![call + 1];
    while let Some(index) = pending.pop() {
        let is_end = index == call || ends.get(index) == Some(&true);
        if is_end || is_reached.get(index) != Some(&false) {
            continue;
        }
        is_reached[index] = true;
        match listing[index].flow {
            Flow::Next | Flow::Padding | Flow::SystemCall | Flow::Call { .. } => {
                pending.push(index + 1);
            }
            Flow::Jump { target } => pending.extend(index_of(target)),
            Flow::Branch { target } => {
                pending.push(index + 1);
                pending.extend(index_of(target));
            }
            Flow::IndirectJump | Flow::StubJump | Flow::Return | Flow::Trap => {}
        }
    }
    let mut code: Vec<Range<u64>> = Vec::new();
    for (instruction, _) in listing.iter().zip(is_reached).filter(|(_, is_reached)| *is_reached) {
        match code.last_mut() {
            Some(last) if last.end == instruction.address => last.end = extent(instruction).end,
            _ => code.push(extent(instruction)),
        }
    }
    code
}

fn add_arguments(section: &mut Section, before: &[ListedInstruction], callee: Role) {
    let is_no_call = |each: &&ListedInstruction| !matches!(each.flow, Flow::Call { .. });
    for instruction in before.iter().rev().take(ARGUMENT_INSTRUCTIONS).take_while(is_no_call) {
        let offset = instruction.addend.and_then(|addend| u64::try_from(addend).ok());
        section.globals.extend(instruction.global);
        section.offsets.extend(offset);
        // A reader passes the address of its semaphore, rather than that of the lock.
        if callee == Role::ReadLock {
            let of_lock = |value: u64| value.checked_sub(READER_SEMAPHORE);
            section.globals.extend(instruction.global.and_then(of_lock));
            section.offsets.extend(offset.and_then(of_lock));
        }
    }
    let is_inside_lock = |offset| callee == Role::ReadLock && offset == READER_SEMAPHORE;
    section.offsets.retain(|&offset| offset != 0 && !is_inside_lock(offset));
}
