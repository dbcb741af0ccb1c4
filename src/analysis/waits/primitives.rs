//! Tells what kind of thing a thread waits on, from its futex and from its stack.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::python;
use crate::known_frames::{FutexCaller, is_in_libc};
use crate::model::{Frame, Layer, Layout, Stack};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitive {
    Mutex,
    RwLock,
    /// The lock inside a `FILE`.
    Stdio,
    /// flock, or fcntl's record locks.
    File,
    KernelMutex,
    KernelRwsem,
    /// A program's own lock, known by the function that acquires it.
    Custom,
    Gil,
    /// `threading.Lock` or `RLock`.
    PythonLock,
    Semaphore,
    Condvar,
    Join,
    Barrier,
    Park,
    /// Nothing more is known.
    Futex,
}

/// The functions of runtimes that give a primitive away. In one frame, the first that fits counts.
const FUNCTIONS: [(Primitive, &[&str]); 7] = [
    (
        Primitive::Park,
        &[
            "parking_lot",
            "Parker",
            "thread::park",
            "Thread::park",
            "runtime.notesleep",
            "runtime.notetsleep",
            "runtime.semasleep",
        ],
    ),
    (
        Primitive::Condvar,
        &[
            "pthread_cond_",
            "cnd_wait",
            "g_cond_wait",
            "cnd_timedwait",
            "Condvar",
            "condition_variable",
        ],
    ),
    (
        Primitive::Mutex,
        &["pthread_mutex_", "mtx_lock", "mtx_timedlock", "::lock_contended", "runtime.lock2"],
    ),
    (Primitive::RwLock, &["pthread_rwlock_", "::read_contended", "::write_contended"]),
    (Primitive::Semaphore, &["sem_wait", "sem_timedwait", "sem_clockwait"]),
    (Primitive::Join, &["pthread_join", "pthread_clockjoin", "pthread_timedjoin", "thread::join"]),
    (Primitive::Barrier, &["pthread_barrier_wait", "gomp_barrier_wait", "gomp_team_barrier_wait"]),
];
const STDIO_FUNCTIONS: [&str; 10] =
    ["_IO_", "puts", "putc", "printf", "fwrite", "fflush", "fread", "fgets", "getc", "lockfile"];

/// A function this many calls above the C library is still part of the waiting.
const DEPTH: usize = 5;
/// What the word of glibc's, Rust's and Go's mutexes holds while someone waits.
pub const CONTENDED: u32 = 2;

impl Primitive {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::RwLock => "rwlock",
            Self::Stdio => "stdio",
            Self::File => "file",
            Self::KernelMutex => "kernel_mutex",
            Self::KernelRwsem => "kernel_rwsem",
            Self::Custom => "custom",
            Self::Gil => "gil",
            Self::PythonLock => "python_lock",
            Self::Semaphore => "semaphore",
            Self::Condvar => "condvar",
            Self::Join => "join",
            Self::Barrier => "barrier",
            Self::Park => "park",
            Self::Futex => "futex",
        }
    }

    /// What a futex's memory tells, if the code that made the call is known to lay it out so.
    pub fn of_layout(layout: Layout, caller: FutexCaller) -> Option<Self> {
        let (primitive, library) = match layout {
            Layout::Gil => return Some(Self::Gil),
            Layout::PythonLock => return Some(Self::PythonLock),
            Layout::Mutex => (Self::Mutex, FutexCaller::Glibc),
            Layout::RwLock => (Self::RwLock, FutexCaller::Glibc),
            Layout::Join => (Self::Join, FutexCaller::Glibc),
            Layout::Semaphore => (Self::Semaphore, FutexCaller::Glibc),
            Layout::MuslMutex => (Self::Mutex, FutexCaller::Musl),
        };
        (caller == library || caller == FutexCaller::Unknown).then_some(primitive)
    }

    /// Whether it only ever signals, and so is never held.
    pub fn is_signal(self) -> bool {
        matches!(self, Self::Condvar | Self::Join | Self::Barrier | Self::Park)
    }

    /// Whether it serves programs both as a lock and as a signal.
    pub fn is_ambiguous(self) -> bool {
        matches!(self, Self::Semaphore | Self::Futex)
    }

    pub fn is_in_kernel(self) -> bool {
        matches!(self, Self::KernelMutex | Self::KernelRwsem)
    }
}

impl Serialize for Primitive {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// What a waiter's stack tells.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub primitive: Option<Primitive>,
    pub caller: FutexCaller,
    /// The name of a [`Primitive::Custom`] lock: the function that acquires it, and its caller.
    pub custom: Option<Arc<str>>,
}

