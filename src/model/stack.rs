//! Named stacks, and the samples that carry them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Activity, Nanos, Tid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layer {
    Kernel,
    Native,
    /// A function of a language that a runtime executes, such as an interpreter.
    Managed,
    /// Native code of such a runtime, if its functions can be read.
    Runtime,
}

/// One call in a stack. Its strings are untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Demangled; `libc.so.6+0x85f16` where no symbol covers the address.
    pub name: String,
    /// Whether `name` is a symbol's.
    pub named: bool,
    pub layer: Layer,
    /// The path of the binary, as its process sees it.
    pub module: String,
    pub file: Option<String>,
    /// The line that is executing.
    pub line: Option<u32>,
    /// The line on which the function is defined.
    pub definition_line: Option<u32>,
    /// It was compiled into the next frame.
    pub inlined: bool,
    /// Of the binary, in hexadecimal.
    pub build_id: Option<String>,
}

impl Frame {
    /// A named function of which nothing else is known.
    pub fn new(name: String, layer: Layer, module: String) -> Self {
        Self {
            name,
            named: true,
            layer,
            module,
            file: None,
            line: None,
            definition_line: None,
            inlined: false,
            build_id: None,
        }
    }
}

/// Tells the stacks of one capture apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub u32);

/// A source makes each distinct stack once, so stacks compare by id. One that nothing holds any
/// more may come back under a new id.
#[derive(Debug)]
pub struct Stack {
    pub id: StackId,
    /// Leaf first, so kernel frames lead.
    pub frames: Vec<Arc<Frame>>,
    /// It was unwound to the thread's entry.
    pub whole: bool,
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// The stack of one wait, clipped to the capture. Its time is the wait's end: it follows the
/// thread's switch-in, or stands at the end of the capture.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitSample {
    pub tid: Tid,
    /// `None` if it was due and could not be taken.
    pub stack: Option<Arc<Stack>>,
    pub blocked_as: Activity,
    pub blocked: Nanos,
    /// [`Activity::Runnable`] or [`Activity::Throttled`].
    pub queued_as: Activity,
    pub queued: Nanos,
    /// The time that it stands for: its own length if waits that long are always sampled, else
    /// the sampling quantum, for the like waits that were passed over.
    pub weight: Nanos,
    /// The thread was still waiting when the capture ended.
    pub open: bool,
}

impl WaitSample {
    pub fn length(&self) -> Nanos {
        self.blocked + self.queued
    }

    /// For an open wait that has gone on as it was.
    pub fn prolong(&mut self, time: Nanos) {
        *(if self.queued == Nanos::ZERO { &mut self.blocked } else { &mut self.queued }) += time;
        self.weight += time;
    }
}

/// The stack of a running thread.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuSample {
    pub tid: Tid,
    /// `None` if it could not be taken.
    pub stack: Option<Arc<Stack>>,
}
