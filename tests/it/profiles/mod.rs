//! The commands that profile and count, their formats, and the terminal UI.

mod attach;
mod call_graphs;
mod formats;
mod offcpu;
mod stat;
mod top;
mod ui;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// Records a held workload with its stacks, to its end.
fn record(mut workload: Process, directory: &Path) -> PathBuf {
    let file = directory.join("stacks.data");
    let recorder = peeka("sched record -g -o").arg(&file).pid(workload.pid()).start();
    workload.release();
    workload.wait().success();
    recorder.wait().success();
    file
}

/// The recording of a planted scenario.
pub fn scenario(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/scenarios/{name}.peeka"))
}

pub fn rows<'a>(report: &'a Value, key: &str) -> &'a [Value] {
    report[key].as_array().unwrap_or_else(|| panic!("no {key} in {report}"))
}

#[track_caller]
fn function<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = rows(report, "functions").iter().find(|function| function["name"] == name);
    found.unwrap_or_else(|| panic!("no function {name} in {report}"))
}

pub fn go_pprof(flags: &str, file: &Path) -> String {
    let mut command = Command::new("go");
    command.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"));
    run(command
        .args(["tool", "pprof", "-unit=ns", "-nodefraction=0"])
        .args(flags.split(' '))
        .arg(file))
    .text()
}

/// Flat and cumulative nanoseconds by function, as `go tool pprof -top` has them.
fn pprof_top(file: &Path) -> BTreeMap<String, [f64; 2]> {
    rows_of_pprof_top(&go_pprof("-top", file))
}

pub fn rows_of_pprof_top(text: &str) -> BTreeMap<String, [f64; 2]> {
    let row = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let times = [words[0], words[3]].map(|time| time.trim_end_matches("ns").parse().unwrap());
        let name = words[5..].join(" ");
        (name.trim_end_matches(" (inline)").trim_end_matches(" (partial-inline)").to_owned(), times)
    };
    text.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(row).collect()
}
