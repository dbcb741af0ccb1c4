//! The workload of `peeka demo`: a mutex that is held across a sleep, and a CPU hog.

use std::hint::black_box;
use std::io::{self, Write};
use std::sync::Mutex;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

/// It ends by itself, should nothing else end it.
const LIFETIME: Duration = Duration::from_secs(300);

static ACCOUNTS: Mutex<u64> = Mutex::new(0);

/// Writes a line once it is under way, and runs until it is killed.
pub fn run() -> Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_name(c"committer")?;
    let mut shared_cpu = CpuSet::new();
    shared_cpu.set(sched_getcpu()?)?;
    // With the nice value of those that share a CPU.
    let threads = [
        ("request-0", handle_request as fn(), None),
        ("request-1", handle_request, None),
        ("request-2", handle_request, None),
        ("ticker", tick, Some(10)),
        ("compactor", compact, Some(0)),
    ];
    for (name, step, nice) in threads {
        thread::Builder::new().name(name.into()).spawn(move || -> nix::Result<()> {
            if let Some(nice) = nice {
                sched_setaffinity(Pid::from_raw(0), &shared_cpu)?;
                // SAFETY: it takes only a number, and on Linux changes only this thread.
                unsafe { libc::nice(nice) };
            }
            loop {
                step();
            }
        })?;
    }
    let start = Instant::now();
    commit_batch();
    writeln!(io::stdout(), "ready")?;
    while start.elapsed() < LIFETIME {
        commit_batch();
    }
    Ok(())
}

// Each of these keeps its frame: it is not inlined, and does something after its last call.

#[inline(never)]
fn commit_batch() {
    let mut accounts = ACCOUNTS.lock().expect("no holder panics");
    *accounts += flush_to_disk();
    drop(accounts);
    sleep(Duration::from_millis(3));
    black_box(());
}

#[inline(never)]
fn flush_to_disk() -> u64 {
    sleep(Duration::from_millis(20));
    black_box(1)
}

#[inline(never)]
fn handle_request() {
    let balance = read_balance();
    sleep(Duration::from_millis(1));
    black_box(balance);
}

#[inline(never)]
fn read_balance() -> u64 {
    *ACCOUNTS.lock().expect("no holder panics")
}

#[inline(never)]
fn tick() {
    sleep(Duration::from_millis(1));
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(300) {}
}

#[inline(never)]
fn compact() {
    (0..1_000_000).for_each(|round: u32| _ = black_box(round));
}
