//! Holders and deadlocks.

use super::*;
use crate::model::{Activity, State, WakeStage};
use crate::why::analyzer::MAX_LOCKS;

#[test]
fn a_waiter_that_passes_the_wakeup_on_is_not_the_holder() {
    let mut trace = TraceBuilder::new(3);
    trace.sleep(1).wait(2, mutex(None)).wait(3, mutex(None));
    trace.pass(40).wake(1, 0).wake(2, 1).pass(1).wake(3, 2);
    let report = trace.report();
    assert_eq!(millis(&report.locks[0].holders), [(1, 80), (2, 1)]);
    assert_eq!(millis(&report.findings[0].culprits), [(1, 80)]);
    assert_eq!(report.findings[0].culprits[0].mostly.activity, Activity::Sleep);
}

#[test]
fn a_long_wait_is_shared_among_those_who_barged_past_it() {
    let mut trace = TraceBuilder::new(4);
    trace.wait(3, mutex(1)).wait(4, mutex(1));
    trace.pass(30).wake(3, 1).wait(3, mutex(2)).pass(10).wake(4, 2).wake(3, 4);
    assert_eq!(millis(&trace.report().locks[0].holders), [(1, 60), (2, 20)]);
}

#[test]
fn a_hog_that_drops_the_gil_between_its_waiters_timeouts_has_still_held_it() {
    let gil = |holder| Futex { timed: true, ..futex(0x1000, Layout::Gil, holder) };
    let mut trace = TraceBuilder::new(3);
    trace.wait(2, gil(Some(1))).wait(3, gil(Some(1)));
    trace.pass(40).wake(2, 0).wake(3, 0).wait(3, gil(None));
    trace.pass(1).wake(3, 2);
    assert_eq!(millis(&trace.report().locks[0].holders), [(1, 80), (2, 1)]);
}

#[test]
fn a_handover_of_the_gil_is_no_wait_even_if_its_waking_overtakes_the_switch() {
    let handover = futex(0x1000, Layout::Gil, None);
    let turn = Futex { timed: true, ..futex(0x1000, Layout::Gil, Some(1)) };
    let mut trace = TraceBuilder::new(2);
    trace.wake_stage(WakeStage::Waking, 2, 1).wait(2, handover).pass_micros(10);
    trace.wake_stage(WakeStage::Wakeup, 2, 1).switch(0, State::Runnable, 2);
    trace.wait(2, turn).pass(5).wake(2, 1);
    assert_eq!(trace.report().locks[0].waits, 1);
}

#[test]
fn equals_on_one_lock_have_no_culprit() {
    let mut trace = TraceBuilder::new(2);
    for (holder, waiter) in [(1, 2), (2, 1)].repeat(5) {
        trace.wait(waiter, mutex(holder)).pass(10).wake(waiter, holder);
    }
    let report = trace.report();
    assert_eq!((kinds(&report), report.findings[0].culprits.len()), (vec!["lock"], 0));
    assert!(says(&report, "no single holder"));
}

#[test]
fn a_circle_is_a_deadlock_only_if_it_lasts_and_has_no_timeout() {
    for (millis, timed, deadlocks) in [(60, false, 1), (40, false, 0), (60, true, 0)] {
        let other = Futex { timed, ..futex(0x3000, Layout::Mutex, Some(1)) };
        let report = TraceBuilder::new(2).wait(1, mutex(2)).wait(2, other).pass(millis).report();
        assert_eq!(report.deadlocks.len(), deadlocks, "{millis} ms, timed {timed}");
    }
}

#[test]
fn a_thread_can_deadlock_with_itself() {
    assert_eq!(kinds(&TraceBuilder::new(1).wait(1, mutex(1)).pass(60).report()), ["deadlock"]);
}

#[test]
fn past_the_limit_the_lightest_locks_are_dropped_with_a_notice() {
    let mut trace = TraceBuilder::new(2);
    trace.wait(1, mutex(2)).pass(500).wake(1, 2);
    for index in 0..2 * MAX_LOCKS as u64 {
        trace.wait(1, futex(0x2000 + 8 * index, Layout::Mutex, None)).pass(1).wake(1, 2);
    }
    let report = trace.report();
    assert!(report.locks.len() <= MAX_LOCKS + 1 && report.locks[0].name == "0x1000");
    assert!(report.notices[0].contains("were dropped"));
}

#[test]
fn waits_as_brief_as_a_wakeup_must_add_up_to_more() {
    let findings = |wait: u64, pause: u64| {
        let mut trace = TraceBuilder::new(2);
        for _ in 0..100 {
            trace.wait(2, mutex(1)).pass_micros(wait).wake(2, 1).pass_micros(pause);
        }
        kinds(&trace.report()).len()
    };
    assert_eq!([findings(100, 3_000), findings(100, 1_500), findings(1_000, 30_000)], [0, 1, 1]);
}
