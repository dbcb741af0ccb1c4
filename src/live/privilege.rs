//! Whether this process may trace.

use std::fmt;

use procfs::process::Process;

const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;
const CAP_BPF: u32 = 39;

/// The error of a process that may not load BPF programs.
#[derive(Debug)]
pub struct NoPrivilege;

impl fmt::Display for NoPrivilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "tracing needs root, or CAP_BPF and CAP_PERFMON, outside any user namespace; run it \
             with sudo, or read a capture with --input",
        )
    }
}

impl std::error::Error for NoPrivilege {}

/// Without /proc this passes, and the kernel decides.
pub fn check() -> Result<(), NoPrivilege> {
    let Ok(status) = Process::myself().and_then(|myself| myself.status()) else { return Ok(()) };
    let has = |capability: u32| status.capeff >> capability & 1 == 1;
    if has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON)) { Ok(()) } else { Err(NoPrivilege) }
}
