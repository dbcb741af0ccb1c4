//! A user stack that is unwound and has no names yet.

use std::sync::Arc;

use super::LinkAddress;
use super::binary::Binary;
use super::perf_map::PerfMap;
use super::program::ProgramAlias;
use super::python::function::PythonFunction;

/// A place in a process's code, which can be named after the process is gone.
#[derive(Clone)]
pub enum Place {
    File(Arc<Binary>, LinkAddress),
    /// Memory of no file, as a JIT compiler makes it.
    Anonymous(Arc<PerfMap>, u64),
    Python(Box<PythonFunction>),
}

#[derive(Default)]
pub struct UserStack {
    /// The leaf comes first.
    pub(super) places: Vec<Place>,
    pub(super) whole: bool,
    pub(super) program_alias: Option<ProgramAlias>,
}

impl UserStack {
    pub fn is_whole(&self) -> bool {
        self.whole
    }

    /// The user stack of a thread that has nothing but its kernel stack.
    pub fn none() -> Self {
        Self { whole: true, ..Self::default() }
    }
}
