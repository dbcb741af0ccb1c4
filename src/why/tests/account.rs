//! Idle against working time, busy periods, and the findings `sleep` and `busy`.

use super::*;
use crate::model::{Call, FileKind, Nanos, State};
use crate::why::SingleWaits;
use crate::why::report::PartReason;

const AWAITS_CLIENT: &str = "c:read < serve < main";

/// Thread 1 waits 10 ms for a request, and then does `work`, which is given the request's number.
fn server(requests: u64, work: impl Fn(&mut TraceBuilder, u64)) -> TraceBuilder {
    let mut trace = TraceBuilder::new(1);
    for number in 0..=requests {
        trace
            .block_on(1, Call::Read, socket(FileKind::Accepted, 1))
            .pass(10)
            .wake(1, 0)
            .at(1, AWAITS_CLIENT);
        if number < requests {
            work(&mut trace, number);
        }
    }
    trace
}

#[test]
fn a_healthy_service_has_an_account_and_no_finding() {
    let report =
        server(100, |trace, _| _ = trace.pass(1).nap(1, 2, "c:usleep < handle < serve < main"))
            .report();
    let [group] = &report.groups[..] else { panic!("{report:?}") };
    let parts: Vec<_> = group.parts.iter().map(|part| (part.reason, part.time)).collect();
    assert_eq!(
        parts,
        [(PartReason::Sleep, Nanos::millis(200)), (PartReason::Running, Nanos::millis(101))]
    );
    assert_eq!([group.idle, group.working, group.undecided], [1010, 301, 0].map(Nanos::millis));
    assert_eq!((group.periods.count, group.periods.worst), (100, Some(Nanos::millis(3))));
    assert!((group.saturated - 0.23).abs() < 0.02, "{group:?}");
    assert_eq!((report.threads[0].idle, kinds(&report).len()), (group.idle, 0));
    assert!(
        report.without_finding.contains("peeka offcpu --working"),
        "{}",
        report.without_finding
    );
}

#[test]
fn the_tail_has_its_own_cause_even_if_slow_requests_are_under_one_in_a_hundred() {
    let report = server(1000, |trace, number| {
        trace.pass(3);
        if number % 140 == 70 {
            trace.nap(1, 100, "c:usleep < reload < serve < main");
        }
    })
    .report();
    let parts = &report.groups[0].parts;
    let tails: Vec<_> = parts.iter().map(|part| (part.reason, part.tail.unwrap())).collect();
    assert_eq!(
        tails,
        [(PartReason::Running, Nanos::ZERO), (PartReason::Sleep, Nanos::millis(100))]
    );
    assert!(verdict(&report).starts_with("SLEEP in reload: t1 slept 700 ms"), "{report:?}");
}

#[test]
fn a_rare_computation_is_told_from_the_usual_one() {
    let trace = server(300, |trace, number| match number % 100 {
        50 => _ = trace.compute(1, 100, "compact < serve < main"),
        _ => _ = trace.pass(2),
    });
    assert!(verdict(&trace.report()).starts_with("BUSY in compact: t1 computed for 300 ms"));
    let worst = &trace.picking(SingleWaits::Worst(1)).single_waits[0];
    assert_eq!(
        (worst.lost, &*worst.stack.as_ref().unwrap().frames[0].name),
        (Nanos::millis(100), "compact")
    );
}

#[test]
fn the_worst_waits_are_of_any_kind_but_idle() {
    let mut trace =
        server(3, |trace, number| _ = trace.nap(1, 1 + number, "c:usleep < handle < serve < main"));
    let waits = trace.pass(1).picking(SingleWaits::Worst(2)).single_waits;
    assert_eq!([waits[0].lost, waits[1].lost], [3, 2].map(Nanos::millis));
}

#[test]
fn a_ticker_is_idle_and_a_sleep_beneath_its_work_is_not() {
    let working_millis = |inner: Option<&str>| {
        let mut trace = TraceBuilder::new(1);
        for _ in 0..5 {
            trace.nap(1, 100, "c:usleep < sleep_ms < tick_loop").pass(1);
            if let Some(stack) = inner {
                trace.nap(1, 60, stack);
            }
        }
        trace.report().groups[0].working.0 / 1_000_000
    };
    let running = working_millis(None);
    assert!(running < 10, "{running}");
    assert_eq!(working_millis(Some("c:usleep < sleep_ms < update < tick_loop")), running + 300);
}

#[test]
fn a_sleep_at_startup_does_not_make_a_ticker_work() {
    let mut trace = TraceBuilder::new(1);
    trace.nap(1, 5, "c:sleep < main");
    for _ in 0..5 {
        trace.nap(1, 100, "c:usleep < tick < main");
    }
    assert_eq!(kinds(&trace.report()), [""; 0]);
}

#[test]
fn chores_beside_a_server_are_no_finding() {
    let mut trace = TraceBuilder::new(2);
    trace.block_on(1, Call::Read, socket(FileKind::Accepted, 1));
    for _ in 0..5 {
        trace.nap(2, 10, "c:usleep < janitor").nap(
            2,
            100,
            "c:usleep < throttle < vacuum < janitor",
        );
    }
    let report = trace.at(1, AWAITS_CLIENT).report();
    assert_eq!((kinds(&report).len(), report.groups[0].parts[0].time), (0, Nanos::millis(500)));
}

#[test]
fn a_thread_that_only_computes_is_busy_unless_others_do_the_serving() {
    let mut alone = TraceBuilder::new(1);
    assert_eq!(kinds(&alone.compute(1, 500, "crunch < main").report()), ["busy"]);

    let mut beside = TraceBuilder::new(2);
    for _ in 0..50 {
        beside.block_on(1, Call::Read, socket(FileKind::Accepted, 1)).compute(
            2,
            10,
            "compact < janitor",
        );
        beside.wake(1, 0).at(1, AWAITS_CLIENT).pass(1);
    }
    assert_eq!(kinds(&beside.report()), [""; 0]);
}

#[test]
fn a_wait_in_an_unknown_call_is_neither_idle_nor_working() {
    let mut trace = TraceBuilder::new(1);
    trace.switch(1, State::Sleeping, 0).pass(100).wake(1, 0);
    let group = &trace.report().groups[0];
    assert_eq!([group.idle, group.undecided], [0, 100].map(Nanos::millis));
}
