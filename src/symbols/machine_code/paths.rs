//! Follows the paths through a function, without running it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::instruction::{Architecture, Code, Flow, Instruction, MAX_INSTRUCTION_BYTES};
use super::rule::Value;
use super::state::State;
use super::survey::Survey;

/// The work that one frame may cost, in instructions. The code belongs to somebody else.
const MAX_STEPS: u32 = 50_000;
/// How deep calls are followed to learn whether a function returns.
const MAX_CALL_DEPTH: u32 = 6;
const BLOCK_BYTES: u64 = 4096;

pub struct Explorer<'a> {
    pub architecture: &'static Architecture,
    pub survey: &'a Survey,
    code: &'a dyn Code,
    /// The code that has been read, by its address.
    blocks: FxHashMap<u64, Vec<u8>>,
    /// Whether each function that has been examined may return.
    may_return: FxHashMap<u64, bool>,
    steps_left: u32,
    call_depth: u32,
}

/// An instruction on a path, and the state before it.
pub struct Visit<'a> {
    pub address: u64,
    pub instruction: &'a Instruction,
    pub state: &'a State,
}

struct Path {
    address: u64,
    state: State,
    /// The function that must return for the path to get here.
    awaits: Option<u64>,
}

impl<'a> Explorer<'a> {
    pub fn new(
        architecture: &'static Architecture,
        code: &'a dyn Code,
        survey: &'a Survey,
    ) -> Self {
        Self {
            architecture,
            survey,
            code,
            blocks: FxHashMap::default(),
            may_return: FxHashMap::default(),
            steps_left: MAX_STEPS,
            call_depth: 0,
        }
    }

    /// Visits each instruction that can be reached from `start`, until the visitor has an answer.
    ///
    /// Paths with fewer calls come first, as a call may never return to what follows it.
    pub fn find<T>(
        &mut self,
        start: u64,
        state: State,
        mut visitor: impl FnMut(&Visit<'_>) -> Option<T>,
    ) -> Option<T> {
        let mut sp_at_visited = FxHashMap::<u64, Value>::default();
        let mut paths = VecDeque::from([Path { address: start, state, awaits: None }]);
        while let Some(Path { address, mut state, awaits }) = paths.pop_front() {
            if sp_at_visited.contains_key(&address) || awaits.is_some_and(|f| !self.may_return(f)) {
                continue;
            }
            sp_at_visited.insert(address, state.sp());
            self.steps_left = self.steps_left.checked_sub(1)?;
            let Some(instruction) = self.decode(address) else { continue };
            let answer = visitor(&Visit { address, instruction: &instruction, state: &state });
            if answer.is_some() {
                return answer;
            }
            if instruction.effects.iter().try_for_each(|&effect| state.apply(effect)).is_none() {
                continue;
            }

            let next = address.wrapping_add(instruction.length);
            // No function runs on into another.
            let can_go_on = !self.survey.is_called(next);
            match instruction.flow {
                Flow::Next | Flow::Padding => {}
                Flow::SystemCall => state.pass_system_call(),
                Flow::Call { target } => {
                    if can_go_on {
                        state.pass_call();
                        paths.push_back(Path { address: next, state, awaits: target });
                    }
                    continue;
                }
                Flow::Jump { target } => {
                    paths.push_front(Path { address: target, state, awaits: None });
                    continue;
                }
                Flow::Branch { target } => match sp_at_visited.get(&target) {
                    // A loop that grows the stack page by page runs an unknown number of times.
                    Some(&sp) if sp != state.sp() && is_short_loop(target, address) => {
                        state.forget_sp();
                    }
                    Some(_) => {}
                    None => {
                        let state = state.clone();
                        paths.push_front(Path { address: target, state, awaits: None });
                    }
                },
                Flow::IndirectJump | Flow::StubJump | Flow::Return | Flow::Trap => continue,
            }
            if can_go_on {
                paths.push_front(Path { address: next, state, awaits: None });
            }
        }
        None
    }

    /// False only if it is certain that a function never returns, as `exit` does not.
    pub fn may_return(&mut self, function: u64) -> bool {
        if let Some(&known) = self.may_return.get(&function) {
            return known;
        }
        if self.call_depth >= MAX_CALL_DEPTH || self.decode(function).is_none() {
            return true;
        }
        // This answers for the function's calls to itself.
        self.may_return.insert(function, true);
        self.call_depth += 1;
        let way_out = self.find(function, State::new(self.architecture), |visit| {
            let leaves = match visit.instruction.flow {
                Flow::IndirectJump | Flow::StubJump => true,
                Flow::Return => visit.state.is_balanced() || visit.state.sp() == Value::Unknown,
                _ => false,
            };
            leaves.then_some(())
        });
        self.call_depth -= 1;
        let may_return = way_out.is_some() || self.steps_left == 0;
        self.may_return.insert(function, may_return);
        may_return
    }

    fn decode(&mut self, address: u64) -> Option<Instruction> {
        let start = address - address % BLOCK_BYTES;
        let end = start.saturating_add(BLOCK_BYTES + MAX_INSTRUCTION_BYTES as u64);
        let block = self.blocks.entry(start).or_insert_with(|| self.code.bytes(start..end));
        match block.get((address - start) as usize..) {
            Some(bytes) => (self.architecture.decode)(bytes, address),
            // A segment may begin in the middle of a block.
            None => (self.architecture.decode)(&self.code.bytes(address..end), address),
        }
    }
}

fn is_short_loop(start: u64, end: u64) -> bool {
    const MAX_BYTES: u64 = 64;
    end.wrapping_sub(start) <= MAX_BYTES
}
