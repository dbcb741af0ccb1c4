//! A user stack that is unwound and has no names yet.

use std::sync::Arc;

use super::LinkAddress;
use super::binary::Binary;
use super::perf_map::PerfMap;
use super::program::ProgramAlias;

/// A place in a process's code, which can be named after the process is gone.
#[derive(Clone)]
pub enum Place {
    File(Arc<Binary>, LinkAddress),
    /// Memory of no file, as a JIT compiler makes it.
    Anonymous(Arc<PerfMap>, u64),
    /// A place in the file of a language runtime whose own frames can be read.
    Runtime(Arc<Binary>, LinkAddress),
    Managed(Arc<ManagedFunction>),
    /// Code that a runtime has generated for its own use, such as a stub, with its name.
    Generated(Arc<str>),
}

impl Place {
    pub fn is_in(&self, binary: &Arc<Binary>) -> bool {
        matches!(self, Self::File(own, _) if Arc::ptr_eq(own, binary))
    }
}

/// A function of a language that a runtime executes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ManagedFunction {
    /// What stands for the path of a binary in its frames: the language's name in brackets.
    pub module: &'static str,
    pub name: String,
    pub file: Option<String>,
    /// The line on which it is defined.
    pub first_line: Option<u32>,
    /// The line that is executing.
    pub line: Option<u32>,
    /// It was compiled into the next frame.
    pub inlined: bool,
}

#[derive(Default)]
pub struct UserStack {
    /// The leaf comes first.
    pub places: Vec<Place>,
    /// The stack pointer in each frame that the walk has pushed.
    pub stack_pointers: Vec<u64>,
    /// It reaches the thread's entry.
    pub whole: bool,
    /// The runtime's function that executes the language's code. A stack that has it, and no frame
    /// of the language, is not whole.
    pub(super) evaluator: Option<&'static str>,
    pub(super) program_alias: Option<ProgramAlias>,
}

impl UserStack {
    /// Adds the caller of the frames so far.
    pub fn push(&mut self, place: Place, stack_pointer: u64) {
        self.places.push(place);
        self.stack_pointers.push(stack_pointer);
    }

    /// Marks the frames in a runtime's own file.
    pub fn mark_runtime(&mut self, runtime: &Arc<Binary>, evaluator: &'static str) {
        self.evaluator = Some(evaluator);
        for place in &mut self.places {
            if let Place::File(binary, address) = place
                && Arc::ptr_eq(binary, runtime)
            {
                *place = Place::Runtime(Arc::clone(runtime), *address);
            }
        }
    }

    /// The user stack of a thread that has nothing but its kernel stack.
    pub fn none() -> Self {
        Self { whole: true, ..Self::default() }
    }
}
