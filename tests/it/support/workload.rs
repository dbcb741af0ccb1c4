//! Starts workloads. Each prints `ready` on stderr once its fault is in place.

use std::process::Command;

use super::{Process, Snapshot, build};

/// Starts a planted scenario. `.stop().truth()` or `.wait().truth()` tells what happened.
#[track_caller]
pub fn planted(scenario: &str, seconds: f64) -> Process {
    start_workload(&mut planted_command(scenario, seconds))
}

/// Starts a planted scenario that creates no thread until `.release()`, so that a tracer started
/// meanwhile sees their whole lives.
#[track_caller]
pub fn planted_held(scenario: &str, seconds: f64) -> Process {
    start_held(&mut planted_command(scenario, seconds))
}

pub fn planted_command(scenario: &str, seconds: f64) -> Command {
    let mut command = Command::new(build("planted"));
    // `fsync` needs a working directory on a disk.
    command.arg(scenario).arg(seconds.to_string()).current_dir(env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Starts one of tests/workloads/patterns.c, which waits for `play`.
#[track_caller]
pub fn pattern(name: &str) -> Process {
    let process = start_workload(Command::new(build("patterns.c")).arg(name));
    Snapshot::at_rest(process.pid());
    process
}

/// Plays a pattern to its end, and returns what the kernel counted meanwhile.
#[track_caller]
pub fn play(pattern: &mut Process) -> Snapshot {
    let before = Snapshot::at_rest(pattern.pid());
    pattern.send("\n");
    pattern.wait_for_line("done");
    Snapshot::at_rest(pattern.pid()).since(&before)
}

/// Starts any workload and waits until it is ready.
#[track_caller]
pub fn start_workload(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    process.wait_for_line("ready");
    process
}

/// Starts any workload that honours PLANTED_HOLD.
#[track_caller]
pub fn start_held(command: &mut Command) -> Process {
    let mut process = Process::spawn(command.env("PLANTED_HOLD", "1"));
    process.wait_for_line("held");
    process
}

/// Starts tests/workloads/ring.c, whose threads wait for `pass_token`.
#[track_caller]
pub fn ring(threads: u32) -> Process {
    start_workload(Command::new(build("ring.c")).args([&threads.to_string(), "sem"]))
}

#[track_caller]
pub fn pass_token(ring: &mut Process, hops: u32) {
    let answers = ring.stdout().lines().count();
    ring.send(format!("{hops}\n"));
    ring.wait_until("an answer", |ring| ring.stdout().lines().count() > answers);
}
