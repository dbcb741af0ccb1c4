//! Recognises a program's own lock by the names of the functions that acquire it.

use std::sync::Arc;

use super::words::Words;
use crate::model::Frame;

/// A program's own lock, which is built on a futex, a semaphore or a poll.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomLock {
    /// The outermost function whose name says that it acquires a lock.
    pub acquired_in: Arc<str>,
    /// That function and its caller, as in `XactLockTableWait in heap_update`.
    pub name: Arc<str>,
}

/// The first of these frames acquires a lock.
pub fn custom_lock(frames: &[&Frame]) -> CustomLock {
    let outermost = frames.iter().take_while(|frame| acquires(&frame.name)).count() - 1;
    let function = &frames[outermost].name;
    let name = match frames.get(outermost + 1) {
        Some(caller) => format!("{function} in {}", caller.name),
        None => function.clone(),
    };
    CustomLock { acquired_in: function.as_str().into(), name: name.into() }
}

/// Whether a function's name says that it waits for a lock, as `LWLockAcquire` does.
pub fn acquires(function: &str) -> bool {
    let words = Words::of(function);
    let has = |any| words.has(any);
    let says_so = (has(&["lock", "rwlock", "mutex"]) && has(&["acquire", "slow", "contended"]))
        || (has(&["lock"]) && has(&["wait"]))
        || (has(&["monitor"]) && has(&["enter"]));
    // Python's events, queues and joins all go through a function that "acquires a lock".
    says_so && !has(&["cond", "condition", "condvar", "unlock", "under", "with", "py"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_talk_of_locks_is_not_acquiring_one() {
        for name in [
            "wait_under_lock",
            "ObjectMonitor::wait",
            "PyThread_acquire_lock_timed",
            "Queue::wait_pop(std::unique_lock<std::mutex>&)",
            "wait_for_block",
            "clock_wait",
        ] {
            assert!(!acquires(name), "{name}");
        }
    }
}
