//! Waits that look like a lock and are none, and locks whose memory names the wrong thread.

use std::path::Path;

use super::*;

/// Runs a program to its end under a report.
fn launched(command: Peeka, program: &Path, scenario: &str) -> Value {
    let directory = scratch();
    let mut command = command.args(["--json", "--"]).arg(program).arg(scenario).command();
    run(command.current_dir(&directory)).json()
}

fn why(program: &Path, scenario: &str) -> Value {
    launched(peeka("why"), program, scenario)
}

/// A busy host may keep the threads from a CPU, which is true and no concern of these tests.
#[track_caller]
fn assert_no_waiting_is_blamed(report: &Value) {
    assert!(
        items(&report["findings"]).iter().all(|finding| finding["kind"] == "cpu"),
        "{report:#}"
    );
}

#[test]
fn a_join_is_no_lock_on_any_libc() {
    let _live = live();
    for libc in Libc::all() {
        let report = launched(peeka("locks --idle"), &libc.build("lookalikes.c"), "join");
        let [join] = items(&report["locks"]) else { panic!("{libc:?}: {report:#}") };
        assert!(join["kind"] == "join" && join["idle"] == true, "{libc:?}: {join:#}");
    }
}

#[test]
fn a_join_of_thread_2_in_a_pid_namespace_is_no_lock() {
    let _live = live();
    let contained = peeka("why --json -- unshare --pid --fork").arg(build("lookalikes.c"));
    assert_no_waiting_is_blamed(&contained.arg("join").json());
}

#[test]
fn data_behind_rusts_primitives_is_no_owner() {
    let _live = live();
    require_tool("rustc");
    let program = build("lookalikes_rust.rs");
    let report = why(&program, "mutex");
    let finding = first(&report, "lock");
    assert_eq!(comms(&finding["culprits"]), ["holder"], "{finding:#}");
    assert_in(&finding["culprits"][0], "take_long");
    assert_no_waiting_is_blamed(&why(&program, "condvar"));
}

#[test]
fn a_worker_of_io_uring_is_not_in_its_creators_call() {
    let _live = live();
    let report = launched(peeka("locks"), &build("lookalikes.c"), "io_uring");
    for lock in items(&report["locks"]) {
        assert_eq!(comms(&lock["waiters"]), ["lookalikes"], "{lock:#}");
    }
}

#[test]
fn writers_behind_a_reader_do_not_blame_each_other_on_any_libc() {
    let _live = live();
    for libc in Libc::all() {
        for scenario in ["readers", "shared_readers"] {
            let report = why(&libc.build("lookalikes.c"), scenario);
            let finding = first(&report, "lock");
            assert_eq!(finding["lock"], "table_lock", "{libc:?}");
            assert_eq!(comms(&finding["culprits"]), ["reader"], "{libc:?} {scenario}: {finding:#}");
            assert_in(&finding["culprits"][0], "take_long");
        }
    }
}

#[test]
fn the_newer_futex_calls_show_a_lock_as_the_old_one_does() {
    let _live = live();
    for call in ["futex_wait", "futex_waitv"] {
        let report = why(&build("lookalikes.c"), call);
        let finding = first(&report, "lock");
        assert_eq!(finding["lock"], "own_lock", "{call}");
        assert_eq!(comms(&finding["culprits"]), ["holder"], "{call}: {finding:#}");
    }
}

#[test]
fn a_mutex_that_was_inherited_across_fork_has_no_holder() {
    let _live = live();
    for libc in Libc::all().into_iter().filter(|libc| !libc.is_musl()) {
        let report = why(&libc.build("lookalikes.c"), "inherited");
        let finding = first(&report, "lock");
        assert!(
            finding["summary"].as_str().unwrap().contains("inherited across fork"),
            "{finding:#}"
        );
        assert_eq!(finding["inherited_from"]["comm"], "flusher");
        assert_eq!(
            [comms(&finding["victims"]), comms(&finding["holders"])],
            [vec!["child"], vec![]]
        );
    }
}

#[test]
fn the_barriers_of_a_stripped_openmp_are_no_locks() {
    let _live = live();
    let report = launched(peeka("locks --idle"), &build_with("openmp.c", &["-fopenmp"]), "");
    let barriers = items(&report["locks"]).iter().filter(|lock| lock["waits"].as_u64() > Some(20));
    assert!(barriers.clone().count() > 0, "{report:#}");
    assert!(barriers.clone().all(|barrier| barrier["idle"] == true), "{report:#}");
}

#[test]
fn a_global_mutex_has_its_variables_name_on_any_libc() {
    let _live = live();
    for libc in Libc::all() {
        let report = why(&libc.build("lookalikes.c"), "inherited");
        assert_eq!(first(&report, "lock")["lock"], "log_lock", "{libc:?}");
    }
}
