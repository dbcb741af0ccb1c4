//! Waits that lead through other threads.

use super::*;
use crate::model::{Call, Nanos, State, fixtures};

#[test]
fn a_consumer_of_a_slow_producer_is_only_idle() {
    let mut trace = TraceBuilder::new(2);
    for _ in 0..5 {
        trace.block(1, Call::Read, None).sleep(2).pass(20).wake(2, 0).wake(1, 2);
    }
    assert_eq!(kinds(&trace.report()), [""; 0]);
}

#[test]
fn a_pool_that_waits_for_work_is_not_in_a_chain() {
    let (mut trace, jobs) = (TraceBuilder::new(4), futex(0x2000, Layout::Semaphore, None));
    trace.wait(3, jobs).wait(4, jobs).wait(2, mutex(1)).pass(50).wake(2, 1).wake(3, 2).wake(4, 2);
    assert_eq!(kinds(&trace.report()), ["lock"]);
}

#[test]
fn a_runtimes_thread_without_work_is_in_no_chain() {
    let findings = |stack| {
        let (mut trace, stack) = (TraceBuilder::new(3), fixtures::stack(stack));
        trace.block(3, Call::Futex, None).wait(2, mutex(1)).pass(50).wake(2, 1);
        trace.wake(3, 2).sample_wait(3, &stack, Nanos::millis(50));
        kinds(&trace.report()).join(" ")
    };
    assert_eq!(findings("await_reply < main"), "chain lock");
    assert_eq!(findings("runtime.futex < runtime.notesleep < runtime.stopm"), "lock");
    assert_eq!(findings("c:sem_wait < j:WorkerThread::run"), "lock");
    assert_eq!(findings("c:sem_wait < WorkerThread::run"), "chain lock");
}

/// Thread 1 asks thread 2, which takes 50 ms to answer.
fn slow_answer(trace: &mut TraceBuilder) -> &mut TraceBuilder {
    trace.block(2, Call::Read, None).wake(2, 1).block(1, Call::Read, None);
    trace.pass(50).wake(1, 2)
}

#[test]
fn a_thread_that_is_slow_to_answer_is_named() {
    let report = slow_answer(&mut TraceBuilder::new(2)).report();
    assert_eq!(kinds(&report), ["chain"]);
    assert_eq!(millis(&report.findings[0].culprits), [(2, 50)]);
}

#[test]
fn a_thread_that_awaits_input_itself_is_not_slow() {
    let mut trace = TraceBuilder::new(2);
    trace.block(2, Call::Read, None).wake(2, 1).block(1, Call::Read, None);
    trace.block(2, Call::Read, None).pass(40).wake(2, 0).pass(1).wake(1, 2);
    assert_eq!(kinds(&trace.report()), [""; 0]);
}

#[test]
fn a_peer_that_sleeps_is_slow_only_if_that_is_part_of_its_work() {
    let findings = |sleeps_in| {
        let mut trace = TraceBuilder::new(2);
        for _ in 0..2 {
            trace.block(2, Call::Read, None).pass(1).wake(2, 1).at(2, "c:read < serve");
            trace.block(1, Call::Read, None).nap(2, 40, sleeps_in).pass(1).wake(1, 2);
        }
        kinds(&trace.report()).join(" ")
    };
    assert_eq!(findings("c:usleep < look_up < serve"), "chain");
    assert_eq!(findings("c:usleep < serve"), "");
}

#[test]
fn a_slow_answer_is_reported_whatever_else_is_found() {
    let mut trace = TraceBuilder::new(3);
    trace.wait(3, mutex(None));
    assert_eq!(kinds(&slow_answer(&mut trace).report()), ["lock", "chain"]);
}

#[test]
fn a_chain_leads_through_a_lock_to_its_holder() {
    let mut trace = TraceBuilder::new(3);
    trace.sleep(3).block(1, Call::Read, None).wait(2, mutex(3));
    let report = trace.pass(50).wake(3, 0).wake(2, 3).wake(1, 2).report();
    assert_eq!(kinds(&report), ["chain", "lock"]);
    assert_eq!(millis(&report.findings[0].loss.victims), [(1, 50), (2, 50)]);
    assert_eq!(millis(&report.findings[0].culprits), [(3, 50)]);
}

#[test]
fn a_parent_in_vfork_is_in_no_chain() {
    let mut trace = TraceBuilder::new(2);
    trace.enter_call(1, Call::Child, None).switch(1, State::Uninterruptible, 0);
    trace.switch(2, State::IoWait, 0).pass(50).wake(2, 0).wake(1, 2);
    assert_eq!(kinds(&trace.report()), ["disk", "kernel"]);
}
