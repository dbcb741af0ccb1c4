//! Healthy programs whose waits look like faults.

use super::*;
use crate::model::{Arrival, Call, FileKind, FileUse, Layout, Nanos, Turn};

#[test]
fn workers_that_take_turns_to_await_a_job_are_idle() {
    let findings = |file| {
        let (mut trace, jobs) = (TraceBuilder::new(3), socket(file, 5));
        trace.outsider(3, "feeder");
        for (leader, follower) in [(1, 2), (2, 1)].repeat(5) {
            trace.block_on(leader, Call::Read, jobs);
            trace.wait(follower, futex(0x1000, Layout::Mutex, Some(leader)));
            trace.nap(3, 40, "c:usleep < feeder").wake(leader, 3).at(leader, "c:read < a < worker");
            trace.wake(follower, leader).at(follower, "c:pthread_mutex_lock < a < worker");
        }
        kinds(&trace.report()).first().copied().unwrap_or_default().to_owned()
    };
    assert_eq!(findings(FileKind::Pipe), "");
    assert_eq!(findings(FileKind::Accepted), "lock", "one client keeps them all waiting");
}

#[test]
fn a_ticker_may_sleep_in_each_round_unless_it_retries() {
    let findings = |stack| {
        let mut trace = TraceBuilder::new(1);
        for _ in 0..6 {
            trace.nap(1, 100, "c:usleep < main").nap(1, 60, stack);
        }
        kinds(&trace.report()).join(" ")
    };
    assert_eq!(findings("c:usleep < read_sensor < collect < main"), "");
    assert_eq!(findings("c:usleep < backoff < collect < main"), "sleep");
}

#[test]
fn a_subscriber_that_acknowledges_does_not_wait_for_answers() {
    let (mut trace, broker) = (TraceBuilder::new(1), socket(FileKind::Connected, 9));
    trace.name(broker, "10.0.0.7:5672");
    let arrival = Arrival { is_answer: true, since_sent: Nanos::millis(200), ..Arrival::default() };
    for _ in 0..5 {
        trace.block_on(1, Call::Poll, socket(FileKind::Epoll, 0)).pass(200);
        trace.deliver(1, broker, Some(arrival)).at(1, "c:epoll_wait < main");
    }
    assert_eq!(kinds(&trace.report()), [""; 0]);
}

#[test]
fn a_blocking_pop_is_idle_beneath_any_wrapper() {
    let findings = |stack| {
        let turn = Some(Turn { awaits_answer: true, ..Turn::default() });
        let server = FileUse { turn, ..socket(FileKind::Connected, 7) };
        let mut trace = TraceBuilder::new(1);
        for _ in 0..5 {
            trace.block_on(1, Call::Read, server).pass(300).wake(1, 0).at(1, stack).pass(1);
        }
        kinds(&trace.report()).join(" ")
    };
    assert_eq!(findings("c:recv < execute_command < blpop < main"), "");
    assert_eq!(findings("c:recv < execute_command < hgetall < main"), "peer");
}

#[test]
fn one_stray_stack_does_not_make_a_mutex_of_a_condvar() {
    let (mut trace, signal) = (TraceBuilder::new(2), futex(0x2000, Layout::Semaphore, None));
    for stack in ["c:pthread_cond_wait"; 4].into_iter().chain(["c:pthread_mutex_lock"]) {
        trace.wait(1, signal).nap(2, 60, "c:usleep < producer").wake(1, 2);
        trace.at(1, &format!("{stack} < worker"));
    }
    assert!(trace.report().locks.iter().all(|lock| lock.is_idle));
}

#[test]
fn a_report_without_a_finding_admits_that_a_read_may_be_stuck() {
    let mut trace = TraceBuilder::new(1);
    trace.block_on(1, Call::Read, socket(FileKind::Pipe, 5)).pass(500);
    let report = trace.at(1, "c:read < ask_helper < main").report();
    assert!(report.without_finding.contains("in ask_helper count as idle"), "{report:?}");
}
