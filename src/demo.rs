//! The workload of `peeka demo`: a mutex that is held across a sleep, and a CPU hog.

use std::hint::black_box;
use std::io::{self, Write};
use std::sync::Mutex;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

/// It ends by itself, should nobody close its input.
const LIFETIME: Duration = Duration::from_secs(60);

static ACCOUNTS: Mutex<u64> = Mutex::new(0);

/// Writes a line once it is under way, and runs until its input ends.
pub fn run() -> Result<()> {
    let mut shared_cpu = CpuSet::new();
    shared_cpu.set(sched_getcpu()?)?;
    let threads: [(&str, fn(), bool); 6] = [
        ("committer", commit_batch, false),
        ("request-0", handle_request, false),
        ("request-1", handle_request, false),
        ("request-2", handle_request, false),
        ("ticker", tick, true),
        ("compactor", compact, true),
    ];
    let end = Instant::now() + LIFETIME;
    for (name, step, is_pinned) in threads {
        thread::Builder::new().name(name.into()).spawn(move || -> nix::Result<()> {
            if is_pinned {
                sched_setaffinity(Pid::from_raw(0), &shared_cpu)?;
            }
            while Instant::now() < end {
                step();
            }
            std::process::exit(0)
        })?;
    }
    sleep(Duration::from_millis(50));
    writeln!(io::stdout(), "ready")?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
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
    while start.elapsed() < Duration::from_millis(2) {}
}

#[inline(never)]
fn compact() {
    (0..1_000_000).for_each(|round: u32| _ = black_box(round));
}
