//! Where runtimes and libraries keep a thread while they have nothing for it to do.

use super::application::split_at_application;
use super::intent::{is_plain_input, polls_for_work, pops_blocking};
use super::java;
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

/// The threads on which V8 collects and compiles, its timer, and the one that awaits a debugger.
const NODE: [&str; 3] = [
    "node::(anonymous namespace)::PlatformWorkerThread",
    "node::WorkerThreadsTaskRunner::DelayedTaskScheduler::",
    "node::inspector::(anonymous namespace)::StartIoThreadMain",
];

/// Whether a waiting thread belongs to a runtime, and so waits for no request's sake.
pub fn is_runtime_at_rest(stack: &Stack) -> bool {
    if stack.frames.iter().any(|frame| NODE.iter().any(|name| frame.name.starts_with(name))) {
        return true;
    }
    let mut native = stack.frames.iter().filter(|frame| frame.layer == Layer::Native);
    java::is_at_rest(stack)
        || native.any(|frame| {
            // Other C++ programs use some of HotSpot's names too.
            let names: &[&str] = if frame.module.ends_with("/libjvm.so") { &HOTSPOT } else { &GO };
            names.iter().any(|name| frame.name.starts_with(name))
        })
}

/// Parts of the names of the functions in which well-known event loops poll.
const EVENT_LOOPS: [&str; 10] = [
    "uv__io_poll",
    "uv_run",
    "_run_once",
    "aeMain",
    "event_base_loop",
    "ev_run",
    "ngx_process_events",
    "g_main_",
    "tokio::runtime",
    "EventLoop.run",
];

/// Whether a poll is that of an event loop, which has others to serve even if no socket shows that.
pub fn is_in_event_loop(stack: &Stack) -> bool {
    stack.frames.iter().any(|frame| EVENT_LOOPS.iter().any(|part| frame.name.contains(part)))
}

/// Whether an event loop has called this code. Tokio also has a pool for code that is meant to block.
pub fn is_called_by_event_loop(stack: &Stack) -> bool {
    let has = |part| stack.frames.iter().any(|frame| frame.name.contains(part));
    is_in_event_loop(stack) && (!has("tokio::runtime") || has("tokio::runtime::scheduler"))
}

/// Whether a wait for a server is a request for work, going by the names nearest to it.
pub fn is_long_poll(stack: &Stack) -> bool {
    let (library, own) = split_at_application(stack);
    let wrappers = own.iter().take_while(|frame| is_plain_input(&frame.name)).count();
    library.iter().chain(own.iter().take(wrappers + 1)).any(|frame| polls_for_work(&frame.name))
        || stack.frames.iter().any(|frame| pops_blocking(&frame.name))
}

/// What a thread that waits here may have more of, without any thread blocking for it.
/// `has_tasks` says that the capture has samples of its process's tasks.
pub fn unseen_in(stack: &Stack, has_tasks: bool) -> Option<&'static str> {
    if stack.frames.iter().any(|frame| GO.iter().any(|name| frame.name.starts_with(name))) {
        return (!has_tasks).then_some("goroutines");
    }
    is_in_event_loop(stack).then_some("the tasks of an event loop")
}
