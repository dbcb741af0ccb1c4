//! Slots, full queues, and workers that are all taken.

use super::*;
use crate::model::{AcceptQueue, Call, Layout, Nanos, Observation, Pid, State};

/// Thread 2 is at `holds_in` for 60 ms, and then signals thread 1, which waits at `waits_in`.
fn signalled(rests_in: Option<&str>, waits_in: &str, holds_in: &str) -> Report {
    let (mut trace, signal) = (TraceBuilder::new(2), futex(0x2000, Layout::Semaphore, None));
    for _ in 0..3 {
        if let Some(stack) = rests_in {
            trace.nap(1, 2, stack);
        }
        trace.wait(1, signal).nap(2, 60, holds_in).wake(1, 2).at(1, waits_in);
    }
    trace.report()
}

#[test]
fn a_wait_deep_in_a_request_is_for_a_slot_whatever_its_name() {
    let report = signalled(
        Some("c:usleep < worker"),
        "c:sem_wait < b < a < worker",
        "c:usleep < report < reporter",
    );
    assert!(verdict(&report).starts_with("POOL in b: t1 waited for a slot 180 ms"), "{report:?}");
    // The first wait ended before the home had come round twice, so nobody was blamed for it.
    assert_eq!(millis(&report.findings[0].culprits), [(2, 120)]);
}

#[test]
fn a_full_queue_is_a_finding_and_an_empty_one_is_not() {
    let findings = |waits_in| {
        kinds(&signalled(Some("c:usleep < run"), waits_in, "c:usleep < other")).join(" ")
    };
    assert_eq!(findings("c:sem_wait < Queue::push < run"), "pool");
    assert_eq!(findings("c:sem_wait < Queue::pop < run"), "");
    assert_eq!(findings("c:sem_wait < step < run"), "", "nothing tells");
}

#[test]
fn a_thread_that_waits_nowhere_else_is_idle_there() {
    let report = signalled(None, "c:sem_wait < b < a < worker", "c:usleep < producer");
    assert_eq!(
        (kinds(&report).len(), report.threads.iter().map(|time| time.idle).sum()),
        (0, Nanos::millis(360))
    );
}

#[test]
fn a_worker_that_never_gets_home_has_work_if_clients_queue() {
    let report = |length| {
        let mut trace = TraceBuilder::new(1);
        // Workers that accept at the same moment wait for the socket's lock, which is no home.
        trace.enter_call(1, Call::Accept, None).switch(1, State::Uninterruptible, 0);
        trace.pass_micros(20).wake(1, 0).at(1, "c:accept < main");
        for _ in 0..5 {
            trace.nap(1, 100, "c:usleep < charge_card < handle < main");
            let queue = AcceptQueue {
                pid: Pid(1),
                address: "[::]:80".into(),
                length,
                interval: Nanos::millis(100),
            };
            if length > 0 {
                trace.observe(Observation::AcceptQueue(queue));
            }
        }
        trace.report()
    };
    assert_eq!(kinds(&report(14)), ["pool", "sleep"]);
    assert!(verdict(&report(14)).ends_with("up to 14 connections waited"));
    assert_eq!(kinds(&report(0)), [""; 0]);
}
