//! What a test needs of the machine. A test that lacks it fails, and says how to get it.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::{env, thread};

/// The machine to oneself: live tests disturb each other's timing, so they take turns.
#[must_use]
pub struct Live {
    _lock: File,
}

/// Begins a test that loads BPF: `let _live = live();`
#[track_caller]
pub fn live() -> Live {
    assert!(nix::unistd::geteuid().is_root(), "this test needs root; `make test` arranges that");
    // A lock on a file also holds between processes, as under cargo-nextest.
    let lock = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("live.lock")).unwrap();
    lock.lock().unwrap();
    Live { _lock: lock }
}

/// Whether `make test-kernels` is running this in a kernel of its own.
pub fn in_guest() -> bool {
    env::var_os("PEEKA_GUEST").is_some()
}

/// Begins a test that changes or inspects the whole machine. Mark it `#[ignore]` too.
pub fn guest() -> Live {
    assert!(in_guest(), "this test may run only in a guest kernel: `make test-kernels`");
    live()
}

#[track_caller]
pub fn require_tool(program: &str) {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|directory| directory.join(program).is_file());
    assert!(found, "{program} is not on PATH; `make test` installs it");
}

/// Says that a test of several versions goes on without some. Under `CI=true` it fails instead.
pub fn left_out(which: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("this test");
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{test}: {which}");
    // The test harness would swallow eprintln!.
    io::stderr().write_all(format!("INCOMPLETE {test}: {which}\n").as_bytes()).unwrap();
}
