//! Derives the rule for one address.

use super::instruction::{Architecture, Code, Flow, SignalFrame};
use super::paths::Explorer;
use super::rule::{Caller, Rule, Value};
use super::state::State;

/// Where in its function a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// It was stopped before the instruction at this address.
    Interrupted { pc: u64 },
    /// It is in the call that ends at this address.
    Calling { return_address: u64 },
}

impl Position {
    /// The address of the next instruction that the frame will run.
    pub fn resumes_at(self) -> u64 {
        match self {
            Self::Interrupted { pc } => pc,
            Self::Calling { return_address } => return_address,
        }
    }

    /// An address that lies in the frame's function, even if its call is the last instruction.
    pub fn inside_function(self) -> u64 {
        match self {
            Self::Interrupted { pc } => pc,
            Self::Calling { return_address } => return_address.wrapping_sub(1),
        }
    }
}

/// A call instruction.
pub struct Call {
    pub target: Option<u64>,
}

/// `None` if the code does not tell.
pub fn rule(explorer: &mut Explorer<'_>, code: &dyn Code, position: Position) -> Option<Rule> {
    let architecture = explorer.architecture;
    if is_signal_return(architecture, code, position.resumes_at()) {
        return Some(Rule::Signal(interrupted_function(architecture)));
    }
    if let Some(caller) = by_epilogue(explorer, code, position) {
        return Some(Rule::Return(caller));
    }
    let state = find_prologue(explorer, position)?.state;
    if state.is_on_new_stack() {
        return Some(Rule::ThreadStart);
    }
    state.caller_at_end().map(Rule::Return)
}

/// The start of the function around an address, if a path leads from there to it.
pub fn function_start(explorer: &mut Explorer<'_>, address: u64) -> Option<u64> {
    find_prologue(explorer, Position::Interrupted { pc: address }).map(|prologue| prologue.start)
}

/// Follows the function to a return, which shows where its caller is.
fn by_epilogue(explorer: &mut Explorer<'_>, code: &dyn Code, position: Position) -> Option<Caller> {
    let mut state = State::new(explorer.architecture);
    if let Position::Calling { return_address } = position {
        let call = call_before(explorer.architecture, code, return_address)?;
        let never_resumes = call.target.is_some_and(|target| !explorer.may_return(target));
        if never_resumes || explorer.survey.is_called(return_address) {
            return None;
        }
        state.pass_call();
    }
    explorer.find(position.resumes_at(), state, |visit| match visit.instruction.flow {
        Flow::Return | Flow::StubJump => visit.state.caller_at_start(),
        _ => None,
    })
}

/// A path from the start of a function to a position in it.
struct Prologue {
    start: u64,
    /// The state at the position.
    state: State,
}

/// Finds where the function began, and follows it to the position.
fn find_prologue(explorer: &mut Explorer<'_>, position: Position) -> Option<Prologue> {
    let address = position.inside_function();
    let survey = explorer.survey;
    survey.possible_starts_before(address).find_map(|start| {
        let is_called = survey.is_called(start);
        if !is_called && !looks_like_start(explorer, start) {
            return None;
        }
        let mut state = explorer.find(start, State::new(explorer.architecture), |visit| {
            let is_there = address.wrapping_sub(visit.address) < visit.instruction.length;
            is_there.then(|| visit.state.clone())
        })?;
        if !is_called && !state.is_on_new_stack() && undoes_earlier_frame(explorer, start) {
            return None;
        }
        if matches!(position, Position::Calling { .. }) {
            state.pass_call();
        }
        Some(Prologue { start, state })
    })
}

/// Whether the code at `start` builds a frame before its first call, as a prologue does. Code that
/// makes no call needs no frame, so that is a function only if something takes its address.
fn looks_like_start(explorer: &mut Explorer<'_>, start: u64) -> bool {
    let at_first_call = explorer.find(start, State::new(explorer.architecture), |visit| {
        let Flow::Call { target } = visit.instruction.flow else { return None };
        let starts_thread = target.is_none() && visit.state.is_on_new_stack();
        Some(starts_thread || visit.state.has_built_frame())
    });
    at_first_call.unwrap_or_else(|| explorer.survey.is_referenced(start))
}

/// Whether some path from `start` takes more off the stack than it puts there. Then `start` lies
/// inside a function, and what looked like a prologue only pushes an argument.
fn undoes_earlier_frame(explorer: &mut Explorer<'_>, start: u64) -> bool {
    let state = State::new(explorer.architecture);
    explorer.find(start, state, |visit| visit.state.is_above_start().then_some(())).is_some()
}

/// The call instruction that ends at an address, if one does.
pub fn call_before(architecture: &Architecture, code: &dyn Code, end: u64) -> Option<Call> {
    architecture.call_lengths.iter().find_map(|&length| {
        let start = end.checked_sub(length)?;
        let instruction = (architecture.decode)(&code.bytes(start..end), start)?;
        match instruction.flow {
            Flow::Call { target } if instruction.length == length => Some(Call { target }),
            _ => None,
        }
    })
}

/// Whether this is one of the two instructions to which signal handlers return.
pub fn is_signal_return(architecture: &Architecture, code: &dyn Code, address: u64) -> bool {
    let SignalFrame { load_number, system_call, .. } = architecture.signal_frame;
    load_number.iter().any(|&load| {
        let expected = [load, system_call].concat();
        let starts = [address, address.wrapping_sub(load.len() as u64)];
        let end = |start: u64| start.saturating_add(expected.len() as u64);
        starts.into_iter().any(|start| code.bytes(start..end(start)) == expected)
    })
}

/// The registers that the kernel has saved in a signal frame.
fn interrupted_function(architecture: &Architecture) -> Caller {
    let SignalFrame { registers_offset, registers, .. } = architecture.signal_frame;
    let saved = |index: usize| {
        Value::of(architecture.stack_pointer).plus(registers_offset + 8 * index as i64).loaded()
    };
    // On both architectures the stack pointer is the last of them.
    let sp = saved(registers.len() - 1);
    let pc = saved(registers.len());
    let registers = registers.iter().enumerate().map(|(index, &number)| (number, saved(index)));
    Caller { pc, sp, registers: registers.collect() }
}
