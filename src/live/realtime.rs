//! Lets peeka drain its rings while real-time threads take every CPU.

use anyhow::{Context, Result};
use nix::errno::Errno;

/// Above most programs' threads, and below the kernel's interrupt threads.
const PRIORITY: libc::c_int = 49;

/// For this thread, and those that it starts.
pub fn enter() -> Result<()> {
    set_policy(libc::SCHED_FIFO)
}

/// Whatever this thread starts from now on, such as the traced command, is scheduled as usual.
pub fn keep_to_ourselves() -> Result<()> {
    set_policy(libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK)
}

fn set_policy(policy: libc::c_int) -> Result<()> {
    let parameters = libc::sched_param { sched_priority: PRIORITY };
    // SAFETY: the parameters are valid for the call, and 0 is the calling thread.
    let result = unsafe { libc::sched_setscheduler(0, policy, &parameters) };
    Errno::result(result)
        .map(drop)
        .context("--realtime needs CAP_SYS_NICE, in a cgroup that allows real-time threads")
}
