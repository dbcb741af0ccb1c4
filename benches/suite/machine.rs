//! The machine that the figures come from.

use std::fs;
use std::process::Command;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub fn describe() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let kernel = crate::support::run(Command::new("uname").arg("-r")).text();
    let cpus = std::thread::available_parallelism().unwrap();
    format!("Linux {}, {cpus} × {}", kernel.trim(), model.unwrap_or("CPU"))
}

/// Until dropped, keeps this thread and all it starts off the last CPU, which the ring runs on.
pub struct AwayFromRing(CpuSet);

impl AwayFromRing {
    pub fn enter() -> Self {
        let allowed = sched_getaffinity(THIS_THREAD).unwrap();
        let last = (0..CpuSet::count()).rfind(|&cpu| allowed.is_set(cpu).unwrap()).unwrap();
        let mut others = allowed;
        others.unset(last).unwrap();
        sched_setaffinity(THIS_THREAD, &others).expect("the benchmarks need two CPUs");
        Self(allowed)
    }
}

impl Drop for AwayFromRing {
    fn drop(&mut self) {
        sched_setaffinity(THIS_THREAD, &self.0).unwrap();
    }
}
