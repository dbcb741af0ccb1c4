//! One analyzer that hands over window after window.

use super::*;
use crate::model::Nanos;
use crate::why::Analyzer;

/// Gives the analyzer the events that have been built, and takes the window up to now.
fn take_window(analyzer: &mut Analyzer, trace: &mut TraceBuilder) -> Report {
    analyzer.add(&std::mem::take(&mut trace.events));
    analyzer.take_window(trace.now())
}

#[test]
fn a_wait_that_spans_windows_counts_in_each_for_its_part() {
    let mut trace = TraceBuilder::new(2);
    let analyzer = &mut TraceBuilder::analyzer(Default::default());
    let first = take_window(analyzer, trace.wait(2, mutex(1)).pass(100));
    let second = take_window(analyzer, trace.pass(40).wake(2, 1).pass(10));
    let third = take_window(analyzer, trace.pass(500));

    assert_eq!(millis(&first.findings[0].culprits), [(1, 100)]);
    assert_eq!(millis(&second.findings[0].culprits), [(1, 40)]);
    assert_eq!(first.findings[0].key, second.findings[0].key);
    assert_eq!(kinds(&third), [""; 0]);
    for (report, length) in [(first, 101), (second, 50), (third, 500)] {
        assert_eq!(report.window.length(), Nanos::millis(length));
        for thread in &report.threads {
            assert_eq!(thread.columns().into_iter().sum::<Nanos>(), Nanos::millis(length));
        }
    }
}

#[test]
fn a_deadlock_is_found_in_every_window_while_it_lasts() {
    let mut trace = TraceBuilder::new(2);
    let analyzer = &mut TraceBuilder::analyzer(Default::default());
    trace.wait(1, mutex(2)).wait(2, futex(0x3000, Layout::Mutex, Some(1)));
    for _ in 0..3 {
        assert_eq!(kinds(&take_window(analyzer, trace.pass(100))), ["deadlock"]);
    }
    take_window(analyzer, trace.wake(1, 0).wake(2, 1).pass(1));
    assert_eq!(kinds(&take_window(analyzer, trace.pass(100))), [""; 0]);
}

#[test]
fn what_earlier_windows_used_is_forgotten() {
    let mut trace = TraceBuilder::new(2);
    let analyzer = &mut TraceBuilder::analyzer(Default::default());
    for window in 0..50 {
        for lock in 0..10 {
            trace
                .wait(2, futex(0x1000 * window + 8 * lock, Layout::Mutex, Some(1)))
                .pass(1)
                .wake(2, 1);
        }
        assert_eq!(take_window(analyzer, trace.pass(1)).locks.len(), 10);
    }
    assert_eq!(analyzer.remembered_locks(), 10);
}
