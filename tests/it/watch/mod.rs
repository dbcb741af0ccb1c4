//! `peeka watch`: its incidents, what it survives, and its budgets.

mod budgets;
mod incidents;
mod soak;
mod survival;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// Starts tests/workloads/spikes.c, which ends after so many seconds at the latest.
pub fn service(seconds: u64) -> Process {
    start_workload(Command::new(build("spikes.c")).arg(seconds.to_string()))
}

fn watch(directory: &Path) -> Peeka {
    peeka("watch --json --dir").arg(directory)
}

/// The incidents that it has printed in full.
fn incidents(watch: &Process) -> Vec<Value> {
    let text = watch.stdout();
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Stages a spike, and waits for the next incident.
#[track_caller]
fn incident_after(spike: &str, service: &mut Process, watch: &mut Process) -> Value {
    let earlier = incidents(watch).len();
    service.send(format!("{spike}\n"));
    watch.wait_until(spike, |watch| incidents(watch).len() > earlier);
    incidents(watch).swap_remove(earlier)
}

#[track_caller]
fn assert_verdict(report: &Value, kind: &str, words: &[&str]) {
    let first = &report["findings"][0];
    assert_eq!(first["kind"], kind, "{report:#}");
    assert_mentions(&first.to_string(), words);
}

/// What `why` says of an incident's window in its recording, which must be whole.
#[track_caller]
fn replay(incident: &Value) -> Value {
    let seconds = |key: &str| incident["capture"][key].as_f64().unwrap() / 1e9;
    let window = format!("--time={:.6},{:.6}", seconds("start_ns"), seconds("end_ns"));
    let report = peeka("why -i").arg(incident["recording"].as_str().unwrap()).arg(window).json();
    let notices = report["capture"]["notices"].to_string();
    assert!(notices.contains("`peeka watch` saved this"), "{notices}");
    report
}
