//! What differs on PREEMPT_RT. Other kernels must give the same answers.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::process::Command;

use procfs::KernelVersion;

use crate::hooks::is_preempt_rt;
use crate::support::*;

/// Counts the calls of one kernel function until it is dropped.
struct CallCounter;

impl CallCounter {
    const ENABLE: &str = "/sys/kernel/tracing/events/kprobes/counted/enable";

    fn of(function: &str) -> Self {
        Self::command(&format!("p:counted {function}\n"));
        fs::write(Self::ENABLE, "1").unwrap();
        Self
    }

    fn command(line: &str) {
        let events = OpenOptions::new().append(true).open("/sys/kernel/tracing/kprobe_events");
        events.unwrap().write_all(line.as_bytes()).unwrap();
    }

    /// A call from inside another kprobe is listed as a miss, after the hits.
    fn calls(&self) -> u64 {
        let profile = fs::read_to_string("/sys/kernel/tracing/kprobe_profile").unwrap();
        let line = profile.lines().find_map(|line| line.trim().strip_prefix("counted")).unwrap();
        line.split_whitespace().map(|count| count.parse::<u64>().unwrap()).sum()
    }
}

impl Drop for CallCounter {
    fn drop(&mut self) {
        fs::write(Self::ENABLE, "0").unwrap();
        Self::command("-:counted\n");
    }
}

/// On PREEMPT_RT a timeout comes from a thread of the kernel, which serves a soft interrupt. On
/// the old one, the stacks must also come without the ring buffer, whose lock may sleep there.
#[test]
#[ignore = "for guest kernels"]
fn a_timed_lock_has_its_holder_and_stacks_without_a_sleeping_lock() {
    let _guest = guest();
    let reservations = CallCounter::of("bpf_ringbuf_reserve");
    let mut workload = start_workload(Command::new(build("timed_lock.c")).arg("5"));
    let tracer = peeka("locks --json -d 100").pid(workload.pid()).start();
    workload.send("\n");
    let timeouts: u64 = workload.wait().text().trim().parse().unwrap();
    let report = tracer.stop().json();

    let lock = &report["locks"][0];
    assert_eq!(lock["name"], "g_timed_lock", "{report}");
    let holders = lock["holders"].as_array().unwrap();
    assert_eq!(holders.iter().map(|holder| &holder["comm"]).collect::<Vec<_>>(), ["holder"]);
    assert_mentions(&holders[0].to_string(), &["hold_too_long"]);
    assert_mentions(&lock["waiters"][0].to_string(), &["take_with_timeouts"]);
    // An emulated CPU may be too slow to retry in time, which starts another wait.
    assert_between(&format!("the waits in {report}"), &lock["waits"], 5, timeouts / 2);

    // Debian's later kernels have a lock that spins.
    let is_old = KernelVersion::current().unwrap() < KernelVersion::new(6, 1, 0);
    assert_eq!(reservations.calls() == 0, is_preempt_rt() && is_old);
}

/// On PREEMPT_RT a task also blocks on spinlocks, which Linux 5.10 reports as a preemption.
#[test]
#[ignore = "for guest kernels"]
fn waits_for_sleeping_spinlocks_are_voluntary_switches() {
    let _guest = guest();
    let mut workload = start_workload(&mut Command::new(build("spinlock_waits.c")));
    Snapshot::at_rest(workload.pid());
    let tracer = peeka("sched lat --per-thread --json -d 100").pid(workload.pid()).start();
    let kernel = play(&mut workload);
    kernel.assert_switches_match(&tracer.stop().json());
}
