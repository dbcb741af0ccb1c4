//! The other tests trust the workloads' own truth, so it is checked here, without peeka.

use std::process::Command;

use crate::support::*;

#[test]
fn a_held_workload_waits_and_then_counts_its_sleeps() {
    let mut workload = planted_held("sleeper", 0.2);
    assert_eq!(std::fs::read_dir(format!("/proc/{}/task", workload.pid())).unwrap().count(), 1);
    workload.release();
    let truth = workload.wait().truth();
    let sleeper = truth.thread("pl-sleeper");
    assert_eq!(sleeper.sleep.n, 20);
    assert!(sleeper.voluntary >= 20 && sleeper.sleep.total_ns >= 200_000_000, "{sleeper:?}");
}

#[test]
fn a_stopped_python_workload_still_tells_its_truth() {
    require_tool("python3");
    let script = workload_source("planted.py");
    let workload = start_workload(Command::new("python3").arg(script).args(["lock", "100"]));
    let truth = workload.stop().truth();
    assert_eq!(truth.thread("pl-holder").role, "culprit");
    assert!(truth.end_ns - truth.start_ns < 50_000_000_000);
}

#[test]
fn the_quota_throttles_and_its_cgroup_is_removed() {
    let _live = live();
    let truth = planted("throttle", 0.5).wait().truth();
    assert_between("throttled time", &truth.facts["throttled_ns"], 2e8, 6e8);
    assert!(!std::path::Path::new(truth.facts["cgroup"].as_str().unwrap()).exists());
}
