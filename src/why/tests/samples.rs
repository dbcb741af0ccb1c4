//! Verdicts from samples, of which a few prove nothing.

use std::sync::Arc;

use super::*;
use crate::model::fixtures::{self, Stacks};
use crate::model::{Call, Nanos, Stack, State};

/// Thread 1 holds a lock 20,000 times for 40 µs, and is sampled in a few of those.
fn short_holds(stack: &Arc<Stack>, samples: usize) -> TraceBuilder {
    let mut trace = TraceBuilder::new(2);
    for round in (0..20_000).rev() {
        trace.wait(2, mutex(1)).pass_micros(20);
        if round % 1000 == 0 && round / 1000 < samples {
            trace.sample(1, stack);
        }
        trace.pass_micros(20).wake(2, 1).pass_micros(60);
    }
    trace
}

fn culprits_stack(trace: &TraceBuilder) -> Option<Arc<Stack>> {
    trace.report().findings[0].culprits[0].mostly.stack.clone()
}

#[test]
fn three_samples_tell_where_short_holds_are_spent_and_two_do_not() {
    let stack = fixtures::stack("crunch < main");
    assert_eq!(culprits_stack(&short_holds(&stack, 2)), None);
    assert_eq!(culprits_stack(&short_holds(&stack, 3)), Some(stack));
}

#[test]
fn a_sample_that_many_threads_waited_through_is_still_one() {
    let (mut trace, stack) = (TraceBuilder::new(6), fixtures::stack("crunch < main"));
    for round in 0..40 {
        for tid in 2..=6 {
            trace.wait(tid, mutex(1));
        }
        if round == 20 {
            trace.pass(1).sample(1, &stack);
        }
        trace.pass(1);
        for tid in 2..=6 {
            trace.wake(tid, 1);
        }
    }
    assert_eq!(culprits_stack(&trace), None);
}

#[test]
fn one_sample_tells_of_its_own_long_hold_but_outweighs_no_other_sample() {
    let mut stacks = Stacks::default();
    let [usual, rare] = ["crunch < main", "rotate < main"].map(|text| stacks.get(text));
    let long_hold = |mut trace: TraceBuilder| {
        trace.wait(2, mutex(1)).pass(15).sample(1, &rare).pass(15).wake(2, 1);
        culprits_stack(&trace)
    };
    assert_eq!(long_hold(TraceBuilder::new(2)), Some(Arc::clone(&rare)));
    assert_eq!(long_hold(short_holds(&usual, 10)), Some(usual));
}

/// Thread 1 waits 40 µs for each of the holders, on a lock that only its stack shows. Each of these
/// waits stands for 64 ms.
fn sampled_waits(holders: &[i32], hold: fn(&mut TraceBuilder, i32)) -> Report {
    let (mut trace, stack) = (TraceBuilder::new(6), fixtures::stack("LockAcquire < main"));
    for &holder in holders {
        hold(trace.block(1, Call::Poll, None), holder);
        trace.wake(1, holder).sample_wait(1, &stack, Nanos::millis(64)).pass(100);
    }
    trace.report()
}

fn running(trace: &mut TraceBuilder, _holder: i32) {
    trace.pass_micros(40);
}

/// Thread 6 takes the holder's CPU.
fn starve(trace: &mut TraceBuilder, holder: i32, micros: u64) {
    trace.sleep(6).migrate(6, holder as u16).queue(6, 0).switch(holder, State::Preempted, 6);
    trace.pass_micros(micros).switch(6, State::Preempted, holder);
    trace.migrate(6, 6).switch(0, State::Runnable, 6);
}

#[test]
fn every_sampled_wait_for_a_custom_lock_counts_toward_its_holder() {
    let report = sampled_waits(&[2, 3, 4, 5].repeat(5), running);
    let mut holders = millis(&report.locks[0].holders);
    holders.sort_unstable();
    assert_eq!(holders, [(2, 320), (3, 320), (4, 320), (5, 320)]);
}

#[test]
fn a_verdict_from_sampled_waits_marks_its_time_and_its_count_as_estimates() {
    let summary = sampled_waits(&[2; 7], running).findings[0].summary.to_string();
    assert!(summary.contains("blocked about 448 ms") && summary.contains("; about 11200 waits"));

    let mut trace = TraceBuilder::new(2);
    trace.wait(2, mutex(1)).pass(40).wake(2, 1);
    let summary = trace.report().findings[0].summary.to_string();
    assert!(summary.contains("blocked 40.0 ms") && summary.contains("; 1 wait,"), "{summary}");
}

#[test]
fn a_culprit_takes_more_than_a_few_sampled_waits() {
    let culprits = |holders: &[i32]| millis(&sampled_waits(holders, running).findings[0].culprits);
    assert_eq!(culprits(&[2; 5]), []);
    assert!(says(&sampled_waits(&[2; 5], running), "too few samples to name one"));
    assert_eq!(culprits(&[2; 7]), [(2, 448)]);
    let mostly_one = [2, 2, 2, 2, 2, 2, 2, 3, 4, 5];
    assert_eq!(culprits(&mostly_one), []);
    assert_eq!(culprits(&mostly_one.repeat(12)), [(2, 5376)]);
}

#[test]
fn holders_that_are_ahead_by_chance_do_not_add_up_to_a_verdict() {
    let report = sampled_waits(&[2, 3, 4].repeat(2), running);
    assert_eq!(millis(&report.findings[0].culprits), []);
    let report = sampled_waits(&[2, 3, 4].repeat(15), running);
    assert_eq!(report.findings[0].culprits.len(), 3);
}

#[test]
fn one_examined_wait_does_not_stand_for_those_passed_over() {
    let (mut trace, stack) = (TraceBuilder::new(5), fixtures::stack("work < main"));
    // A hotter lock uses up the thread's pace.
    for _ in 0..2000 {
        trace.wait(1, futex(0x2000, Layout::Mutex, None)).pass_micros(40).wake(1, 2);
    }
    for holder in [2, 3, 4, 5].repeat(5) {
        trace.wait(1, mutex(None)).pass_micros(10).wake(1, holder);
    }
    trace.wait(1, mutex(None)).pass_micros(5).sample(3, &stack).pass_micros(5).wake(1, 3);
    let lock = &trace.report().locks[1];
    assert_eq!((lock.waits, lock.holders.len()), (21, 1));
    assert_eq!((millis(&lock.culprits), lock.is_undecided), (vec![], true));
}

#[test]
fn an_inversion_takes_more_than_a_few_sampled_waits() {
    let starved = |trace: &mut TraceBuilder, holder| starve(trace, holder, 40);
    assert_eq!(kinds(&sampled_waits(&[2; 3], starved)), ["lock"]);
    assert_eq!(kinds(&sampled_waits(&[2; 7], starved)), ["inversion"]);
}

#[test]
fn a_holder_that_may_have_been_starved_is_not_blamed() {
    let mostly_starved = |trace: &mut TraceBuilder, holder| {
        trace.pass_micros(12);
        starve(trace, holder, 28);
    };
    let report = sampled_waits(&[2; 20], mostly_starved);
    assert_eq!((kinds(&report), millis(&report.findings[0].culprits)), (vec!["lock"], vec![]));
    assert!(says(&report, "starved the holder"));
    let report = sampled_waits(&[2; 30], mostly_starved);
    assert_eq!(kinds(&report), ["inversion"]);
    assert_eq!(millis(&report.findings[0].culprits), [(6, 1344)]);
}
