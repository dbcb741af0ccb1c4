//! Where a test's processes run.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(Pid::this()).unwrap();
    (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap()).collect()
}

/// Pins one thread, and those that it starts from now on.
#[track_caller]
pub fn pin(tid: u32, cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu).unwrap();
    sched_setaffinity(Pid::from_raw(tid.cast_signed()), &only).unwrap();
}
