//! Finds where a path leads, and refuses what another user may have planted on the way.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

use super::identity::{FileId, is_regular, is_symlink};
use super::{PRIVATE, invoker};

/// As many as the kernel follows.
const MAX_SYMLINKS: u32 = 40;

/// Where output goes.
pub enum Place {
    /// Named as `-`, or by a path such as /dev/stdout.
    StandardOutput,
    /// A FIFO, a device, or a descriptor that peeka was given.
    Stream(File),
    /// A regular file, or a name that is unused.
    Entry(Entry),
}

impl Place {
    /// Follows symlinks, so that the file behind one is replaced and the link stays.
    pub fn of(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::StandardOutput);
        }
        Walk::default().locate(AT_FDCWD, path, path.to_owned())
    }
}

/// A name in a directory. The directory is held open, so that nobody can put another in its place.
#[derive(Clone)]
pub struct Entry {
    directory: Rc<OwnedFd>,
    name: OsString,
    /// What messages call it.
    path: PathBuf,
}

impl Entry {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn directory(&self) -> BorrowedFd<'_> {
        self.directory.as_fd()
    }

    pub(super) fn name(&self) -> &OsStr {
        &self.name
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name
            && FileId::of_open(self.directory()) == FileId::of_open(other.directory())
    }

    /// Another name in the same directory.
    pub(super) fn sibling(&self, name: impl Into<OsString>) -> Self {
        let name = name.into();
        Self { directory: Rc::clone(&self.directory), path: self.path.with_file_name(&name), name }
    }

    pub(super) fn with_added_extension(&self, extension: &str) -> Self {
        self.sibling(Path::new(&self.name).with_added_extension(extension))
    }

    /// Calls `create` on NAME.1, NAME.2 and so on, until it finds one that does not exist.
    pub(super) fn create_numbered<T>(
        &self,
        mut create: impl FnMut(&Self) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        let mut number = 0u64;
        loop {
            number += 1;
            let entry = self.with_added_extension(&number.to_string());
            match create(&entry) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return Ok((entry, created?)),
            }
        }
    }

    /// Moves this to the first unused of BASE.1, BASE.2 and so on, and returns that.
    pub(super) fn move_to_numbered(&self, base: &Self) -> io::Result<Self> {
        // An empty file holds the name, as a rename would replace whatever took it meanwhile.
        let (reserved, _) = base.create_numbered(|entry| entry.create_new(PRIVATE))?;
        if let Err(error) = self.move_to(&reserved) {
            let _ = reserved.remove();
            return Err(error);
        }
        Ok(reserved)
    }

    /// `None` if the name is unused.
    pub(super) fn status(&self) -> io::Result<Option<FileStat>> {
        match fstatat(self.directory(), self.name(), AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => Ok(None),
            status => Ok(Some(status?)),
        }
    }

    pub(super) fn create_new(&self, mode: u32) -> io::Result<File> {
        self.open(OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL, mode)
    }

    /// Opens what is there, unchanged. `None` if the name is unused.
    pub(super) fn open_existing(&self, access: OFlag) -> io::Result<Option<File>> {
        let Some(status) = self.status()? else { return Ok(None) };
        // Anyone may have planted a file or a FIFO there, and nobody else can replace one of ours.
        if is_shared(self.directory())? {
            check_owner(&self.name, &status)?;
        }
        self.open(access | OFlag::O_NOFOLLOW, 0).map(Some)
    }

    pub(super) fn open(&self, flags: OFlag, mode: u32) -> io::Result<File> {
        let mode = Mode::from_bits_truncate(mode);
        Ok(openat(self.directory(), self.name(), flags | OFlag::O_CLOEXEC, mode)?.into())
    }

    /// Replaces whatever is at `other`.
    pub(super) fn move_to(&self, other: &Self) -> io::Result<()> {
        Ok(renameat(self.directory(), self.name(), other.directory(), other.name())?)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        Ok(unlinkat(self.directory(), self.name(), UnlinkatFlags::NoRemoveDir)?)
    }
}

/// Follows a path one name at a time, and refuses another user's symlink anywhere on the way.
/// Each step holds what it has checked, so nothing can be swapped in behind it.
#[derive(Default)]
struct Walk {
    symlinks: u32,
}

/// Where a symlink leads.
enum Link {
    To(PathBuf),
    /// A link in /proc, whose text need be no path. Only the kernel can follow it.
    InProc,
}

