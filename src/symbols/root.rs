//! Opens other processes' files safely, by the paths under which those processes see them.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::Mode;

use crate::model::{Pid, Tid};

/// Names a file without opening it, which for a FIFO or a device has effects.
const HANDLE_ONLY: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// A process's root directory. Paths and symbolic links cannot lead out of it.
pub struct Root(OwnedFd);

impl Root {
    pub fn of(task: impl std::fmt::Display) -> io::Result<Self> {
        let path = format!("/proc/{task}/root");
        Ok(Self(fcntl::open(path.as_str(), HANDLE_ONLY, Mode::empty())?))
    }

    /// The roots in which to look for a thread's files. A process that is already gone most likely
    /// had its parent's files, or ours.
    pub fn candidates(tid: Tid, parent: Option<Pid>) -> Vec<Self> {
        let roots = [Some(Self::of(tid)), parent.map(Self::of), Some(Self::of("self"))];
        roots.into_iter().flatten().flatten().collect()
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        let within = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let how = OpenHow::new().flags(HANDLE_ONLY).resolve(within);
        open_regular(fcntl::openat2(&self.0, path, how)?)
    }
}

/// Opens the file behind one of the links in /proc.
pub fn open_link(link: &str) -> io::Result<File> {
    open_regular(fcntl::open(link, HANDLE_ONLY, Mode::empty())?)
}

fn open_regular(handle: OwnedFd) -> io::Result<File> {
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Otherwise the holder of a lease on it could keep peeka waiting.
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leased_file_is_not_waited_for() {
        let leased = tempfile::NamedTempFile::new().unwrap();
        // Without an owner, breaking the lease sends no SIGIO.
        for (command, argument) in [(libc::F_SETLEASE, libc::F_WRLCK), (libc::F_SETOWN, 0)] {
            // SAFETY: Both commands take an integer, and the descriptor is open.
            assert_eq!(unsafe { libc::fcntl(leased.as_raw_fd(), command, argument) }, 0);
        }
        let opened = Root::of("self").unwrap().open(leased.path());
        assert_eq!(opened.unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }
}
