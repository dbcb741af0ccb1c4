//! Recordings, other tools' files, and the commands that write and show them.

mod call_chains;
mod compressed;
mod damage;
mod export;
mod flight;
mod full_disk;
mod live;
mod output;
mod overwriting;
mod perf;
mod perf_file;
mod perfetto;
mod public;
mod recording;
mod story;
mod text;
mod timehist;
mod trace_dat;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// A file in a directory of its own, which is removed when this is dropped.
pub struct Sample {
    pub path: PathBuf,
    _directory: tempfile::TempDir,
}

impl Sample {
    /// A path for something else to write.
    pub fn unwritten() -> Self {
        let directory = scratch();
        Self { path: directory.path().join("sample"), _directory: directory }
    }

    pub fn of(contents: impl AsRef<[u8]>) -> Self {
        let sample = Self::unwritten();
        fs::write(&sample.path, contents).unwrap();
        sample
    }

    /// The recording that peeka makes of it.
    pub fn converted(&self) -> Self {
        let recording = Self::unwritten();
        self.read_by("sched record -o").arg(&recording.path).run().success();
        recording
    }

    /// The Perfetto trace that peeka makes of it.
    pub fn exported(&self) -> Self {
        let trace = Self::unwritten();
        self.read_by("export -o").arg(&trace.path).run().success();
        trace
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    /// A command with this as its input. The value of its last option may follow.
    pub fn read_by(&self, words: &str) -> Peeka {
        let (command, options) = words.split_at(words.find(" -").unwrap_or(words.len()));
        peeka(command).arg("-i").arg(&self.path).args(options.split_whitespace())
    }

    #[track_caller]
    pub fn lat(&self) -> Value {
        self.read_by("sched lat --per-thread").json()
    }

    #[track_caller]
    pub fn slices(&self) -> Vec<Value> {
        of_type("slice", self.read_by("sched timehist").json_lines())
    }
}

pub fn of_type(kind: &str, lines: Vec<Value>) -> Vec<Value> {
    lines.into_iter().filter(|line| line["type"] == kind).collect()
}

pub fn notices(report: &Value) -> String {
    report["capture"]["notices"].to_string()
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A script of the project, run by the Python that has Perfetto's package.
fn perfetto_script(path: &str) -> Command {
    // scripts/python-env makes it.
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../test-venv/bin/python");
    assert!(python.exists(), "it needs Perfetto's Python package; `make test` installs that");
    let mut command = Command::new(python);
    command.arg(in_project(path));
    command
}

/// Two forms of the same events give the same table, rows, wakers and notices.
#[track_caller]
fn assert_same_reports(file: &Sample, plain: &Sample) {
    let [ours, expected] = [file, plain].map(|file| {
        let mut table = file.lat();
        table["capture"]["source"] = Value::Null;
        let mut rows = file.read_by("sched timehist -w -M").json_lines();
        rows.retain(|row| row["type"] != "capture");
        rows.insert(0, table);
        rows
    });
    for (row, expected_row) in ours.iter().zip(&expected) {
        assert_eq!(row, expected_row);
    }
    assert_eq!(ours.len(), expected.len());
}

/// Holds peeka's reading of `file` to tests/reference.py's reading of the same events in `text`,
/// for the threads that `judged` picks.
#[track_caller]
pub fn assert_as_reference(
    file: &Sample,
    text: &Sample,
    ready: &str,
    judged: impl Fn(u64) -> bool,
) {
    let mut reference = Command::new("python3");
    reference.arg(in_project("tests/reference.py")).args(["--rows", "--ready", ready]);
    let theirs = run(reference.arg(&text.path)).json();
    let ours = file.read_by("sched lat --per-thread --ready").arg(ready).json();
    let our_rows = of_type("slice", file.read_by("sched timehist --ready").arg(ready).json_lines());

    let pick = |rows: &[Value], keys: &str| -> Vec<Value> {
        let rows = rows.iter().filter(|row| judged(row["tid"].as_u64().unwrap()));
        rows.map(|row| json!(keys.split(' ').map(|key| row.pointer(key)).collect::<Vec<_>>()))
            .collect()
    };
    let [our_rows, their_rows] = [&our_rows, theirs["rows"].as_array().unwrap()]
        .map(|rows| pick(rows, "/time_ns /cpu /tid /comm /wait_ns /delay_ns /run_ns"));
    assert!(their_rows.len() >= 20, "only {} rows to compare", their_rows.len());
    our_rows.iter().zip(&their_rows).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(our_rows.len(), their_rows.len());

    let [ours, theirs] = [&ours, &theirs].map(|report| {
        // The reference leaves out a thread that is only woken.
        let seen = |task: &&Value| task["switches"] != 0 || task["delay"]["count"] != 0;
        let seen: Vec<_> = tasks(report).iter().filter(seen).cloned().collect();
        let delay = "/delay/count /delay/total_ns /delay/max_ns /delay/max_end_ns";
        let mut totals = pick(&seen, &format!("/tid /voluntary /involuntary {delay}"));
        totals.sort_by_key(Value::to_string);
        totals
    });
    assert_eq!(ours, theirs);
}
