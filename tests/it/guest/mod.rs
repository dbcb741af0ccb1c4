//! What `make test-kernels` adds to the live tests. Starting peeka is slow under emulation, so each
//! start is made to answer several questions.

mod commands;
mod cpus;
mod machine;
mod realtime;

use serde_json::Value;

/// The stacks of one thread in an `offcpu` report, the longest wait first, as `leaf < ... < root`.
fn stacks_of(report: &Value, thread: &str) -> Vec<String> {
    let rows = report["stacks"].as_array().unwrap().iter().filter(|row| row["comm"] == thread);
    let names = |row: &Value| serde_json::from_value::<Vec<String>>(row["stack"].clone()).unwrap();
    rows.map(|row| names(row).join(" < ")).collect()
}

#[track_caller]
fn assert_waits_in(report: &Value, thread: &str, functions: &[&str]) {
    let stacks = stacks_of(report, thread);
    let is_it = |stack: &String| functions.iter().all(|function| stack.contains(function));
    assert!(stacks.iter().any(is_it), "{thread} is not in {functions:?}: {stacks:#?}");
}

/// All but the one about stripped files, as a guest has no debug packages.
fn notices(report: &Value) -> String {
    let mut notices = report["capture"]["notices"].as_array().unwrap().clone();
    notices.retain(|notice| !notice.as_str().unwrap().starts_with(crate::stacks::STRIPPED));
    Value::from(notices).to_string()
}
