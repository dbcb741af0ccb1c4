//! Creates files on behalf of a user who may have reached root through sudo.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, fstat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::geteuid;

/// As many as the kernel follows.
const MAX_SYMLINKS: u32 = 40;

/// The uid and gid of the user who ran sudo.
pub fn invoker() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID")?, id("SUDO_GID")?)).filter(|_| geteuid().is_root())
}

/// Makes a file that must not exist yet, and gives it to the invoking user.
pub fn create_new(path: &Path, mode: u32) -> io::Result<File> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let file = Walk::new(mode).open(AT_FDCWD, path, flags)?;
    if let Some((uid, gid)) = invoker() {
        // Some file systems have no owners, and the file is of use anyway.
        let _ = fchown(&file, Some(uid), Some(gid));
    }
    Ok(file.into())
}

/// Opens what exists at `path` for writing, unchanged.
pub fn open_existing(path: &Path) -> io::Result<File> {
    Ok(Walk::new(0).open(AT_FDCWD, path, OFlag::O_WRONLY)?.into())
}

/// Opens a path one name at a time, and refuses another user's symlink anywhere on the way.
/// Each step holds what it has checked, so nothing can be swapped in behind it.
struct Walk {
    mode: Mode,
    symlinks: u32,
}

impl Walk {
    fn new(mode: u32) -> Self {
        Self { mode: Mode::from_bits_truncate(mode), symlinks: 0 }
    }

    fn open(&mut self, from: BorrowedFd<'_>, path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
        let mut names = path.iter();
        let last = names.next_back().ok_or(Errno::ENOENT)?;
        let mut directory: Option<OwnedFd> = None;
        for name in names {
            let here = directory.as_ref().map_or(from, AsFd::as_fd);
            directory = Some(self.step(here, name.as_ref(), OFlag::O_PATH | OFlag::O_DIRECTORY)?);
        }
        self.step(directory.as_ref().map_or(from, AsFd::as_fd), last.as_ref(), flags)
    }

    fn step(&mut self, here: BorrowedFd<'_>, name: &Path, flags: OFlag) -> io::Result<OwnedFd> {
        let mode = self.mode;
        let open = |flags| openat(here, name, flags | OFlag::O_CLOEXEC, mode);
        let refusal = match open(flags | OFlag::O_NOFOLLOW) {
            Err(refusal @ (Errno::ELOOP | Errno::ENOTDIR)) => refusal,
            opened => return Ok(opened?),
        };
        let link = open(OFlag::O_PATH | OFlag::O_NOFOLLOW)?;
        let destination = readlinkat(&link, "").map_err(|_| refusal)?;
        let trusted = [Some(0), Some(geteuid().as_raw()), invoker().map(|(uid, _)| uid)];
        if !trusted.contains(&Some(fstat(&link)?.st_uid)) {
            let cause = format!("{name:?} is a symlink that belongs to another user");
            return Err(io::Error::new(ErrorKind::PermissionDenied, cause));
        }
        self.symlinks += 1;
        if self.symlinks > MAX_SYMLINKS {
            return Err(Errno::ELOOP.into());
        }
        // /dev/stdout leads to a link in /proc whose text is no path.
        if fstatfs(&link)?.filesystem_type() == PROC_SUPER_MAGIC {
            return Ok(open(flags)?);
        }
        self.open(here, destination.as_ref(), flags)
    }
}
