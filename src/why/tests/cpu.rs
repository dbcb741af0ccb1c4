//! Delays for a CPU.

use super::*;
use crate::model::{Nanos, Role, State, Thread, Tid};
use crate::why::SingleWaits;

#[test]
fn a_delay_is_laid_to_each_cpu_on_which_it_was_spent() {
    let mut trace = TraceBuilder::new(3);
    trace.sleep(1).migrate(1, 2).pass(1).queue(1, 0).pass(30);
    trace.migrate(1, 3).pass(10).switch(3, State::Sleeping, 1);
    let report = trace.report();
    assert_eq!(kinds(&report), ["cpu"]);
    assert_eq!(millis(&report.findings[0].culprits), [(2, 30), (3, 10)]);
}

#[test]
fn nobody_is_blamed_for_a_delay_on_an_idle_cpu() {
    let report = TraceBuilder::new(2)
        .sleep(1)
        .pass(1)
        .queue(1, 0)
        .pass(30)
        .switch(0, State::Runnable, 1)
        .report();
    let ran = &report.findings[0].details["ran"];
    assert_eq!([&ran[0]["tid"], &ran[0]["wait_ns"]], [0, 30_000_000]);
    assert!(ran[1].is_null() && report.findings[0].culprits.is_empty());
}

#[test]
fn time_across_a_loss_is_unknown_and_nobodys_fault() {
    let report =
        TraceBuilder::new(2).wait(1, mutex(2)).pass(50).lose_events().pass(50).wake(1, 2).report();
    let time = report.threads.iter().find(|time| time.thread.tid == Tid(1)).unwrap();
    assert_eq!((time.unknown, report.findings.len()), (Nanos::millis(100), 0));
}

#[test]
fn a_thread_that_the_last_listing_finds_on_a_cpu_has_not_starved() {
    let mut trace = TraceBuilder::new(1);
    trace.sleep(1).pass(20).queue(1, 0).pass(800);
    assert_eq!(kinds(&trace.report()), ["cpu"]);
    let report = trace.list_on_cpu(1).report();
    let time = &report.threads[0];
    assert_eq!([time.blocked, time.runnable, time.unknown], [20, 0, 800].map(Nanos::millis));
    assert_eq!(kinds(&report), [""; 0]);
}

#[test]
fn a_preemption_explains_the_delay_that_it_begins_if_that_is_worse() {
    let mut trace = TraceBuilder::new(1);
    let preempted = trace.sleep(1).pass(5).wake(1, 0).pass(1).now();
    trace.switch(1, State::Preempted, 0).pass(9).switch(0, State::Runnable, 1);
    let length = |time| trace.picking(SingleWaits::At(time)).single_waits[0].window.length();
    assert_eq!(
        [length(preempted - Nanos::micros(1)), length(preempted)],
        [5, 9].map(Nanos::millis)
    );
}

/// A process runs for 1 ms on thread 1's CPU, after it has waited there.
fn short_life(trace: &mut TraceBuilder, comm: &str, delay_micros: u64) {
    trace.fork(2, comm).pass_micros(delay_micros).switch(1, State::Preempted, 2);
    trace.pass(1).switch(2, State::Dead, 1);
}

/// Each process of a script waits for a hog, for as many microseconds as `delay_of` its number gives.
fn script(processes: u64, delay_of: fn(u64) -> u64) -> Report {
    let mut trace = TraceBuilder::new(2);
    let hog = Thread { tid: Tid(1), role: Role::Context, ..Thread::default() };
    trace.describe(hog).exit(2).migrate(2, 1);
    for number in 0..processes {
        short_life(&mut trace, "awk", delay_of(number));
    }
    trace.report()
}

#[test]
fn short_processes_that_each_lose_little_are_starved_together() {
    let report = script(300, |_| 3_000);
    assert_eq!(kinds(&report), ["cpu"]);
    assert_eq!(millis(&report.findings[0].culprits), [(1, 900)]);
}

#[test]
fn short_processes_stay_starved_when_most_of_them_are_forgotten() {
    assert_eq!(kinds(&script(40_000, |_| 3_000)), ["cpu"]);
}

#[test]
fn short_processes_with_brief_or_rare_delays_are_healthy() {
    assert_eq!(kinds(&script(300, |_| 200)), [""; 0]);
    assert_eq!(kinds(&script(300, |number| if number % 50 == 0 { 3_000 } else { 0 })), [""; 0]);
}

#[test]
fn programs_that_have_one_pid_in_turn_keep_their_own_delays() {
    let mut trace = TraceBuilder::new(2);
    trace.exit(2).migrate(2, 1);
    short_life(&mut trace, "first", 500_000);
    short_life(&mut trace, "second", 10);
    let report = trace.report();
    let [victim] = &report.findings[0].loss.victims[..] else { panic!("{report:?}") };
    assert_eq!((&*victim.thread.comm, victim.time), ("first", Nanos::millis(500)));
}
