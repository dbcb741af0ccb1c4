//! Where an interpreter keeps what peeka reads.

/// Each offset is into the struct named above its group.
#[derive(Clone, Copy, Debug)]
pub struct PythonLayout {
    // _PyRuntimeState
    pub first_interpreter: u16,
    // PyInterpreterState
    pub next_interpreter: u16,
    pub first_thread: u16,
    pub gil: Gil,
    // PyThreadState
    pub next_thread: u16,
    pub thread_id: u16,
    /// The pointer to the struct that has `current_frame`, unless the thread's state has it.
    pub frame_holder: Option<u16>,
    pub current_frame: u16,
    // A frame
    pub previous_frame: u16,
    pub code: u16,
    // PyCodeObject
    pub name: u16,
    pub file: u16,
    pub first_line: u16,
    // A string
    pub string_length: u16,
    pub string_state: u16,
    pub ascii_text: u16,
    pub wide_text: u16,

    pub calls: Calls,
    /// Whether a lock's waiters each sleep on a semaphore of their own.
    pub parks: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Gil {
    InRuntime(u16),
    /// Each interpreter points to its own, or to the main one's.
    OfInterpreter(u16),
}

/// Each native call of the interpreter runs some frames, and keeps a struct on the native stack.
/// That struct's address tells where among the native frames they belong.
#[derive(Clone, Copy, Debug)]
pub enum Calls {
    /// The thread's state points to the `current` call's struct, and each to the `outer` one's.
    OneFrameEach { current: u16, outer: u16 },
    /// The struct is the frame holder, and a call's outermost frame has a flag.
    Flagged { flag: u16, outer: u16 },
    /// The struct is a frame of no function, with an owner of at least `first_marker`.
    Marked { owner: u16, first_marker: u8 },
}
