//! What a test needs of the machine. Without it the test says so, and under `CI=true` it fails.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::{env, thread};

/// The machine to oneself: live tests disturb each other's timing, so they take turns.
#[must_use]
pub struct Live {
    _lock: File,
}

/// Begins a test that loads BPF: `let Some(_live) = live() else { return };`
pub fn live() -> Option<Live> {
    if !nix::unistd::geteuid().is_root() {
        unavailable("it needs root; `make test` arranges that");
        return None;
    }
    // A lock on a file also holds between processes, as under cargo-nextest.
    let lock = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("live.lock")).unwrap();
    lock.lock().unwrap();
    Some(Live { _lock: lock })
}

/// Whether `make test-kernels` is running this in a kernel of its own.
pub fn in_guest() -> bool {
    env::var_os("PEEKA_GUEST").is_some()
}

/// Begins a test that changes or inspects the whole machine. Mark it `#[ignore]` too.
pub fn guest() -> Live {
    assert!(in_guest(), "this test may run only in a guest kernel: `make test-kernels`");
    live().unwrap()
}

/// Whether a program is on PATH: `if !has_tool("perf") { return }`
#[must_use]
pub fn has_tool(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|directory| directory.join(program).is_file());
    if !found {
        unavailable(&format!("it needs {program}; `make test` installs that"));
    }
    found
}

/// Says why the calling test cannot run here.
pub fn unavailable(reason: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("this test");
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{test} cannot run: {reason}");
    // The test harness would swallow eprintln!.
    io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
}
