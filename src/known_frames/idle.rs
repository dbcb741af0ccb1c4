//! Where a language runtime keeps its own threads while it has nothing for them to do.

use crate::model::{Layer, Stack};

/// Go's scheduler parks a thread in these. A goroutine that waits blocks no thread.
const GO: [&str; 6] = [
    "runtime.notesleep",
    "runtime.notetsleep",
    "runtime.netpoll",
    "runtime.stopm",
    "runtime.sysmon",
    "runtime.templateThread",
];

/// The main loops of HotSpot's collector, compiler and service threads, and its launcher's join.
const HOTSPOT: [&str; 13] = [
    "WorkerThread::run",
    "GangWorker::loop",
    "ConcurrentGCThread::run",
    "VMThread::run",
    "WatcherThread::run",
    "CompileBroker::compiler_thread_loop",
    "NMethodSweeper::sweeper_loop",
    "ServiceThread::service_thread_entry",
    "MonitorDeflationThread::monitor_deflation_thread_entry",
    "NotificationThread::notification_thread_entry",
    "signal_thread_entry",
    "JVM_WaitForReferencePendingList",
    "Threads::destroy_vm",
];

/// Whether a waiting thread belongs to a runtime, and so waits for no request's sake.
pub fn is_runtime_at_rest(stack: &Stack) -> bool {
    let mut native = stack.frames.iter().filter(|frame| frame.layer == Layer::Native);
    native.any(|frame| {
        // Other C++ programs use some of HotSpot's names too.
        let names: &[&str] = if frame.module.ends_with("/libjvm.so") { &HOTSPOT } else { &GO };
        names.iter().any(|name| frame.name.starts_with(name))
    })
}