impl Reading {
    pub fn of(stack: &Stack) -> Self {
        let named: Vec<&Frame> = (stack.frames.iter().map(|frame| &**frame))
            .filter(|frame| frame.layer == Layer::Native && frame.named)
            .collect();
        // How many of the C library's frames have names depends on its debug symbols.
        let in_libc = named.iter().take_while(|frame| is_in_libc(frame)).count();
        let calls = named.iter().enumerate().skip(in_libc).filter(|(_, frame)| !frame.inlined);
        let near = calls.map(|(index, _)| index + 1).nth(DEPTH - 1).unwrap_or(named.len());
        let mut found = named[..near].iter().filter_map(|frame| primitive_of(frame));
        let primitive = match found.next() {
            // Java parks each thread on a condvar of its own.
            Some(Primitive::Condvar) if found.any(|outer| outer == Primitive::Park) => {
                Some(Primitive::Park)
            }
            innermost => innermost,
        };
        let may_be_pythons = matches!(primitive, None | Some(Primitive::Semaphore));
        let primitive = python::use_of_semaphore(stack).filter(|_| may_be_pythons).or(primitive);

        let is_plain_lock =
            primitive.is_some_and(|known| !known.is_signal() && !known.is_ambiguous());
        let innermost = (in_libc..near).find(|&index| acquires(&named[index].name));
        let custom = innermost.filter(|_| !is_plain_lock).map(|innermost| {
            let count = named[innermost..].iter().take_while(|frame| acquires(&frame.name)).count();
            let names = named[innermost + count - 1..].iter().take(2).map(|frame| &*frame.name);
            names.collect::<Vec<_>>().join(" in ").into()
        });
        Self { primitive, caller: FutexCaller::of(stack), custom }
    }
}

fn primitive_of(frame: &Frame) -> Option<Primitive> {
    let is_any = |names: &[&str]| names.iter().any(|name| frame.name.contains(name));
    let known = FUNCTIONS.iter().find(|(_, names)| is_any(names)).map(|entry| entry.0);
    known.or_else(|| (is_in_libc(frame) && is_any(&STDIO_FUNCTIONS)).then_some(Primitive::Stdio))
}

/// Whether a function's name says that it waits for a lock, as `LWLockAcquire` does.
fn acquires(function: &str) -> bool {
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
    use crate::analysis::profile::fixtures::Script;

    fn read(stack: &str) -> Reading {
        Reading::of(&Script::default().stack(stack))
    }

    #[test]
    fn the_innermost_runtime_function_decides() {
        let rust = "c:syscall < <std::sys::sync::mutex::futex::Mutex>::lock_contended < Condvar::wait < take";
        let mutex = Some(Primitive::Mutex);
        assert_eq!(
            read(rust),
            Reading { primitive: mutex, caller: FutexCaller::Other, custom: None }
        );
        assert_eq!(
            read("c:libc.so.6+0x1 < c:pthread_cond_wait < take").primitive,
            Some(Primitive::Condvar)
        );
        assert_eq!(read("c:libc.so.6+0x1 < join_mutex_barrier < main").primitive, None);
    }

    #[test]
    fn a_programs_own_lock_is_named_by_the_outermost_function_that_acquires_it() {
        let row = "c:epoll_wait < WaitLatch < ProcSleep < LockAcquireExtended < XactLockTableWait < heap_update < main";
        assert_eq!(read(row).custom.as_deref(), Some("XactLockTableWait in heap_update"));
        let parked = "c:syscall < parking_lot::raw_mutex::RawMutex::lock_slow < app::get";
        assert_eq!(
            read(parked).custom.as_deref(),
            Some("parking_lot::raw_mutex::RawMutex::lock_slow in app::get")
        );
    }

    #[test]
    fn the_c_librarys_debug_symbols_change_no_reading() {
        let monitor = "c:pthread_cond_wait < PlatformEvent::park < ObjectMonitor::EnterI < \
                       ObjectMonitor::enter < SharedRuntime::monitor_enter_helper < [jit]";
        let internals = "c:__syscall_cancel_arch < c:__internal_syscall_cancel < \
                         c:__futex_abstimed_wait_common < c:__futex_abstimed_wait_cancelable64 < \
                         c:__pthread_cond_wait_common";
        assert!(read(monitor).custom.is_some());
        assert_eq!(read(&format!("{internals} < {monitor}")), read(monitor));
        assert_eq!(
            read("c:__lll_lock_wait_private < c:malloc < main"),
            read("c:libc.so.6+0x1 < c:malloc < main")
        );
    }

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
