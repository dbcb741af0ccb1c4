//! Tells what kind of thing a thread waits on, from its futex and from its stack.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::python;
use crate::model::{Frame, Futex, FutexOperation, Layer, Layout, Stack};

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
    (Primitive::Join, &["pthread_join", "pthread_clockjoin", "thread::join"]),
    (Primitive::Barrier, &["pthread_barrier_wait", "gomp_barrier_wait", "gomp_team_barrier_wait"]),
];
const STDIO_FUNCTIONS: [&str; 10] =
    ["_IO_", "puts", "putc", "printf", "fwrite", "fflush", "fread", "fgets", "getc", "lockfile"];

/// A function this many calls above the wait is still part of the waiting.
const DEPTH: usize = 6;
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

    /// What the arguments and the memory of a wait tell by themselves.
    pub fn of_futex(futex: &Futex) -> Option<Self> {
        match (futex.layout, futex.operation) {
            (Some(Layout::Mutex), _) | (_, FutexOperation::LockPi) => Some(Self::Mutex),
            (Some(Layout::Gil), _) => Some(Self::Gil),
            (Some(Layout::PythonLock), _) => Some(Self::PythonLock),
            (Some(Layout::RwLock), _) => Some(Self::RwLock),
            (Some(Layout::Join), _) => Some(Self::Join),
            (Some(Layout::Semaphore), _) => Some(Self::Semaphore),
            (None, _) => None,
        }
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
    /// The futex is glibc's own, rather than one that a program waits on through it.
    pub is_glibcs: bool,
    /// The name of a [`Primitive::Custom`] lock: the function that acquires it, and its caller.
    pub custom: Option<Arc<str>>,
}

impl Reading {
    pub fn of(stack: &Stack) -> Self {
        let named: Vec<&Frame> = (stack.frames.iter().map(|frame| &**frame))
            .filter(|frame| frame.layer == Layer::Native && frame.named)
            .collect();
        let calls = named.iter().enumerate().filter(|(_, frame)| !frame.inlined);
        let near = calls.map(|(index, _)| index + 1).nth(DEPTH - 1).unwrap_or(named.len());
        let mut found = named[..near].iter().filter_map(|frame| primitive_of(frame));
        let primitive = match found.next() {
            // Java parks each thread on a condvar of its own.
            Some(Primitive::Condvar) if found.any(|outer| outer == Primitive::Park) => {
                Some(Primitive::Park)
            }
            innermost => innermost,
        };
        let leaf = stack.frames.iter().find(|frame| frame.layer != Layer::Kernel);
        let is_glibcs =
            leaf.is_some_and(|leaf| leaf.module.ends_with("/libc.so.6") && leaf.name != "syscall");
        let may_be_pythons = matches!(primitive, None | Some(Primitive::Semaphore));
        let primitive = python::use_of_semaphore(stack).filter(|_| may_be_pythons).or(primitive);

        let is_plain_lock =
            primitive.is_some_and(|known| !known.is_signal() && !known.is_ambiguous());
        let innermost = named[..near].iter().position(|frame| acquires(&frame.name));
        let custom = innermost.filter(|_| !is_plain_lock).map(|innermost| {
            let count = named[innermost..].iter().take_while(|frame| acquires(&frame.name)).count();
            let names = named[innermost + count - 1..].iter().take(2).map(|frame| &*frame.name);
            names.collect::<Vec<_>>().join(" in ").into()
        });
        Self { primitive, is_glibcs, custom }
    }
}

fn primitive_of(frame: &Frame) -> Option<Primitive> {
    let is_any = |names: &[&str]| names.iter().any(|name| frame.name.contains(name));
    let known = FUNCTIONS.iter().find(|(_, names)| is_any(names)).map(|entry| entry.0);
    known.or_else(|| {
        (frame.module.contains("libc.so") && is_any(&STDIO_FUNCTIONS)).then_some(Primitive::Stdio)
    })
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
        assert_eq!(read(rust), Reading { primitive: Some(Primitive::Mutex), ..Reading::default() });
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
