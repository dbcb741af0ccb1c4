//! A task's /proc/ID/status.

use procfs::FromBufRead;
use procfs::process::Status;

/// `Process::status` fails on a name that is not UTF-8, such as one that the kernel has cut.
pub fn status_of(id: impl std::fmt::Display) -> Option<Status> {
    let bytes = std::fs::read(format!("/proc/{id}/status")).ok()?;
    Status::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}
