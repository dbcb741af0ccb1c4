//! The few frames of a stack that tell an application's author where it is.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;

use super::java;
use super::layers::split_layers;
use super::libc::is_in_libc;
use crate::model::{Frame, Layer, Stack};

/// The beginnings of the file names of the C and C++ runtimes.
const RUNTIME_MODULES: [&str; 10] = [
    "libc.so",
    "libc.musl",
    "libc-",
    "libpthread",
    "ld-linux",
    "ld-musl",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "[vdso]",
];

/// The beginnings of the names of runtime functions that are linked into a program.
const RUNTIME_NAMES: [&str; 10] = [
    "std::",
    "core::",
    "alloc::",
    "__rust",
    "__gthread",
    "__libc_start",
    "runtime.",
    "runtime/internal/",
    "internal/",
    "syscall.",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Brief<'a> {
    /// The kernel function that the thread is in, beneath the scheduler's own.
    pub kernel: Option<&'a str>,
    /// The runtime's function that the application called comes first, and the application's own
    /// follow. A stack without user frames has the kernel's here.
    pub calls: Vec<&'a str>,
}

impl<'a> Brief<'a> {
    pub fn of(frames: &'a [Arc<Frame>]) -> Self {
        let (kernel, user) = split_layers(frames);
        let telling = kernel.iter().position(|frame| !is_scheduler(frame)).unwrap_or(0);
        let mut kernel = kernel[telling..].iter().map(|frame| &*frame.name);
        if user.is_empty() {
            return Self { kernel: None, calls: kernel.collect() };
        }
        let calls = match user.iter().position(|frame| !is_runtime(frame)) {
            Some(first_own) => {
                let (runtime, callers) = user.split_at(first_own);
                let called = runtime.iter().rfind(|frame| frame.named).or(runtime.last());
                let own = callers.iter().filter(|frame| !is_runtime(frame));
                called.into_iter().chain(own).map(|frame| &*frame.name).collect()
            }
            None => user.iter().map(|frame| &*frame.name).collect(),
        };
        Self { kernel: kernel.next(), calls }
    }
}

/// A hash of the functions that lead to a wait. It is the same whichever lines they are at, and whichever
/// way the kernel takes.
pub fn place_of(stack: &Stack) -> u64 {
    let mut hasher = FxHasher::default();
    let (kernel, user) = split_layers(&stack.frames);
    for frame in if user.is_empty() { kernel } else { user } {
        frame.name.hash(&mut hasher);
    }
    hasher.finish()
}

/// Leaves out the runtime's frames at the leaf, unless there are no others.
pub fn from_application(user: &[Arc<Frame>]) -> &[Arc<Frame>] {
    &user[user.iter().position(|frame| !is_runtime(frame)).unwrap_or(0)..]
}

/// `schedule`, `io_schedule`, `schedule_timeout` and the like say only that the thread waits.
fn is_scheduler(frame: &Frame) -> bool {
    frame.name.split(['_', '.']).any(|word| word == "schedule")
}

pub fn is_runtime(frame: &Frame) -> bool {
    let file_name = frame.module.rsplit('/').next().unwrap_or_default();
    let name = frame.name.trim_start_matches('<');
    frame.layer == Layer::Runtime
        || java::is_plumbing(frame)
        || frame.layer == Layer::Native
            && (name == "_start"
                || is_in_libc(frame)
                || RUNTIME_MODULES.iter().any(|module| file_name.starts_with(module))
                || RUNTIME_NAMES.iter().any(|prefix| name.starts_with(prefix)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures;

    fn brief(stack: &str) -> String {
        let stack = fixtures::stack(stack);
        let brief = Brief::of(&stack.frames);
        format!("[{}] {}", brief.kernel.unwrap_or_default(), brief.calls.join(" "))
    }

    #[test]
    fn keeps_the_application_and_the_call_that_it_made() {
        let c = "k:schedule < k:futex_wait < k:do_futex < c:libc.so.6+0x85f16 < \
                 c:pthread_cond_wait < take_job < main < c:__libc_start_main < _start";
        assert_eq!(brief(c), "[futex_wait] pthread_cond_wait take_job main");
        let rust = "c:syscall < std::sys::futex_wait < <std::sync::Mutex<T>>::lock < app::get < \
                    core::ops::FnOnce::call_once < app::main < std::rt::lang_start";
        assert_eq!(brief(rust), "[] <std::sync::Mutex<T>>::lock app::get app::main");
    }

    #[test]
    fn a_stack_without_application_frames_keeps_what_it_has() {
        assert_eq!(brief("k:schedule < k:worker_thread < k:kthread"), "[] worker_thread kthread");
        assert_eq!(brief("runtime.futex < runtime.mPark"), "[] runtime.futex runtime.mPark");
    }
}
