//! Reads from a waiter's stack what kind of thing it waits on, and where that is taken.

use super::brief::is_runtime;
use super::custom_locks::{CustomLock, acquires, custom_lock};
use super::java;
use super::libc::{FutexCaller, is_in_libc};
use super::lock_kind::LockKind;
use super::python;
use crate::model::{Frame, Layer, Stack};

/// Parts of the names of functions that give a kind away. For one frame, the first that fits counts.
const FUNCTIONS: [(LockKind, &[&str]); 7] = [
    (
        LockKind::Park,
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
        LockKind::Condvar,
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
        LockKind::Mutex,
        &["pthread_mutex_", "mtx_lock", "mtx_timedlock", "::lock_contended", "runtime.lock2"],
    ),
    (LockKind::RwLock, &["pthread_rwlock_", "::read_contended", "::write_contended"]),
    (LockKind::Semaphore, &["sem_wait", "sem_timedwait", "sem_clockwait"]),
    (LockKind::Join, &["pthread_join", "pthread_clockjoin", "pthread_timedjoin", "thread::join"]),
    (LockKind::Barrier, &["pthread_barrier_wait", "gomp_barrier_wait", "gomp_team_barrier_wait"]),
];
const STDIO_FUNCTIONS: [&str; 10] =
    ["_IO_", "puts", "putc", "printf", "fwrite", "fflush", "fread", "fgets", "getc", "lockfile"];

/// Parts of the names of the kernel's functions that are the inside of one of its locks.
const KERNEL_LOCKING: [&str; 8] = [
    "schedule",
    "rwsem_",
    "mutex_lock",
    "down_read",
    "down_write",
    "rt_mutex",
    "rtlock",
    "rt_spin_lock",
];

/// A function this many calls above the C library is still part of the waiting.
const WAITING_DEPTH: usize = 5;

/// What a waiter's stack tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackReading {
    pub kind: Option<LockKind>,
    pub caller: FutexCaller,
    pub custom: Option<CustomLock>,
    /// The thread waits for the end of a pause of its runtime, whatever it blocks on for that.
    pub is_paused: bool,
}

impl StackReading {
    pub fn of(stack: &Stack) -> Self {
        let named: Vec<&Frame> = (stack.frames.iter().map(|frame| &**frame))
            .filter(|frame| (frame.layer == Layer::Native || java::is_in_jvm(frame)) && frame.named)
            .collect();
        // How many of the C library's frames have names depends on its debug symbols.
        let in_libc = named.iter().take_while(|frame| is_in_libc(frame)).count();
        let mut calls = (in_libc..named.len()).filter(|&index| !named[index].inlined);
        let waiting = calls.nth(WAITING_DEPTH - 1).map_or(named.len(), |last| last + 1);

        let mut kind = innermost_kind(&named[..waiting]);
        if java::is_parked(stack) {
            kind = Some(LockKind::Park);
        }
        if matches!(kind, None | Some(LockKind::Semaphore)) {
            kind = python::use_of_semaphore(stack).or(kind);
        }
        let may_be_beneath_a_lock =
            kind.is_none_or(|kind| kind.is_signal() || kind == LockKind::Semaphore);
        let acquiring = (in_libc..waiting).find(|&index| acquires(&named[index].name));
        let custom =
            acquiring.filter(|_| may_be_beneath_a_lock).map(|first| custom_lock(&named[first..]));
        Self {
            kind,
            caller: FutexCaller::of(stack),
            custom,
            is_paused: java::awaits_end_of_pause(stack),
        }
    }
}

fn innermost_kind(frames: &[&Frame]) -> Option<LockKind> {
    let mut kinds = frames.iter().filter_map(|frame| kind_of(frame));
    match kinds.next()? {
        // Java parks each thread on a condvar of its own.
        LockKind::Condvar if kinds.any(|outer| outer == LockKind::Park) => Some(LockKind::Park),
        innermost => Some(innermost),
    }
}

fn kind_of(frame: &Frame) -> Option<LockKind> {
    let is_any = |parts: &[&str]| parts.iter().any(|part| frame.name.contains(part));
    match FUNCTIONS.iter().find(|(_, parts)| is_any(parts)) {
        Some(&(kind, _)) => Some(kind),
        None => (is_in_libc(frame) && is_any(&STDIO_FUNCTIONS)).then_some(LockKind::Stdio),
    }
}

/// The function that wants the lock for which a stack waits.
pub fn function_that_locks(stack: &Stack, kind: LockKind) -> Option<&str> {
    let wants_it = |frame: &Frame| match frame.layer {
        Layer::Kernel => {
            kind.is_in_kernel() && !KERNEL_LOCKING.iter().any(|part| frame.name.contains(part))
        }
        _ => !kind.is_in_kernel() && !is_runtime(frame) && !java::is_in_library(frame),
    };
    let in_library =
        || stack.frames.iter().find(|frame| java::is_in_library(frame) && !is_runtime(frame));
    stack.frames.iter().find(|frame| wants_it(frame)).or_else(in_library).map(|frame| &*frame.name)
}

/// Whether a waiter wants a reader-writer lock for itself.
pub fn wants_to_write(stack: &Stack) -> bool {
    let says_so = |name: &str| {
        name.ends_with("wrlock")
            || name.ends_with("$WriteLock.lock")
            || name.ends_with("::write_contended")
    };
    stack.frames.iter().any(|frame| says_so(&frame.name))
}

pub fn file_lock_name(stack: &Stack) -> String {
    match function_that_locks(stack, LockKind::File) {
        Some(function) => format!("file lock in {function}"),
        None => "file lock".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::stack;

    fn read(text: &str) -> StackReading {
        StackReading::of(&stack(text))
    }

    #[test]
    fn the_innermost_runtime_function_decides() {
        let rust = "c:syscall < <std::sys::sync::mutex::futex::Mutex>::lock_contended < Condvar::wait < take";
        let mutex = Some(LockKind::Mutex);
        assert_eq!(
            read(rust),
            StackReading {
                kind: mutex,
                caller: FutexCaller::Other,
                custom: None,
                is_paused: false
            }
        );
        assert_eq!(
            read("c:libc.so.6+0x1 < c:pthread_cond_wait < take").kind,
            Some(LockKind::Condvar)
        );
        assert_eq!(read("c:libc.so.6+0x1 < join_mutex_barrier < main").kind, None);
    }

    #[test]
    fn a_programs_own_lock_is_named_by_the_outermost_function_that_acquires_it() {
        let row = "c:epoll_wait < WaitLatch < ProcSleep < LockAcquireExtended < XactLockTableWait < heap_update < main";
        assert_eq!(
            read(row).custom.map(|lock| lock.name).as_deref(),
            Some("XactLockTableWait in heap_update")
        );
        let parked = "c:syscall < parking_lot::raw_mutex::RawMutex::lock_slow < app::get";
        assert_eq!(
            read(parked).custom.map(|lock| lock.name).as_deref(),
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
}
