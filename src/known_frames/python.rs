//! The uses to which Python puts its one kind of lock.

use super::lock_kind::LockKind;
use crate::model::{Frame, Layer, Stack};

/// The library's functions that await a signal by way of a lock, each by its file and its name.
const SIGNALS: [(LockKind, &str, &str); 6] = [
    (LockKind::Condvar, "/threading.py", "wait"),
    (LockKind::Join, "/threading.py", "join"),
    (LockKind::Join, "/threading.py", "_wait_for_tstate_lock"),
    (LockKind::Join, "/threading.py", "_shutdown"),
    (LockKind::Park, "/concurrent/futures/thread.py", "_worker"),
    (LockKind::Park, "/multiprocessing/queues.py", "get"),
];
/// Parts of the names of the interpreter's functions that acquire a lock, where it has names.
const LOCK_FUNCTIONS: [&str; 2] = ["lock_PyThread_acquire_lock", "rlock_acquire"];

/// What a semaphore that Python waits on stands for, if the stack tells.
pub fn use_of_semaphore(stack: &Stack) -> Option<LockKind> {
    let innermost = stack.frames.iter().position(|frame| frame.layer == Layer::Managed)?;
    let (callees, callers) = stack.frames.split_at(innermost);
    let interpreter_is_in = |part: &str| {
        callees.iter().any(|frame| frame.layer == Layer::Runtime && frame.name.contains(part))
    };
    // A multiprocessing lock is entered through a method of its own.
    let mut callers = callers.iter().filter(|frame| frame.layer == Layer::Managed);
    let caller = callers.find(|frame| !has_name(frame, "__enter__"))?;
    let signal = SIGNALS.iter().find(|(_, file, name)| {
        caller.file.as_ref().is_some_and(|own| own.ends_with(file)) && has_name(caller, name)
    });
    match signal {
        // A condition takes its lock again before it returns.
        Some(&(kind, ..)) if !interpreter_is_in("rlock_acquire") => Some(kind),
        _ if interpreter_is_in("SimpleQueue") => Some(LockKind::Park),
        _ => LOCK_FUNCTIONS.into_iter().any(interpreter_is_in).then_some(LockKind::PythonLock),
    }
}

/// Compares a function's name without its class.
fn has_name(frame: &Frame, name: &str) -> bool {
    frame.name.rsplit('.').next() == Some(name)
}
