//! Stacks reach the thread's entry, in every language and through awkward frames.

use super::{MS, Report};
use crate::support::*;

fn awkward_frames(libc: Libc, flags: &[&str]) -> Report {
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
fn c_without_frame_pointers() {
    let Some(_live) = live() else { return };
    let report = awkward_frames(Libc::System, &[]);
    for row in report.rows("pause_briefly < recurse") {
        assert_eq!(row.stack.iter().filter(|name| *name == "recurse").count(), 501);
    }
}

#[test]
fn the_newest_glibc_has_its_inner_names_only_with_its_debug_symbols() {
    let Some(_live) = live().filter(|_| Libc::NewestGlibc.is_available()) else { return };
    let stripped = awkward_frames(Libc::NewestGlibc, &[]);
    assert!(!stripped.stacks.iter().any(|row| row.has("start_thread")));
    awkward_frames(Libc::NewestGlibcWithDebugSymbols, &[]).rows("awkward < start_thread");
}

#[test]
fn static_c() {
    let Some(_live) = live() else { return };
    awkward_frames(Libc::System, &["-static", "-Wl,--no-warnings"]);
}

#[test]
fn a_stack_deeper_than_the_copy_is_not_called_whole() {
    let Some(_live) = live() else { return };
    let flags = ["-fomit-frame-pointer"];
    let report = Report::of_command([build_with("frames.c", &flags), "bottomless".into()]);
    assert!(report.rows("pause_briefly < bottomless < bottomless").iter().all(|row| !row.whole));
}

#[test]
fn a_parent_in_vfork() {
    let Some(_live) = live() else { return };
    let report = Report::of_command([build("frames.c"), "spawn".into()]);
    assert!(report.rows("kernel_clone").iter().any(|row| row.has("spawns < main") && row.whole));
}

#[test]
fn compiled_code_is_crossed_by_its_frame_pointer_and_named_by_its_perf_map() {
    let Some(_live) = live() else { return };
    let report = Report::of_command([build("frames.c"), "jit".into()]);
    report.assert_waits("pause_briefly < Script.tick app.js:7 < runs_compiled_code", 200 * MS);
}

fn ledger(source: &str, flags: &[&str], calls: &str) {
    let report = Report::of_command([build_with(source, flags)]);
    report.assert_whole();
    report.assert_waits(calls, 400 * MS);
}

#[test]
fn cpp() {
    let Some(_live) = live().filter(|_| has_tool("g++")) else { return };
    ledger(
        "ledger.cpp",
        &[],
        "std::mutex::lock < std::lock_guard<std::mutex>::lock_guard < bank::Ledger::post",
    );
}

#[test]
fn rust() {
    let Some(_live) = live().filter(|_| has_tool("rustc")) else { return };
    ledger("ledger.rs", &[], "ledger::post");
}

#[test]
fn go() {
    let Some(_live) = live().filter(|_| has_tool("go")) else { return };
    for flags in [&[][..], &["-ldflags=-s -w"], &["-ldflags=-s -w", "-buildmode=pie"]] {
        ledger("ledger.go", flags, "syscall.Nanosleep < main.post < main.main.func1");
    }
}
