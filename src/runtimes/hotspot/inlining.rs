//! Tells which inlined calls a running thread is in.
//!
//! By default a compiler notes them only at calls and at the checks for a safepoint. Between those,
//! the best witness is the point that the code can reach soonest. A loop that has no such check is
//! known by the test that guards it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::compiled::{Calls, Compiled, DebugPoint};
use super::instructions::decode_at;
use super::methods::Methods;
use crate::symbols::{Flow, ManagedFunction, Memory};

const MAX_INSTRUCTIONS: usize = 512;
/// How far a loop may lie from the debug point before it.
const MAX_INSTRUCTIONS_BEFORE_LOOP: usize = 4096;
/// A failed test leads to a call within this many instructions.
const MAX_INSTRUCTIONS_AFTER_GUARD: usize = 12;
/// A compiler makes three loops of one: a short one before the main one, and one after it.
const LOOPS_BEFORE_LAST_PART: u32 = 2;

/// A place that the search has come to.
#[derive(Clone, Copy)]
struct Reached {
    address: u64,
    /// It is the return address of a call.
    after_call: bool,
    loops_left: u32,
}

impl Reached {
    /// Code that follows a loop may be of any other method. But a long loop is cut into strips, with
    /// a check of its own after each.
    fn is_witness(self) -> bool {
        self.loops_left == 0 || (self.loops_left == 1 && !self.after_call)
    }
}

/// With `-XX:+DebugNonSafepoints`, each point ends a stretch of code that has its calls.
pub fn noted_calls(
    compiled: &Compiled,
    address: u64,
    methods: &mut Methods,
    memory: &dyn Memory,
) -> Option<Calls> {
    let points = compiled.points(memory);
    let next = points.get(points.partition_point(|point| point.address <= address))?;
    compiled.calls_at(*next, methods, memory)
}

pub fn nearest_calls(
    compiled: &Compiled,
    address: u64,
    methods: &mut Methods,
    memory: &dyn Memory,
) -> Option<Calls> {
    let soonest = soonest_point(compiled, address, memory);
    if let Some((point, _)) = soonest.filter(|(_, reached)| reached.is_witness()) {
        return compiled.calls_at(point, methods, memory);
    }
    let points = compiled.points(memory);
    let earlier = points[..points.partition_point(|point| point.address <= address)].last();
    let start = earlier.map_or(compiled.entry, |point| point.address);
    if let Some(guard) = guard_of_loop(compiled, start..address, memory)
        && compiled.is_in_loop(guard, methods, memory)
    {
        return compiled.calls_at(guard, methods, memory);
    }
    let (later, _) = soonest?;
    let ahead = compiled.calls_at(later, methods, memory)?;
    let behind = compiled.calls_at(*earlier?, methods, memory)?;
    shared_calls(&ahead, &behind)
}

/// Where the last test in some code leads if it fails, unless another whole loop has followed it.
fn guard_of_loop(compiled: &Compiled, code: Range<u64>, memory: &dyn Memory) -> Option<DebugPoint> {
    let mut guard = None;
    let mut loops_since = 0;
    let mut address = code.start;
    for _ in 0..MAX_INSTRUCTIONS_BEFORE_LOOP {
        if address >= code.end {
            return guard.filter(|_| loops_since <= LOOPS_BEFORE_LAST_PART);
        }
        let instruction = decode_at(address, memory)?;
        if let Flow::Branch { target } = instruction.flow {
            if target <= address {
                loops_since += 1;
            } else if let Some(point) = dead_end(compiled, target, memory) {
                guard = Some(point);
                loops_since = 0;
            }
        }
        address = address.checked_add(instruction.length)?;
    }
    None
}

/// The point of the call to which some code leads straight, as that for a failed test does.
fn dead_end(compiled: &Compiled, mut address: u64, memory: &dyn Memory) -> Option<DebugPoint> {
    for _ in 0..MAX_INSTRUCTIONS_AFTER_GUARD {
        let instruction = decode_at(address, memory)?;
        address = address.checked_add(instruction.length)?;
        match instruction.flow {
            Flow::Next | Flow::Padding => {}
            Flow::Call { .. } => return compiled.point_at(address, memory),
            _ => return None,
        }
    }
    None
}

fn soonest_point(
    compiled: &Compiled,
    address: u64,
    memory: &dyn Memory,
) -> Option<(DebugPoint, Reached)> {
    let mut queue = VecDeque::from([Reached { address, after_call: false, loops_left: 0 }]);
    let mut seen = FxHashSet::default();
    while let Some(reached) = queue.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
        if let Some(point) = compiled.point_at(reached.address, memory) {
            return Some((point, reached));
        }
        let is_own = (compiled.entry..compiled.stubs).contains(&reached.address);
        if !is_own || !seen.insert(reached.address) {
            continue;
        }
        let Some(instruction) = decode_at(reached.address, memory) else { continue };
        let at = |address| Reached { address, after_call: false, ..reached };
        let next = at(reached.address.wrapping_add(instruction.length));
        match instruction.flow {
            Flow::Next | Flow::Padding => queue.push_back(next),
            Flow::Call { .. } => queue.push_back(Reached { after_call: true, ..next }),
            Flow::Jump { target } => queue.push_back(at(target)),
            Flow::Branch { target } => {
                let ends_loop = target <= reached.address;
                queue.push_back(Reached {
                    loops_left: next.loops_left + u32::from(ends_loop),
                    ..next
                });
                queue.push_back(at(target));
            }
            _ => {}
        }
    }
    None
}

/// The outer calls that both have. The line of the innermost is unknown if they differ in it.
fn shared_calls(one: &Calls, other: &Calls) -> Option<Calls> {
    let mut shared = Vec::new();
    for (one, other) in one.iter().rev().zip(other.iter().rev()) {
        if one.name != other.name {
            break;
        }
        if one.line != other.line {
            shared.push(Arc::new(ManagedFunction { line: None, ..ManagedFunction::clone(one) }));
            break;
        }
        shared.push(Arc::clone(one));
    }
    (!shared.is_empty()).then(|| shared.into_iter().rev().collect())
}