impl Walk {
    fn locate(&mut self, from: BorrowedFd<'_>, path: &Path, shown: PathBuf) -> io::Result<Place> {
        // `file_name` looks past a final slash, which asks for a directory.
        let ends_the_path = |name: &&OsStr| path.as_os_str().as_bytes().ends_with(name.as_bytes());
        let name = path.file_name().filter(ends_the_path).ok_or(Errno::EISDIR)?;
        let directory = self.open_directory(from, &path.with_file_name("."))?;
        let entry = Entry { directory: Rc::new(directory), name: name.into(), path: shown };

        let Some(status) = entry.status()?.filter(|status| !is_regular(status)) else {
            return Ok(Place::Entry(entry));
        };
        if !is_symlink(&status) {
            let stream = entry.open_existing(OFlag::O_WRONLY)?.ok_or(Errno::ENOENT)?;
            return Ok(Place::Stream(stream));
        }
        match self.read_link(entry.directory(), name)?.ok_or(Errno::ELOOP)? {
            Link::To(destination) => {
                let shown = entry.path.with_file_name(&destination);
                self.locate(entry.directory(), &destination, shown)
            }
            Link::InProc => open_descriptor(&entry),
        }
    }

    fn open_directory(&mut self, from: BorrowedFd<'_>, path: &Path) -> io::Result<OwnedFd> {
        let mut directory: Option<OwnedFd> = None;
        for name in path {
            let here = directory.as_ref().map_or(from, AsFd::as_fd);
            directory = Some(self.enter(here, name)?);
        }
        Ok(directory.ok_or(Errno::ENOENT)?)
    }

    fn enter(&mut self, here: BorrowedFd<'_>, name: &OsStr) -> io::Result<OwnedFd> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let refusal = match openat(here, name, flags | OFlag::O_NOFOLLOW, Mode::empty()) {
            Err(refusal @ (Errno::ELOOP | Errno::ENOTDIR)) => refusal,
            opened => return Ok(opened?),
        };
        match self.read_link(here, name)?.ok_or(refusal)? {
            Link::To(destination) => self.open_directory(here, &destination),
            Link::InProc => Ok(openat(here, name, flags, Mode::empty())?),
        }
    }

    /// `None` if it is no symlink.
    fn read_link(&mut self, here: BorrowedFd<'_>, name: &OsStr) -> io::Result<Option<Link>> {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let link = openat(here, name, flags, Mode::empty())?;
        let Ok(destination) = readlinkat(&link, "") else { return Ok(None) };
        check_owner(name, &fstat(&link)?)?;
        self.symlinks += 1;
        if self.symlinks > MAX_SYMLINKS {
            return Err(Errno::ELOOP.into());
        }
        let is_in_proc = fstatfs(&link)?.filesystem_type() == PROC_SUPER_MAGIC;
        Ok(Some(if is_in_proc { Link::InProc } else { Link::To(destination.into()) }))
    }
}

/// Opens a link such as /proc/self/fd/3. Whoever opened that descriptor has chosen whether to
/// empty the file, so it is only added to.
fn open_descriptor(link: &Entry) -> io::Result<Place> {
    let status = fstatat(link.directory(), link.name(), AtFlags::empty())?;
    if FileId::of_open(io::stdout()) == Some(FileId::of(&status)) {
        return Ok(Place::StandardOutput);
    }
    Ok(Place::Stream(link.open(OFlag::O_WRONLY | OFlag::O_APPEND, 0)?))
}

/// Sticky, and writable by more than its owner, as /tmp is.
fn is_shared(directory: BorrowedFd<'_>) -> io::Result<bool> {
    let mode = Mode::from_bits_truncate(fstatat(directory, "", AtFlags::AT_EMPTY_PATH)?.st_mode);
    Ok(mode.contains(Mode::S_ISVTX) && mode.intersects(Mode::S_IWGRP | Mode::S_IWOTH))
}

fn check_owner(name: &OsStr, status: &FileStat) -> io::Result<()> {
    let trusted = [Some(0), Some(geteuid().as_raw()), invoker().map(|(uid, _)| uid)];
    if trusted.contains(&Some(status.st_uid)) {
        return Ok(());
    }
    let kind = if is_symlink(status) { "symlink" } else { "file" };
    let cause = format!("{name:?} is a {kind} that belongs to another user");
    Err(io::Error::new(ErrorKind::PermissionDenied, cause))
}
