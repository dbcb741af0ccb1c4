//! Which futexes are locks, and whose memory is believed.

use super::*;
use crate::model::{Call, Nanos, Pid, State, Thread, Tid, fixtures};

#[test]
fn an_owner_that_is_no_thread_is_not_named() {
    let report = TraceBuilder::new(1).wait(1, mutex(77)).pass(100).report();
    assert_eq!((kinds(&report), report.locks[0].holders.len()), (vec!["lock"], 0));
}

#[test]
fn a_semaphore_is_a_lock_only_if_its_waiters_post_it() {
    let semaphore = futex(0x2000, Layout::Semaphore, None);
    for (rounds, is_lock) in [([(1, 2), (2, 1)], true), ([(3, 1), (3, 2)], false)] {
        let mut trace = TraceBuilder::new(3);
        for (poster, waiter) in rounds.repeat(4) {
            trace.wait(waiter, semaphore).pass(10).wake(waiter, poster);
        }
        let report = trace.report();
        assert_eq!((!report.locks[0].is_idle, report.findings.len()), (is_lock, is_lock.into()));
    }
}

#[test]
fn barriers_and_musls_condvars_are_not_locks() {
    let bare =
        |address, value| Futex { layout: None, value, ..futex(address, Layout::Mutex, None) };
    let mut trace = TraceBuilder::new(4);
    for round in 0..8 {
        let last = round % 4 + 1;
        let others = || (1..=4).filter(move |&tid| tid != last);
        for tid in others() {
            trace.wait(tid, bare(0x2000, round as u32));
        }
        trace.pass(10);
        for tid in others() {
            trace.wake(tid, last);
        }
        trace.wait(1, bare(0x3000, 2)).pass(10).wake(1, 2);
    }
    assert_eq!(
        trace.report().locks.iter().map(|lock| !lock.is_idle).collect::<Vec<_>>(),
        [false; 2]
    );
}

#[test]
fn a_lock_around_accept_is_idle() {
    let report =
        TraceBuilder::new(2).block(1, Call::Accept, None).wait(2, mutex(1)).pass(100).report();
    assert_eq!((!report.locks[0].is_idle, report.findings.len()), (false, 0));
}

#[test]
fn programs_that_have_one_pid_in_turn_keep_their_own_locks() {
    let mut trace = TraceBuilder::new(2);
    for comm in ["first", "second"] {
        trace.exit(2).fork(2, comm).switch(0, State::Runnable, 2);
        trace.wait(2, Futex { pid: Pid(2), ..mutex(None) }).pass(30).wake(2, 0);
    }
    assert_eq!(trace.report().locks.len(), 2);
}

#[test]
fn a_layout_is_trusted_only_if_its_library_made_the_call() {
    let holders = |stack| {
        let mut trace = TraceBuilder::new(2);
        trace.wait(1, mutex(2)).pass(100).sample_wait(1, &fixtures::stack(stack), Nanos::ZERO);
        millis(&trace.report().locks[0].holders)
    };
    assert_eq!(holders("c:pthread_mutex_lock < main"), [(2, 100)]);
    assert_eq!(holders("c:syscall < Mutex::lock_contended < main"), []);
    assert_eq!(holders("wait_for_job < main < c:__libc_start_main"), []);
}

#[test]
fn the_owner_of_a_private_lock_is_in_its_process() {
    let mut trace = TraceBuilder::new(2);
    trace.describe(Thread { tid: Tid(2), pid: Some(Pid(2)), ..Thread::default() });
    let report = trace.wait(1, mutex(2)).pass(100).report();
    assert!(report.locks[0].holders.is_empty() && report.locks[0].inherited_from.is_none());
}

/// A futex of which only the value is known.
fn counter_at(value: u32) -> Futex {
    Futex { layout: None, value, ..futex(0x2000, Layout::Semaphore, None) }
}

#[test]
fn a_barrier_at_which_two_threads_are_last_in_turn_is_no_lock() {
    let mut trace = TraceBuilder::new(2);
    for (round, (waiter, last)) in (0..).zip([(1, 2), (2, 1)].repeat(6)) {
        trace.wait(waiter, counter_at(round)).pass(10).wake(waiter, last);
    }
    assert!(trace.report().locks[0].is_idle);
}

#[test]
fn a_lock_whose_word_counts_its_releases_is_still_a_lock() {
    let mut trace = TraceBuilder::new(3);
    trace.wait(2, counter_at(0)).wait(3, counter_at(0));
    for (releases, (holder, next)) in (1..).zip([(1, 2), (2, 3), (3, 1)].repeat(4)) {
        trace.pass(10).wake(next, holder).wait(holder, counter_at(releases));
    }
    assert_eq!(kinds(&trace.report()), ["lock"]);
}

#[test]
fn the_reader_count_of_a_musl_rwlock_is_not_its_owner() {
    let one_reader = futex(0x2000, Layout::MuslMutex, Some(1));
    assert_eq!(
        kinds(&TraceBuilder::new(2).wait(1, one_reader).pass(60).wake(1, 2).report()),
        ["lock"]
    );
}

#[test]
fn a_deadlock_that_a_later_stack_refutes_is_dropped() {
    let (mut trace, stack) = (TraceBuilder::new(2), fixtures::stack("c:syscall < wait_for_job"));
    trace.wait(1, mutex(1)).pass(60).wake(1, 2).sample_wait(1, &stack, Nanos::ZERO);
    assert_eq!(kinds(&trace.report()), [""; 0]);
}

#[test]
fn a_mutex_whose_owner_is_gone_says_so() {
    let (mut trace, stack) = (TraceBuilder::new(1), fixtures::stack("c:pthread_mutex_lock < main"));
    trace.wait(1, mutex(77)).pass(60).sample_wait(1, &stack, Nanos::ZERO);
    assert!(says(&trace.report(), "thread 77 exited with the lock held"));
}
