//! What `locks` reads from the running process: how long locks are held, and how often taken.

use std::process::Command;

use super::*;

#[track_caller]
fn named<'a>(report: &'a Value, ending: &str) -> &'a Value {
    let locks = report["locks"].as_array().unwrap();
    let found = locks.iter().find(|lock| lock["name"].as_str().unwrap().ends_with(ending));
    found.unwrap_or_else(|| panic!("no {ending} in {report:#}"))
}

/// The report on a workload that waits for a line, and what the workload says of itself.
fn report_and_truth(flags: &str, workload: &mut Command) -> (Value, String) {
    let mut workload = start_workload(workload);
    let locks = peeka(&format!("locks --json -d 20 {flags}")).pid(workload.pid()).start();
    workload.send("\n");
    let truth = workload.wait().text();
    (locks.stop().json(), truth)
}

#[test]
fn a_command_is_counted_exactly_from_its_start_with_every_c_library() {
    let _live = live();
    for libc in Libc::all() {
        let program = libc.build("acquisitions.c");
        let report = peeka("locks --acquisitions --").arg(program).arg("twice").json();
        for (name, count) in [("g_mutex", 2), ("g_rwlock", 3), (" in take_heap_mutex", 1)] {
            let lock = named(&report, name);
            assert_eq!([&lock["acquisitions"], &lock["waits"]], [count, 0], "{libc:?}: {lock}");
            assert_eq!(lock["acquisitions_precision"], "exact", "{libc:?}: {lock}");
        }
    }
    let text = peeka("locks --acquisitions --").arg(build("acquisitions.c")).arg("twice").text();
    assert!(text.contains(" 2 acquisitions, 0 waits\n"), "{text}");
}

#[test]
fn the_held_share_is_what_the_holders_measured() {
    let _live = live();
    let program = build("acquisitions.c");
    for flags in ["", "--acquisitions"] {
        let (report, truth) = report_and_truth(flags, Command::new(&program).arg("share"));
        let truth: Value = serde_json::from_str(&truth).unwrap();
        let mutex = named(&report, "g_mutex");
        // From 250 reads, the standard error is three points.
        assert_within("the mutex", &mutex["held_share"], &truth["mutex"], 0.15);
        assert_between("its waits", &mutex["waits"], 1, 1_000);
        if flags.is_empty() {
            assert!(mutex["acquisitions"].is_null(), "{mutex}");
        } else {
            assert_eq!(mutex["acquisitions"], truth["acquisitions"]);
            let share = &named(&report, "g_rwlock")["held_share"];
            assert_within("the rwlock", share, &truth["rwlock"], 0.15);
        }
    }
}

#[test]
fn a_hot_lock_is_probed_only_in_bursts_and_says_so() {
    let _live = live();
    let program = build("acquisitions.c");
    let (report, truth) = report_and_truth("--acquisitions", Command::new(program).arg("hot"));
    let truth: Value = serde_json::from_str(&truth).unwrap();
    let lock = named(&report, "g_mutex");
    assert_eq!(lock["acquisitions_precision"], "at_least", "{lock}");
    assert_between("the count", &lock["acquisitions"], 1_000, &truth["acquisitions"]);
}

#[test]
fn the_locks_of_every_python_are_counted() {
    let _live = live();
    let count_of = |report: &Value, count: u64| {
        let locks = report["locks"].as_array().unwrap().iter();
        locks.filter(|lock| lock["kind"] == "python_lock" && lock["acquisitions"] == count).count()
    };
    for python in Python::all_and_musl() {
        let mut workload = python.running("acquisitions.py", "held", 37);
        let (report, _) = report_and_truth("--acquisitions", &mut workload);
        assert_eq!(
            [count_of(&report, 37), count_of(&report, 74)],
            [1, 1],
            "{python:?}: {report:#}"
        );
    }
}

#[test]
fn counting_needs_processes_to_count_in() {
    let error = peeka("locks --acquisitions").run().error(2);
    assert_mentions(&error, &["--pid", "COMMAND"]);
}
