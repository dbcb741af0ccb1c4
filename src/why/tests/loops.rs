//! Event loops: their stalls, and their upstreams.

use super::*;
use crate::model::{Arrival, Call, Descriptor, EventKind, FileKind, Nanos, Polls, Tid, Timestamp};

const POLL: &str = "c:epoll_wait < poll_loop < main";

/// A thread sleeps in the loop until the client with this number wakes it.
fn await_client(trace: &mut TraceBuilder, tid: i32, client: u64) -> &mut TraceBuilder {
    trace.block_on(tid, Call::Poll, socket(FileKind::Epoll, 0)).pass(5);
    trace.deliver(tid, socket(FileKind::Accepted, client), None).at(tid, POLL)
}

fn with_clients(count: u64) -> TraceBuilder {
    let mut trace = TraceBuilder::new(1);
    for request in 0..4 {
        await_client(&mut trace, 1, 1 + request % count);
    }
    trace
}

fn poll(trace: &mut TraceBuilder, previous: Timestamp, untold: u32) {
    let polls = Polls { tid: Tid(1), descriptor: Descriptor(0), previous: Some(previous), untold };
    trace.push(1, EventKind::Polls(polls));
}

#[test]
fn a_blocking_call_stalls_a_loop_but_not_a_session() {
    let report = |clients| {
        let mut trace = with_clients(clients);
        await_client(trace.nap(1, 200, "c:usleep < resolve < poll_loop < main"), 1, 1).report()
    };
    assert_eq!(kinds(&report(2)), ["stall", "sleep"]);
    assert!(verdict(&report(2)).starts_with("STALL in resolve: t1 stalled the loop for 200 ms"));
    assert_eq!(kinds(&report(1)), ["sleep"]);
}

#[test]
fn a_loop_that_never_rests_in_its_poll_is_not_idle_in_a_handler() {
    let findings = |stack| {
        let mut trace = TraceBuilder::new(1);
        for _ in 0..5 {
            trace.nap(1, 80, stack);
        }
        kinds(&trace.report()).join(" ")
    };
    assert_eq!(findings("c:usleep < on_request < uv_run < main"), "sleep");
    assert_eq!(findings("c:usleep < tick < tokio::runtime::blocking::pool::run"), "");
}

#[test]
fn a_saturated_loop_is_busy_if_it_is_quick_and_stalled_if_it_is_not() {
    let report = |iteration: Nanos, untold| {
        let mut trace = with_clients(2);
        let told_every = iteration.scaled(f64::from(untold + 1)).0 / 1_000_000;
        for _ in 0..1000 / told_every {
            let previous =
                trace.compute(1, told_every, "parse < poll_loop < main").now() - iteration;
            poll(&mut trace, previous, untold);
        }
        await_client(&mut trace, 1, 1).report()
    };
    let quick = report(Nanos::micros(100), 99);
    assert_eq!(kinds(&quick), ["busy"]);
    assert!(quick.groups[0].periods.worst < Some(Nanos::micros(110)), "{quick:?}");
    assert_eq!(kinds(&report(Nanos::millis(100), 0)), ["stall", "busy"]);
}

#[test]
fn a_long_run_whose_polls_were_not_counted_is_no_stall() {
    let mut trace = with_clients(2);
    await_client(trace.compute(1, 1000, "parse < poll_loop < main"), 1, 1);
    assert_eq!(kinds(&trace.report()), ["busy"]);
}

#[test]
fn a_loop_is_not_stalled_while_another_thread_polls_it() {
    let mut trace = TraceBuilder::new(2);
    await_client(&mut trace, 1, 1);
    await_client(&mut trace, 1, 2).block_on(2, Call::Poll, socket(FileKind::Epoll, 0));
    trace.nap(1, 200, "c:usleep < resolve < poll_loop < main");
    assert_eq!(kinds(&await_client(&mut trace, 1, 1).at(2, POLL).report()), ["sleep"]);
}

#[test]
fn a_lock_that_stalls_a_loop_is_the_cause() {
    let mut trace = TraceBuilder::new(2);
    await_client(&mut trace, 1, 1);
    await_client(&mut trace, 1, 2).wait(1, mutex(2)).pass(200).wake(1, 2);
    assert_eq!(kinds(&await_client(&mut trace, 1, 1).report()), ["lock", "stall"]);
}

#[test]
fn a_slow_upstream_is_found_though_the_loop_is_idle() {
    let report = |millis| {
        let (mut trace, upstream) = (with_clients(2), socket(FileKind::Connected, 9));
        trace.name(upstream, "10.0.0.7:8000");
        for _ in 0..5 {
            let arrival = Arrival {
                is_answer: true,
                since_sent: Nanos::millis(millis),
                ..Arrival::default()
            };
            trace.block_on(1, Call::Poll, socket(FileKind::Epoll, 0)).pass(200);
            trace.deliver(1, upstream, Some(arrival)).at(1, POLL);
        }
        trace.report()
    };
    assert_eq!(
        verdict(&report(200)),
        "PEER 10.0.0.7:8000: 5 answers to t1 [1] took 200 ms on average, worst 200 ms"
    );
    assert_eq!(kinds(&report(4)), [""; 0]);
}
