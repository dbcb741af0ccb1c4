//! What the functions of a JVM and of Java's library mean.

use super::intent_kind::Intent;
use super::layers::split_layers;
use super::libc::is_in_libc;
use crate::model::{Frame, Layer, Stack};

pub fn is_in_jvm(frame: &Frame) -> bool {
    frame.module.ends_with("/libjvm.so")
}

/// Whether a Java thread waits on a condvar of the JVM. That only parks it, whatever it waits for.
pub fn is_parked(stack: &Stack) -> bool {
    let (_, user) = split_layers(&stack.frames);
    let (in_libc, callers) =
        user.split_at(user.iter().take_while(|frame| is_in_libc(frame)).count());
    in_libc.iter().any(|frame| frame.name.contains("pthread_cond_"))
        && callers.first().is_some_and(|frame| is_in_jvm(frame) && frame.layer == Layer::Runtime)
}

/// The beginnings of the names of the JVM's functions in which a Java thread waits for a safepoint
/// to end, or for a collector to make room.
const PAUSES: [&str; 5] =
    ["SafepointSynchronize::block", "VMThread::execute", "MemAllocator::", "GCLocker::", "JVM_GC"];

pub fn awaits_end_of_pause(stack: &Stack) -> bool {
    let mut in_jvm =
        stack.frames.iter().filter(|frame| frame.layer == Layer::Runtime && is_in_jvm(frame));
    in_jvm.any(|frame| PAUSES.iter().any(|start| frame.name.starts_with(start)))
}

/// The beginnings of the names of the JDK's own classes.
const LIBRARY_PACKAGES: [&str; 4] = ["java.", "jdk.", "sun.", "com.sun."];

fn is_java(frame: &Frame) -> bool {
    frame.module == "[java]"
}

pub fn is_in_library(frame: &Frame) -> bool {
    is_java(frame) && is_librarys(&frame.name)
}

pub fn is_librarys(method: &str) -> bool {
    LIBRARY_PACKAGES.iter().any(|package| method.starts_with(package))
}

/// The beginnings of the names of the methods through which the library parks a thread, or calls a
/// method handle.
const PLUMBING: [&str; 7] = [
    "jdk.internal.misc.Unsafe.",
    "java.util.concurrent.locks.LockSupport.",
    "java.util.concurrent.locks.AbstractQueued",
    "java.util.concurrent.ForkJoinPool.managedBlock",
    "java.util.concurrent.ForkJoinPool.unmanagedBlock",
    "java.util.concurrent.CompletableFuture$Signaller.",
    "java.lang.invoke.",
];

/// Whether a method only passes a call or a wait on, as those of the C library do.
pub fn is_plumbing(frame: &Frame) -> bool {
    let is_listed = || PLUMBING.iter().any(|start| frame.name.starts_with(start));
    is_java(frame) && (frame.name.contains("$$Lambda.") || is_listed())
}

/// Whether a program's `main` waits for a future. Many a service does so until it is shut down.
pub fn may_await_shutdown(stack: &Stack) -> bool {
    let mut methods = stack.frames.iter().filter(|frame| is_java(frame));
    methods.next_back().is_some_and(|outermost| outermost.name.ends_with(".main"))
        && methods.any(|frame| is_in_library(frame) && frame.name.contains("Future"))
}

/// The library's own threads wait in these for objects to clean up.
const CLEANERS: [&str; 3] = [
    "java.lang.ref.Reference.waitForReferencePendingList",
    "java.lang.ref.Finalizer$FinalizerThread.run",
    "jdk.internal.ref.CleanerImpl.run",
];

/// Whether a waiting thread is the JVM's own. It then runs no Java code, or only cleans up.
pub fn is_at_rest(stack: &Stack) -> bool {
    let frames = || stack.frames.iter();
    let runs_java = frames().any(|frame| is_java(frame) || frame.module == "[jit]");
    let only_cleans = frames().any(|frame| CLEANERS.contains(&&*frame.name))
        && frames().all(|frame| !is_java(frame) || is_in_library(frame));
    only_cleans || (stack.whole && !runs_java && frames().any(|frame| is_in_jvm(frame)))
}

/// The ends of the names of the library's methods that tell what a wait is for.
const INTENTS: [(Intent, &[&str]); 2] = [
    (
        Intent::AwaitsWork,
        &[
            "ThreadPoolExecutor.getTask",
            "ForkJoinPool.awaitWork",
            "Queue.take",
            "Queue.poll",
            "Deque.takeFirst",
            "Deque.pollFirst",
        ],
    ),
    (
        Intent::AwaitsResource,
        &[
            "Semaphore.acquire",
            "Semaphore.acquireUninterruptibly",
            "Semaphore.tryAcquire",
            "FutureTask.get",
            "CompletableFuture.get",
            "CompletableFuture.join",
            "ForkJoinTask.get",
            "ForkJoinTask.join",
            "ExecutorService.invokeAll",
            "Queue.put",
            "Queue.offer",
            "Deque.putLast",
            "Deque.offerLast",
        ],
    ),
];

/// The words in the library's other names mislead: every wait there ends in a `park`.
pub fn intent_of(method: &str) -> Option<Intent> {
    let found = INTENTS.iter().find(|(_, ends)| ends.iter().any(|end| method.ends_with(end)));
    found.map(|&(intent, _)| intent)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::known_frames;
    use crate::model::fixtures::stack;

    #[test]
    fn a_future_is_awaited_within_work_and_a_task_between() {
        let intent = |name| known_frames::intent_of(&format!("java.util.concurrent.{name}"));
        assert_eq!(intent("FutureTask.get"), Some(Intent::AwaitsResource));
        assert_eq!(intent("ThreadPoolExecutor.getTask"), Some(Intent::AwaitsWork));
        assert_eq!(intent("locks.LockSupport.park"), None);
    }

    #[test]
    fn a_stripped_jvms_own_thread_is_at_rest_and_a_programs_is_not() {
        assert!(is_at_rest(&stack("c:pthread_cond_wait < j:libjvm.so+0x10 < c:start_thread")));
        assert!(!is_at_rest(&stack("c:pthread_cond_wait < j:libjvm.so+0x10 < m:Shop.order")));
    }
}
