//! Goroutines, on tests/workloads/goroutines.go. `make test-go` repeats these for more builds.

mod offcpu;
mod why;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Process, left_out, run, start_workload, workload_source};

/// The Go of scripts/install-go.
pub fn recent_go() -> Option<PathBuf> {
    let go = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("go").join("bin/go");
    if !go.exists() {
        left_out("a recent Go is left out; with micromamba, `make test` adds it");
    }
    go.exists().then_some(go)
}

/// $PEEKA_GO_PROGRAM, or else a stripped build by a recent Go.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(program) = env::var_os("PEEKA_GO_PROGRAM") {
        return program.into();
    }
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let program = directory.join("goroutines");
    let mut build = Command::new(recent_go().unwrap_or("go".into()));
    build.env("CGO_ENABLED", "0").env("GOCACHE", directory.join("go-cache"));
    build.args(["build", "-ldflags=-s -w", "-o"]).arg(&program);
    run(build.arg(workload_source("goroutines.go"))).success();
    program
});

/// `arguments` are a scenario, its seconds, and perhaps a number of idle goroutines.
fn start(arguments: &str) -> Process {
    start_workload(Command::new(&*PROGRAM).args(arguments.split(' ')))
}

fn has_frame(row: &Value, function: &str) -> bool {
    row["stack"].as_array().is_some_and(|stack| stack.iter().any(|frame| frame == function))
}

fn is_goroutine(row: &Value) -> bool {
    row.get("goroutine").is_some() && row.get("tid").is_none()
}
