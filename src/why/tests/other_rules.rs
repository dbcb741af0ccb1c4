//! Disks, quotas and collectors, and the order of findings.

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::model::{Call, Cgroup, EventKind, Nanos, Pause, Pid, Quota, State, Thread, Tid};

fn keys(report: &Report) -> Vec<String> {
    report.findings.iter().map(|finding| finding.key.to_string()).collect()
}

#[test]
fn io_wait_and_fsync_are_the_disk_and_other_uninterruptible_waits_are_not() {
    let findings = |call, state| {
        let mut trace = TraceBuilder::new(1);
        trace.enter_call(1, call, None).switch(1, state, 0).pass(40).wake(1, 0);
        kinds(&trace.report()).join(" ")
    };
    assert_eq!(findings(Call::Read, State::IoWait), "disk");
    assert_eq!(findings(Call::Sync, State::Uninterruptible), "disk");
    assert_eq!(findings(Call::Child, State::Uninterruptible), "kernel");
}

#[test]
fn a_brief_wait_for_the_disk_is_no_finding() {
    let mut trace = TraceBuilder::new(1);
    trace.switch(1, State::IoWait, 0).pass(10).wake(1, 0).pass(1000);
    assert_eq!(kinds(&trace.report()), [""; 0]);
}

#[test]
fn each_cgroup_that_throttles_is_a_finding_of_its_own() {
    let mut trace = TraceBuilder::new(3);
    for (tid, path) in [(1, "/shop"), (2, "/shop"), (3, "/batch")] {
        let quota =
            Quota { cgroup: path.into(), runtime: Nanos::millis(20), period: Nanos::millis(100) };
        let cgroup = Some(Arc::new(Cgroup { path: path.into(), quota: Some(quota) }));
        trace.describe(Thread { tid: Tid(tid), pid: Some(Pid(1)), cgroup, ..Thread::default() });
        trace.switch(tid, State::Throttled, 0);
    }
    let report = trace.pass(80).report();
    assert_eq!(keys(&report), ["quota:/shop", "quota:/batch"]);
    assert_eq!(millis(&report.findings[0].loss.victims), [(1, 80), (2, 80)]);
    assert_eq!(report.findings[0].summary.subject, "/shop (20.0 ms per 100 ms)");
}

fn gil(holder: i32) -> Futex {
    Futex { timed: true, ..futex(0x1000, Layout::Gil, Some(holder)) }
}

#[test]
fn a_thread_that_computes_in_its_turn_is_the_culprit_of_the_gil() {
    let report = TraceBuilder::new(2).wait(2, gil(1)).pass(60).wake(2, 1).report();
    assert_eq!(kinds(&report), ["gil"]);
    assert_eq!(millis(&report.findings[0].culprits), [(1, 60)]);
}

#[test]
fn a_wait_for_the_gil_during_a_collection_counts_for_the_collector() {
    let mut trace = TraceBuilder::new(2);
    trace.collection(1, true).wait(2, gil(1)).pass(60).collection(1, false).wake(2, 1);
    let report = trace.report();
    assert_eq!(kinds(&report), ["gc"]);
    assert_eq!(millis(&report.findings[0].loss.victims), [(2, 60)]);
    assert_eq!(millis(&report.findings[0].culprits), [(1, 60)]);
}

/// Thread 2 is stopped for a pause of 100 ms, of which the first part goes by until thread 1 stops.
fn paused_for(cause: &str, millis_to_stop: u64) -> Report {
    let mut trace = TraceBuilder::new(2);
    trace.wait(2, futex(0x1000, Layout::Pause, None));
    trace.compute(1, millis_to_stop, "m:Shop.crunch").pass(100 - millis_to_stop).wake(2, 1);
    let pause = Pause {
        pid: Pid(1),
        end: trace.now(),
        length: Nanos::millis(100),
        time_to_stop: Nanos::millis(millis_to_stop),
        cause: cause.into(),
        is_collection: cause == "young",
    };
    trace.pass(10).push(1, EventKind::Pause(pause.into())).report()
}

#[test]
fn a_pause_that_is_told_afterwards_has_its_cause_and_its_victims() {
    let report = paused_for("young", 0);
    assert_eq!(kinds(&report), ["gc"]);
    assert_eq!(millis(&report.findings[0].loss.victims), [(2, 100)]);
    assert!(report.findings[0].culprits.is_empty());
    let cause = &report.findings[0].details["pauses"]["causes"][0];
    assert_eq!([&cause["name"], &cause["total_ns"]], [&json!("young"), &json!(100_000_000)]);
}

#[test]
fn the_thread_that_is_slow_to_stop_is_the_culprit_of_that_part() {
    let report = paused_for("ThreadDump", 80);
    let finding = &report.findings[0];
    assert_eq!(millis(&finding.culprits), [(1, 80)]);
    assert_eq!(finding.details["pauses"]["time_to_stop"]["total_ns"], 80_000_000);
    assert_eq!(finding.details["pauses"]["causes"][0]["total_ns"], 20_000_000);
}

#[test]
fn a_deadlock_ranks_above_a_finding_that_costs_more() {
    let mut trace = TraceBuilder::new(3);
    trace.switch(3, State::IoWait, 0).pass(900);
    trace.wait(1, mutex(2)).wait(2, futex(0x3000, Layout::Mutex, Some(1))).pass(60);
    assert_eq!(kinds(&trace.report()), ["deadlock", "disk"]);
}

#[test]
fn the_delay_of_a_locks_own_waiters_ranks_under_it_though_it_costs_more() {
    let mut trace = TraceBuilder::new(2);
    for _ in 0..10 {
        trace.wait(2, mutex(1)).pass(5).queue(2, 1).pass(10).switch(0, State::Runnable, 2);
    }
    let report = trace.report();
    let [lock, cpu] = &report.findings[..] else { panic!("{report:?}") };
    assert_eq!([lock.kind, cpu.kind], ["lock", "cpu"]);
    assert!(cpu.loss.cost > lock.loss.cost);
    assert_eq!([&lock.explained_by, &cpu.explained_by], [&None, &Some(lock.key.clone())]);
}

#[test]
fn a_key_has_no_address_or_id() {
    let key = |address, waiter| {
        let mut trace = TraceBuilder::new(3);
        let stack = crate::model::fixtures::stack("c:pthread_mutex_lock < read_balance");
        trace.wait(waiter, futex(address, Layout::Mutex, Some(1))).pass(40).wake(waiter, 1);
        keys(&trace.sample_wait(waiter, &stack, Nanos::millis(40)).report())
    };
    assert_eq!(key(0x1000, 2), ["lock:in read_balance"]);
    assert_eq!(key(0x7000, 3), key(0x1000, 2));
}

#[test]
fn the_manual_has_a_section_for_each_kind_of_finding() {
    let manual = include_str!("../../../docs/findings.md");
    for rule in crate::why::RULES {
        assert!(manual.contains(&format!("\n## {}\n", rule.kind)), "{}", rule.kind);
    }
}
