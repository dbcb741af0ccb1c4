//! Where peeka runs: its namespaces, and its clock.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use nix::time::{ClockId, clock_gettime};

use crate::model::{Nanos, Request, Tid, Timestamp};
use crate::symbols::status_of;

/// The kernel gives the first namespaces these inode numbers.
const ROOT_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
const ROOT_USER_NAMESPACE: u64 = 0xEFFF_FFFD;

pub const ONLY_THIS_NAMESPACE: &str =
    "Only tasks in this PID namespace are seen: give the container the host's (--pid=host).";

fn namespace(kind: &str) -> Option<u64> {
    fs::metadata(format!("/proc/self/ns/{kind}")).ok().map(|file| file.ino())
}

pub fn own_tid() -> Tid {
    Tid(nix::unistd::gettid().as_raw())
}

pub fn in_root_pid_namespace() -> bool {
    namespace("pid") == Some(ROOT_PID_NAMESPACE)
}

pub fn in_user_namespace() -> bool {
    namespace("user").is_some_and(|inode| inode != ROOT_USER_NAMESPACE)
}

/// Fails if /proc/N is not the process that peeka knows as N.
pub fn check_proc() -> Result<()> {
    ensure!(
        status_of("self").is_some_and(|status| status.nspid.is_none_or(|ids| ids.len() == 1)),
        "/proc is not that of this PID namespace; mount it, as `unshare --mount-proc` does"
    );
    Ok(())
}

/// The time by BPF's clock, which is CLOCK_MONOTONIC outside any time namespace.
pub fn now() -> Timestamp {
    static OFFSET: LazyLock<i64> = LazyLock::new(|| clock_offset().unwrap_or(0));
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    Timestamp(Nanos::from(std::time::Duration::from(time)).0.saturating_add_signed(-*OFFSET))
}

fn clock_offset() -> Option<i64> {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map(|word| word.parse::<i64>().ok());
    Some(numbers.next()?? * 1_000_000_000 + numbers.next()??)
}

/// What the surroundings keep from one capture.
pub struct BlindSpots {
    outside_namespace: bool,
}

impl BlindSpots {
    pub fn of(request: &Request) -> Self {
        Self { outside_namespace: !request.target.lists_ids() && !in_root_pid_namespace() }
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.outside_namespace.then(|| ONLY_THIS_NAMESPACE.into()).into_iter()
    }
}
