//! Opens the kernel's perf events, and knows what limits them.

use std::fs;
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use crate::model::{Cpu, Nanos, Tid};

/// Where an event counts.
#[derive(Clone, Copy)]
pub enum Scope {
    ThisThread,
    Thread(Tid),
    Cpu(Cpu),
}

pub fn open(mut attributes: perf_event_attr, scope: Scope) -> Result<OwnedFd, Errno> {
    attributes.size = size_of::<perf_event_attr>() as u32;
    let (tid, cpu) = match scope {
        Scope::ThisThread => (0, -1),
        Scope::Thread(tid) => (tid.0, -1),
        Scope::Cpu(cpu) => (-1, cpu.0.into()),
    };
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: The attributes are initialised, state their size, and outlive the call.
    let fd = unsafe { perf_event_open_sys::perf_event_open(&mut attributes, tid, cpu, -1, flags) };
    match Errno::result(fd) {
        // Apple's cores cannot count in guests, and older kernels insist on being told so.
        Err(Errno::EOPNOTSUPP) if attributes.exclude_guest() == 0 => {
            attributes.set_exclude_guest(1);
            open(attributes, scope)
        }
        // SAFETY: The descriptor is new, so nothing else owns it.
        result => result.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }),
    }
}

/// Whether a task's events of this `perf_type_id` miss some cores, as hardware events do on a
/// hybrid CPU. An event of one CPU gets that CPU's own PMU.
pub fn misses_cores(kind: u32) -> bool {
    kind != perf::PERF_TYPE_SOFTWARE
        && kinds_of_core(Path::new("/sys/bus/event_source/devices")) > 1
}

/// Each has a PMU of its own, which lists its CPUs.
fn kinds_of_core(devices: &Path) -> usize {
    let pmus = fs::read_dir(devices).into_iter().flatten().flatten();
    pmus.filter(|pmu| pmu.path().join("cpus").exists()).count()
}

/// Says so if the kernel will throttle samples that are this close together.
pub fn throttling_notice(interval: Nanos) -> Option<String> {
    let limit = fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?;
    throttling_at(limit.trim().parse().ok()?, interval)
}

fn throttling_at(per_second: u64, interval: Nanos) -> Option<String> {
    (interval.0.saturating_mul(per_second) < Nanos::millis(1000).0).then(|| {
        format!(
            "On-CPU time is too low: kernel.perf_event_max_sample_rate allows only {per_second} \
             samples a second. Raise it, or sample less often."
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pmus_of_cores_are_kinds_of_core() {
        let devices = tempfile::tempdir().unwrap();
        for (pmu, file) in [("cpu_core", "cpus"), ("cpu_atom", "cpus"), ("uncore_imc", "cpumask")] {
            fs::create_dir(devices.path().join(pmu)).unwrap();
            fs::write(devices.path().join(pmu).join(file), "0\n").unwrap();
        }
        assert_eq!(kinds_of_core(devices.path()), 2);
    }

    #[test]
    fn sampling_above_the_kernels_rate_is_noticed() {
        assert_eq!(throttling_at(1000, Nanos::millis(1)), None);
        assert!(throttling_at(1000, Nanos::micros(500)).unwrap().contains("only 1000 "));
    }
}
