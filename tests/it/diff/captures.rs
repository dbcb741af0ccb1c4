//! `diff` on recordings.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::diff;
use crate::profiles::{rows, scenario};
use crate::support::*;

#[test]
fn a_planted_fault_is_new_one_way_and_gone_the_other() {
    let healthy = scenario("sleeper");
    for fault in ["convoy", "throttle", "deadlock", "noisy"] {
        let faulty = scenario(fault);
        let finding = &peeka("why -i").arg(&faulty).json()["findings"][0];
        let report = diff("", &healthy, &faulty).json();
        let first = &report["changes"][0];
        assert_eq!([&first["key"], &first["after_ns"]], [&finding["key"], &finding["cost_ns"]]);
        assert_eq!(first["direction"], "new", "{first}");
        diff("--check", &healthy, &faulty).run().exits_with(3);

        let back = diff("", &faulty, &healthy).json();
        let is_gone =
            |change: &Value| change["key"] == finding["key"] && change["direction"] == "gone";
        assert!(rows(&back, "changes").iter().any(is_gone), "{back:#}");
    }
}

#[test]
fn two_parts_of_a_steady_fault_are_alike_whatever_their_lengths() {
    let file = scenario("convoy");
    let start = peeka("why -i").arg(&file).json()["capture"]["start_ns"].as_f64().unwrap() / 1e9;
    let middle = start + 0.25;
    let times = format!("--time ,{middle:.6} --time {middle:.6},");
    let report = peeka(&format!("diff --check {times}")).arg(&file).json();
    assert!(rows(&report, "changes").is_empty(), "{report:#}");
    assert_between("the scale", &report["scale"], 1.5, 2.1);
}

#[test]
fn a_recording_may_come_through_a_pipe() {
    let recording = fs::read(scenario("convoy")).unwrap();
    let run = diff("", &scenario("sleeper"), Path::new("-")).run_with_stdin(recording);
    assert_mentions(
        &run.text(),
        &["NEW     LOCK g_account_lock", "working time", "Run-queue delay"],
    );
}

#[test]
fn what_cannot_be_compared_is_refused_with_a_remedy() {
    let recording = scenario("sleeper");
    let directory = scratch();
    let folded = directory.path().join("stacks.folded");
    fs::write(&folded, "main;work 10\n").unwrap();
    assert_mentions(&diff("", &recording, &folded).run().error(1), &["peeka top --input"]);
    assert_mentions(&peeka("diff").arg(&recording).run().error(2), &["--time"]);
    let outside = diff("--time 1,2 --time ,", &recording, &recording).run().error(1);
    assert_mentions(&outside, &["BEFORE", "before the file begins"]);
}
