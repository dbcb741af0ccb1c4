//! Creates files on behalf of a user who may have reached root through sudo.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

/// As many as the kernel follows.
const MAX_SYMLINKS: u32 = 40;

/// The uid and gid of the user who ran sudo.
pub fn invoker() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID")?, id("SUDO_GID")?)).filter(|_| geteuid().is_root())
}

/// Makes a file that must not exist yet, and gives it to the invoking user.
pub fn create_new(path: &Path, mode: u32) -> io::Result<File> {
    create_at(AT_FDCWD, path, mode)
}

fn create_at(from: BorrowedFd<'_>, path: &Path, mode: u32) -> io::Result<File> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let file = Walk::new(mode).open(from, path, flags)?;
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

pub enum Origin {
    Created,
    Existing,
}

/// A file that exists is left unchanged.
pub fn open_or_create(path: &Path) -> io::Result<(File, Origin)> {
    match create_new(path, 0o666) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Ok((open_existing(path)?, Origin::Existing))
        }
        created => Ok((created?, Origin::Created)),
    }
}

/// Where an open file is, whatever has become of the name that led to it.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// Held open, so that nobody can put another in its place.
pub struct Directory(OwnedFd);

impl Directory {
    /// The one that holds `path`, with the name of `path` in it.
    pub fn holding(path: &Path) -> io::Result<(Self, &Path)> {
        let name = path.file_name().ok_or(Errno::ENOENT)?.as_ref();
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY;
        Ok((Self(Walk::new(0).open(AT_FDCWD, &path.with_file_name("."), flags)?), name))
    }

    /// See [`create_new`].
    pub fn create_new(&self, name: &Path, mode: u32) -> io::Result<File> {
        create_at(self.0.as_fd(), name, mode)
    }

    pub fn has_data(&self, name: &Path) -> bool {
        fstatat(&self.0, name, AtFlags::AT_SYMLINK_NOFOLLOW).is_ok_and(|entry| entry.st_size > 0)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Ok(renameat(&self.0, from, &self.0, to)?)
    }

    pub fn remove(&self, name: &Path) -> io::Result<()> {
        Ok(unlinkat(&self.0, name, UnlinkatFlags::NoRemoveDir)?)
    }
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
        // Anyone may have planted a file or a FIFO there, and nobody else can replace one of ours.
        if flags == OFlag::O_WRONLY && is_shared(here)? {
            check_owner(name, &fstatat(here, name, AtFlags::AT_SYMLINK_NOFOLLOW)?)?;
        }
        let mode = self.mode;
        let open = |flags| openat(here, name, flags | OFlag::O_CLOEXEC, mode);
        let refusal = match open(flags | OFlag::O_NOFOLLOW) {
            Err(refusal @ (Errno::ELOOP | Errno::ENOTDIR)) => refusal,
            opened => return Ok(opened?),
        };
        let link = open(OFlag::O_PATH | OFlag::O_NOFOLLOW)?;
        let destination = readlinkat(&link, "").map_err(|_| refusal)?;
        check_owner(name, &fstat(&link)?)?;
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

/// Sticky, and writable by more than its owner, as /tmp is.
fn is_shared(directory: BorrowedFd<'_>) -> io::Result<bool> {
    let mode = Mode::from_bits_truncate(fstatat(directory, "", AtFlags::AT_EMPTY_PATH)?.st_mode);
    Ok(mode.contains(Mode::S_ISVTX) && mode.intersects(Mode::S_IWGRP | Mode::S_IWOTH))
}

fn check_owner(name: &Path, entry: &FileStat) -> io::Result<()> {
    let trusted = [Some(0), Some(geteuid().as_raw()), invoker().map(|(uid, _)| uid)];
    if trusted.contains(&Some(entry.st_uid)) {
        return Ok(());
    }
    let kind = if entry.st_mode & libc::S_IFMT == libc::S_IFLNK { "symlink" } else { "file" };
    let cause = format!("{name:?} is a {kind} that belongs to another user");
    Err(io::Error::new(ErrorKind::PermissionDenied, cause))
}
