//! Lets peeka drain its rings while real-time threads take every CPU.

use anyhow::{Context, Result};

use super::host::own_tid;
use super::policy::Policy;

/// For this thread, and those that it starts.
pub fn enter() -> Result<()> {
    set(Policy::RealTime)
}

/// Whatever this thread starts from now on, such as the traced command, is scheduled as usual.
pub fn keep_to_ourselves() -> Result<()> {
    set(Policy::RealTimeAlone)
}

fn set(policy: Policy) -> Result<()> {
    (policy.set(own_tid()))
        .context("--realtime needs CAP_SYS_NICE, in a cgroup that allows real-time threads")
}
