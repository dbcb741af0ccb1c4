//! `make stress`: abuse that takes too long for `make test`. It changes no setting of the machine.

mod endurance;
mod failures;
mod storm;

use serde_json::Value;

use crate::support::*;

/// Waits for a tracer, and gives the last object that it wrote.
#[track_caller]
fn last_record(outcome: Outcome) -> Value {
    serde_json::from_str(outcome.text().lines().last().unwrap()).unwrap()
}

/// The memory that a process has allocated, without what it maps of files and of BPF maps.
fn allocated_mib(pid: u32) -> f64 {
    let status = procfs::process::Process::new(pid.cast_signed()).unwrap().status().unwrap();
    status.rssanon.unwrap() as f64 / 1024.0
}

fn count(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap()
}
