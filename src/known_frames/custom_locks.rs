//! Recognises a program's own lock by the names of the functions that acquire it.

use std::sync::Arc;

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
    let path = function.split('(').next().unwrap_or_default();
    let own = path.rsplit("::").take(2).filter_map(|part| part.split('<').next());
    let words: Vec<String> = own.flat_map(words_of).collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
    let says_so = (has(&["lock", "rwlock", "mutex"]) && has(&["acquire", "slow", "contended"]))
        || (has(&["lock"]) && has(&["wait"]))
        || (has(&["monitor"]) && has(&["enter"]));
    // Python's events, queues and joins all go through a function that "acquires a lock".
    says_so && !has(&["cond", "condition", "condvar", "unlock", "under", "with", "py"])
}

/// Splits snake case and camel case, into lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut letters = name.chars().peekable();
    while let Some(letter) = letters.next() {
        if !letter.is_alphanumeric()
            || (letter.is_uppercase() && letters.peek().is_some_and(|next| next.is_lowercase()))
        {
            words.push(String::new());
        }
        if let (true, Some(word)) = (letter.is_alphanumeric(), words.last_mut()) {
            word.push(letter.to_ascii_lowercase());
        }
    }
    words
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
