//! What a process takes from the machine.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, mem, ptr};

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::support::Process;

const MIB: f64 = (1 << 20) as f64;

/// The CPU time of all its threads so far.
pub fn cpu_time(process: &Process) -> Duration {
    clock_getcpuclockid(Pid::from_raw(process.pid().cast_signed())).unwrap().now().unwrap().into()
}

/// Call this before starting a process whose peak is wanted: a child begins with its parent's.
pub fn forget_own_peak() {
    const RESET_PEAK: &str = "5";
    // SAFETY: it only returns free memory to the kernel.
    unsafe { libc::malloc_trim(0) };
    fs::write("/proc/self/clear_refs", RESET_PEAK).unwrap();
}

/// Waits for the process to end, and gives its largest resident size in MiB.
pub fn peak_resident_mib(process: &Process) -> f64 {
    // SAFETY: rusage holds only integers.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // WNOWAIT leaves the child for its owner to reap.
    let (flags, no_info) = (libc::WEXITED | libc::WNOWAIT, ptr::null_mut::<libc::siginfo_t>());
    // SAFETY: the system call, unlike libc's wrapper, takes a fifth argument: a rusage to fill.
    let failed = unsafe {
        libc::syscall(libc::SYS_waitid, libc::P_PID, process.pid(), no_info, flags, &raw mut usage)
    };
    assert_eq!(failed, 0, "waitid: {}", std::io::Error::last_os_error());
    usage.ru_maxrss as f64 * 1024.0 / MIB
}

/// The kernel memory of the BPF maps that it holds open, in MiB.
pub fn bpf_maps_mib(process: &Process) -> f64 {
    let sizes: HashMap<u64, u64> = descriptors(process.pid())
        .filter_map(|info| Some((field(&info, "map_id")?, field(&info, "memlock")?)))
        .collect();
    sizes.values().sum::<u64>() as f64 / MIB
}

pub fn has_bpf_link(pid: u32) -> bool {
    descriptors(pid).any(|info| field(&info, "link_id").is_some())
}

fn descriptors(pid: u32) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten();
    entries.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
}

fn field(info: &str, key: &str) -> Option<u64> {
    info.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.trim().parse().ok())
}
