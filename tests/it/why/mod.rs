//! `locks` and `why`, against workloads whose faults are known.

mod acquisitions;
mod demo;
mod giving_way;
mod held_up;
mod locks;
mod lookalikes;
mod neighbours;
mod page;
mod planted;
mod servers;
mod single_waits;
mod snapshots;
mod working;

use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

fn comms(threads: &Value) -> Vec<&str> {
    let mut comms: Vec<_> =
        items(threads).iter().map(|thread| thread["comm"].as_str().unwrap()).collect();
    comms.sort();
    comms
}

#[track_caller]
fn named<'a>(threads: &'a Value, comm: &str) -> &'a Value {
    items(threads)
        .iter()
        .find(|thread| thread["comm"] == comm)
        .unwrap_or_else(|| panic!("no {comm} in {threads:#}"))
}

#[track_caller]
fn assert_in(thread: &Value, function: &str) {
    let is_it =
        |name: &Value| name.as_str().unwrap().split(['(', ':', '.']).any(|part| part == function);
    assert!(items(&thread["stack"]).iter().any(is_it), "no {function} in {thread:#}");
}

/// The first finding, which must be of this kind.
#[track_caller]
fn first<'a>(report: &'a Value, kind: &str) -> &'a Value {
    assert_eq!(report["findings"][0]["kind"], kind, "{report:#}");
    &report["findings"][0]
}

/// Attaches a command to a scenario that is under way.
fn mid_run(command: &str, scenario: &str) -> (Value, Truth) {
    let workload = planted(scenario, 20.0);
    let report = peeka(command).pid(workload.pid()).json();
    (report, workload.stop().truth())
}

fn recording_of(scenario: &str) -> (TempDir, PathBuf, Truth) {
    let (directory, workload) = (scratch(), planted(scenario, 20.0));
    let file = directory.path().join("app.data");
    peeka("sched record -g -d 0.6 -o").arg(&file).pid(workload.pid()).run().success();
    (directory, file, workload.stop().truth())
}
