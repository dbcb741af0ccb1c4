//! Recognises CPython, and reads its frames. docs/python.md explains the method.

pub(super) mod build;
mod collector;
mod frames;
pub(super) mod function;
#[cfg(fuzzing)]
pub mod fuzz;
mod gil;
mod layout;
mod layouts;
pub(super) mod runtime;

use std::sync::Arc;

pub use self::collector::{Probe, ProbeKind};
pub use self::layout::{Calls, Gil, PythonLayout};
pub use self::runtime::Runtime;
use crate::model::{Frame, Layer};

/// Whether a stack shows the interpreter running a function, and no Python frame.
pub(super) fn lacks_frames(frames: &[Arc<Frame>]) -> bool {
    let evaluates =
        |f: &Arc<Frame>| f.layer == Layer::Interpreter && f.name == "_PyEval_EvalFrameDefault";
    frames.iter().any(evaluates) && frames.iter().all(|frame| frame.layer != Layer::Python)
}
