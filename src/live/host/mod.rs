//! Where peeka runs: its namespaces, its CPUs, and its clock.

pub mod cgroups;
pub mod containers;
pub mod heap;
pub mod privilege;
pub mod remote;
pub mod targets;
pub mod untraced_children;
pub mod usage;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use nix::time::{ClockId, clock_gettime};

use crate::model::{Cpu, Nanos, Request, Timestamp};
use crate::symbols::status_of;

/// The kernel gives the first namespaces these inode numbers.
const ROOT_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
const ROOT_USER_NAMESPACE: u64 = 0xEFFF_FFFD;

pub const ONLY_THIS_NAMESPACE: &str =
    "Only tasks in this PID namespace are seen: give the container the host's (--pid=host).";

fn namespace(kind: &str) -> Option<u64> {
    fs::metadata(format!("/proc/self/ns/{kind}")).ok().map(|file| file.ino())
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

/// The CPUs that are online now. The set is empty if /sys does not tell.
pub fn online_cpus() -> BTreeSet<Cpu> {
    parse_cpu_list(&fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default())
}

/// Reads the kernel's notation, such as `2,4-7`. An empty list may also be spelled `(null)`.
pub fn parse_cpu_list(text: &str) -> BTreeSet<Cpu> {
    let parse_range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(parse_range).flatten().map(Cpu).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_lists_are_read() {
        assert_eq!(parse_cpu_list("1,4-6\n"), [1, 4, 5, 6].map(Cpu).into());
        assert_eq!(parse_cpu_list("  (null)\n"), BTreeSet::new());
        assert_eq!(parse_cpu_list("\n"), BTreeSet::new());
    }
}
