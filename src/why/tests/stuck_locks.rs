//! Locks whose holders neither their memory nor a release names.

use super::*;
use crate::model::{
    Call, FileHolder, FileKind, FutexOperation, Layout, Nanos, Observation, Pid, Thread, Tid, Title,
};

const ROW: &str = "c:epoll_wait < XactLockTableWait < update < session";
const TUPLE: &str = "c:epoll_wait < LockAcquire < update < session";

/// A futex of which only a stack tells more.
fn bare(address: u64) -> Futex {
    Futex {
        layout: None,
        operation: FutexOperation::WaitBitset,
        ..futex(address, Layout::Semaphore, None)
    }
}

#[test]
fn a_file_lock_has_its_path_and_the_process_that_holds_it() {
    let (mut trace, file) = (TraceBuilder::new(2), socket(FileKind::Stored, 5));
    trace
        .outsider(2, "cron")
        .sleep(2)
        .name(file, "/run/state.lock")
        .block_on(1, Call::FileLock, file)
        .pass(100);
    assert!(says(&trace.report(), "unknown"));
    let report = trace
        .observe(Observation::FileHolder(FileHolder { inode: file.inode, pid: Pid(2) }))
        .report();
    assert_eq!(report.findings[0].lock.as_deref(), Some("/run/state.lock"));
    assert_eq!(millis(&report.findings[0].culprits), [(2, 100)]);
}

#[test]
fn a_session_in_a_transaction_is_a_suspect_and_no_culprit() {
    let mut trace = TraceBuilder::new(4);
    for (tid, state) in
        [(1, "UPDATE waiting"), (2, "UPDATE waiting"), (3, "idle in transaction"), (4, "idle")]
    {
        trace.describe(Thread {
            comm: "db".into(),
            tid: Tid(tid),
            pid: Some(Pid(tid)),
            ..Thread::default()
        });
        trace.observe(Observation::Title(Title { pid: Pid(tid), text: format!("db: {state}") }));
        trace.block(tid, Call::Poll, None);
    }
    let report = trace.pass(500).at(1, ROW).at(2, TUPLE).report();
    let [head, behind] = &report.findings[..] else { panic!("{report:?}") };
    assert_eq!(
        (&head.details["suspects"][0]["tid"], head.details["suspects"][1].is_null()),
        (&3.into(), true)
    );
    assert!(head.culprits.is_empty() && says(&report, "db: idle in transaction"));
    assert_eq!(behind.explained_by.as_ref(), Some(&head.key));
}

#[test]
fn a_session_that_is_queued_itself_is_not_blamed() {
    let mut trace = TraceBuilder::new(3);
    trace.sleep(3).block(2, Call::Poll, None).block(1, Call::Poll, None).pass(500);
    trace.wake(3, 0).wake(2, 3).at(2, ROW).pass_micros(10).wake(1, 2).at(1, TUPLE);
    for finding in &trace.report().findings {
        assert_eq!(millis(&finding.culprits), [(3, 500)], "{finding:?}");
    }
}

#[test]
fn a_timer_that_wakes_a_waiter_for_a_moment_does_not_end_its_wait() {
    let mut trace = TraceBuilder::new(2);
    trace.block(1, Call::Poll, None).pass(1000).wake(1, 0).at(1, ROW).pass_micros(50);
    let report = trace.block(1, Call::Poll, None).pass(500).wake(1, 2).at(1, ROW).report();
    let loss = &report.findings[0].loss;
    assert_eq!((loss.waits, loss.worst), (Some(1), Some(Nanos::millis(1500))));
}

#[test]
fn condvars_that_are_passed_on_one_at_a_time_are_a_lock() {
    let waits_in = "c:pthread_cond_timedwait < db+0x10 < read_row < session";
    let mut trace = TraceBuilder::new(2);
    for turn in 0..40 {
        let (holder, waiter) = if turn % 2 == 0 { (1, 2) } else { (2, 1) };
        trace.wait(waiter, bare(0x1000 * waiter as u64));
        trace.block_on(holder, Call::Read, socket(FileKind::Accepted, 1)).pass(30).wake(holder, 0);
        trace
            .at(holder, "c:read < session")
            .pass(1)
            .wake(waiter, holder)
            .at(waiter, waits_in)
            .pass(1);
    }
    assert!(
        verdict(&trace.report()).starts_with("LOCK a lock in read_row"),
        "{:?}",
        trace.report()
    );
}

#[test]
fn a_writer_that_only_readers_keep_out_is_told_so() {
    let said = |stack| {
        verdict(
            &TraceBuilder::new(2).wait(1, bare(0x1000)).pass(100).wake(1, 2).at(1, stack).report(),
        )
    };
    assert!(said("c:pthread_rwlock_wrlock < reload").ends_with("a writer starved by readers"));
    assert!(said("c:pthread_rwlock_rdlock < look_up").ends_with("worst 100 ms"));
}

#[test]
fn a_broadcast_is_a_herd_if_those_it_wakes_find_no_work() {
    let said = |work_micros| {
        let mut trace = TraceBuilder::new(6);
        for _ in 0..60 {
            (2..=6).for_each(|worker| _ = trace.wait(worker, bare(0x2000)));
            trace.pass(1);
            for worker in 2..=6 {
                trace
                    .wake(worker, 1)
                    .at(worker, "c:pthread_cond_wait < worker")
                    .wait(worker, mutex(1));
            }
            trace.compute(1, 10, "c:pthread_cond_broadcast < submit < main");
            (2..=6).for_each(|worker| _ = trace.wake(worker, 1));
            trace.pass_micros(work_micros);
        }
        trace.report()
    };
    let herd = said(0);
    assert!(verdict(&herd).ends_with("a thundering herd"), "{herd:?}");
    assert_eq!(herd.findings[0].details["herd"]["caller"]["stack"][1], "submit");
    assert!(!verdict(&said(500)).contains("herd"));
}
