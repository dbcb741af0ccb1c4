//! What is known of threads after events were lost.

use super::*;
use crate::model::{Activity, Call, Cpu, Event, EventKind, Nanos, State, Tid, Timestamp};

/// Recovers a thread that has been waiting for a lock since that time.
fn recover_waiter(trace: &mut TraceBuilder, tid: i32, lock: Futex, since: Timestamp) {
    trace.recover(tid, Activity::Sleep, since).enter_call(tid, Call::Futex, Some(lock));
}

fn unknown_time(report: &Report, tid: i32) -> Nanos {
    report.threads.iter().find(|time| time.thread.tid == Tid(tid)).unwrap().unknown
}

#[test]
fn a_deadlock_outlasts_a_loss_and_only_the_time_of_a_thread_that_moved_is_unknown() {
    let other_mutex = futex(0x2000, Layout::Mutex, Some(1));
    let mut trace = TraceBuilder::new(2);
    let first_blocked_at = trace.now();
    trace.wait(1, mutex(2)).sleep(2).pass(100).lose_events().pass(20);
    let second_blocked_at = trace.now();
    trace.pass(100);
    assert_eq!(kinds(&trace.report()), [""; 0]);

    recover_waiter(&mut trace, 1, mutex(2), first_blocked_at);
    recover_waiter(&mut trace, 2, other_mutex, second_blocked_at);
    let report = trace.report();
    assert_eq!(kinds(&report), ["deadlock"]);
    assert_eq!([1, 2].map(|tid| unknown_time(&report, tid)), [0, 120].map(Nanos::millis));
}

#[test]
fn a_lock_that_changed_hands_during_a_loss_makes_no_deadlock() {
    let other_mutex = futex(0x2000, Layout::Mutex, Some(1));
    let mut trace = TraceBuilder::new(3);
    let blocked_at = trace.now();
    trace.wait(1, mutex(2)).pass(100).lose_events().pass(20);
    let second_blocked_at = trace.now();
    trace.pass(100);
    recover_waiter(&mut trace, 1, mutex(3), blocked_at);
    recover_waiter(&mut trace, 2, other_mutex, second_blocked_at);
    assert!(!kinds(&trace.report()).contains(&"deadlock"));
}

#[test]
fn a_delay_across_a_loss_is_laid_only_to_a_rival_that_is_known_to_have_run() {
    let mut trace = TraceBuilder::new(2);
    trace.sleep(2).migrate(2, 1).queue(2, 0);
    let preempted_at = trace.now();
    trace.switch(1, State::Preempted, 2).pass(10).lose_events().pass(90);
    let rival_returned_at = trace.now();
    trace.pass(400).recover(1, Activity::Runnable, preempted_at);
    assert_eq!(kinds(&trace.report()), ["cpu"]);
    assert!(trace.report().findings[0].culprits.is_empty());

    let report = trace.recover(2, Activity::Running, rival_returned_at).report();
    assert_eq!(millis(&report.findings[0].culprits), [(2, 410)]);
}

#[test]
fn a_thread_that_is_created_during_a_loss_has_not_starved() {
    let mut trace = TraceBuilder::new(2);
    let kind = EventKind::Loss { events: 1, until: trace.now() + Nanos::millis(100) };
    trace.events.push(Event { time: trace.now(), cpu: Cpu(1), kind });
    trace.pass(10).fork(2, "new").pass(500);
    assert_eq!(kinds(&trace.report()), [""; 0]);
}
