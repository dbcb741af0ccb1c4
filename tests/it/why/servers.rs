//! Programs that were not written for these tests.

use std::process::Command;

use super::*;

#[test]
fn postgresql_waits_for_row_locks_and_not_for_clients() {
    let _live = live();
    let postgres = Postgres::start();
    let why = peeka("why --json -d 60 --children").pid(postgres.pid()).start();
    postgres.run("pgbench -c 8 -T 2");
    let report = why.stop().json();
    let finding = first(&report, "lock");
    assert_in(&finding["victims"][0], "ProcSleep");
    assert_eq!(finding["estimated"], true, "{finding:#}");
    assert_eq!(
        (items(&finding["victims"]).len(), items(&finding["culprits"]).len()),
        (8, 0),
        "{finding:#}"
    );
    let locks = items(&report["findings"]).iter().filter(|finding| finding["kind"] == "lock");
    assert!(
        locks
            .clone()
            .any(|finding| finding["lock"].as_str().unwrap().starts_with("XactLockTableWait")),
        "{report:#}"
    );
    assert!(
        !locks
            .map(|finding| finding["victims"].to_string())
            .any(|victims| victims.contains("secure_read")),
        "{report:#}"
    );
}

#[test]
fn stress_ng_contends_for_its_mutex() {
    let _live = live();
    require_tool("stress-ng");
    let directory = scratch();
    // As root, its threads would take every CPU at a real-time priority.
    let stress = Process::spawn(
        Command::new("setpriv")
            .args(["--bounding-set=-sys_nice", "stress-ng"])
            .args(["--mutex", "1", "--mutex-procs", "4", "-t", "3"])
            .current_dir(&directory),
    );
    let report = peeka("locks -d 1 --children").pid(stress.pid()).json();
    let lock = &report["locks"][0];
    assert_eq!(lock["kind"], "mutex", "{report:#}");
    assert!(items(&lock["waiters"]).len() >= 2 && items(&lock["holders"]).len() >= 2, "{lock:#}");
    stress.stop();
}
