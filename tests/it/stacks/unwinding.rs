//! Stacks reach the thread's entry, in every language and through awkward frames.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{MS, Report, Row};
use crate::go::recent_go;
use crate::support::*;

pub fn awkward_frames(libc: Libc, flags: &[&str]) -> Report {
    let report = Report::of_command([libc.build_with("frames.c", flags), "awkward".into()]);
    report.assert_whole();
    // Each waits for 20 ms in the main thread, and again in another.
    for calls in [
        "pause_briefly < in_handler",
        "raise < interrupted < awkward",
        "pause_briefly < realigned < awkward",
        "pause_briefly < untouched_buffer < awkward",
        "recurse < recurse < awkward",
        "pause_briefly < inlined < inlines < awkward",
    ] {
        report.assert_waits(calls, 40 * MS);
    }
    report
}

#[test]
fn static_c() {
    let _live = live();
    awkward_frames(Libc::System, &["-static", "-Wl,--no-warnings"]);
}

#[test]
fn a_stack_deeper_than_the_copy_is_not_called_whole() {
    let _live = live();
    let flags = ["-fomit-frame-pointer"];
    let report = Report::of_command([build_with("frames.c", &flags), "bottomless".into()]);
    assert!(report.rows("pause_briefly < bottomless < bottomless").iter().all(|row| !row.whole));
}

#[test]
fn a_parent_in_vfork() {
    let _live = live();
    for libc in Libc::all() {
        let report = Report::of_command([libc.build("frames.c"), "spawn".into()]);
        let is_parent = |row: &&Row| row.has("spawns < main") && row.whole;
        assert!(report.rows("kernel_clone").iter().any(is_parent), "on {libc:?}");
    }
}

#[test]
fn compiled_code_is_crossed_by_its_frame_pointer_and_named_by_its_perf_map() {
    let _live = live();
    for libc in Libc::all() {
        let report = Report::of_command([libc.build("frames.c"), "jit".into()]);
        report.assert_waits("pause_briefly < Script.tick app.js:7 < runs_compiled_code", 200 * MS);
    }
}

fn ledger(source: &str, flags: &[&str], calls: &str) {
    let report = Report::of_command([build_with(source, flags)]);
    report.assert_whole();
    report.assert_waits(calls, 400 * MS);
}

#[test]
fn cpp() {
    let _live = live();
    require_tool("g++");
    ledger(
        "ledger.cpp",
        &[],
        "std::mutex::lock < std::lock_guard<std::mutex>::lock_guard < bank::Ledger::post",
    );
}

#[test]
fn rust() {
    let _live = live();
    require_tool("rustc");
    ledger("ledger.rs", &[], "ledger::post");
}

#[test]
fn go() {
    let _live = live();
    require_tool("go");
    for flags in [&[][..], &["-ldflags=-s -w"], &["-ldflags=-s -w", "-buildmode=pie"]] {
        ledger("ledger.go", flags, "syscall.Nanosleep < main.post < main.main.func1");
    }
}

/// The C linker puts C code first, and before Go 1.26 hides Go's table among other data.
#[test]
fn stripped_go_that_calls_c() {
    let _live = live();
    require_tool("go");
    let directory = scratch();
    let program = directory.path().join("cgo");
    for go in [PathBuf::from("go")].into_iter().chain(recent_go()) {
        for mode in ["-buildmode=exe", "-buildmode=pie"] {
            let mut build = Command::new(&go);
            build.env("CGO_ENABLED", "1").env("CC", "gcc");
            build.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"));
            build.args(["build", "-ldflags=-s -w", mode, "-o"]).arg(&program);
            run(build.arg(workload_source("cgo.go"))).success();

            let report = Report::of_command([&program]);
            report.assert_waits("syscall.Nanosleep < main.waitInGo < main.main", 50 * MS);
            assert!(report.rows("usleep").iter().all(|row| row.has("runtime.asmcgocall")));
        }
    }
}
