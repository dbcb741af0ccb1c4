//! Tells whether two names or descriptors lead to the same file.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use nix::sys::stat::{FileStat, fstat, stat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    device: libc::dev_t,
    inode: libc::ino_t,
}

impl FileId {
    pub fn of(status: &FileStat) -> Self {
        Self { device: status.st_dev, inode: status.st_ino }
    }

    pub fn of_open(file: impl AsFd) -> Option<Self> {
        fstat(file).ok().as_ref().map(Self::of)
    }

    /// The file that `--input` names, if it is a regular one. A terminal may well be both the
    /// input and the output.
    pub fn of_input(path: &Path) -> Option<Self> {
        let status = if path == Path::new("-") { fstat(io::stdin()) } else { stat(path) };
        status.ok().filter(is_regular).as_ref().map(Self::of)
    }
}

pub fn is_regular(status: &FileStat) -> bool {
    status.st_mode & libc::S_IFMT == libc::S_IFREG
}

pub fn is_symlink(status: &FileStat) -> bool {
    status.st_mode & libc::S_IFMT == libc::S_IFLNK
}
