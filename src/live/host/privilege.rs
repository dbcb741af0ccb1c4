//! Whether this process may trace, and if not, why.

use std::fs;

use anyhow::{Result, anyhow, ensure};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::live::bpf::kernel::Kernel;
use crate::live::host;
use crate::symbols::status_of;

#[derive(Clone, Copy, Debug)]
pub enum Capability {
    SysPtrace = 19,
    SysAdmin = 21,
    Perfmon = 38,
    Bpf = 39,
}

impl Capability {
    /// Without /proc this says yes, and the kernel decides.
    pub fn is_held(self) -> bool {
        status_of("self").is_none_or(|status| status.capeff >> self as u32 & 1 == 1)
    }
}

/// Fails if this process may not load BPF programs.
pub fn check() -> Result<()> {
    use Capability::{Bpf, Perfmon, SysAdmin};
    let is_capable = SysAdmin.is_held() || (Bpf.is_held() && Perfmon.is_held());
    ensure!(
        is_capable && !host::in_user_namespace(),
        "tracing needs root, or CAP_BPF and CAP_PERFMON, outside any user namespace; run it with \
         sudo, or read a capture with --input"
    );
    Ok(())
}

/// Gives the mode of lockdown, unless it forbids reading the kernel's memory.
pub fn check_lockdown() -> Result<String> {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    let mode = modes.split(['[', ']']).nth(1).unwrap_or("none found");
    ensure!(
        mode != "confidentiality",
        "lockdown is set to confidentiality, so BPF may not read the kernel's memory; boot with \
         lockdown=integrity"
    );
    Ok(mode.into())
}

/// Explains an EPERM to a process that has passed [`check`].
pub fn explain_refusal(kernel: &Kernel) -> anyhow::Error {
    // libbpf has raised the limit if it could.
    match getrlimit(Resource::RLIMIT_MEMLOCK) {
        Ok((bytes, _)) if bytes != RLIM_INFINITY && kernel.counts_maps_as_locked() => anyhow!(
            "this kernel counts BPF maps as locked memory, which is limited to {} KiB here; set \
             `ulimit -l unlimited`, or add CAP_SYS_RESOURCE",
            bytes >> 10
        ),
        _ => anyhow!(
            "a seccomp filter or security module forbids bpf(2), although the capabilities are \
             there; allow it in the profile, or run peeka on the host"
        ),
    }
}
