//! A file that is written before it gets its name.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::fchown;
use std::path::PathBuf;

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::unistd::linkat;

use super::invoker;
use super::place::Entry;

/// It has no name where the file system allows that, so that even SIGKILL leaves nothing behind.
/// Elsewhere it has a hidden one, which is removed when this is dropped.
pub struct Draft {
    file: File,
    /// The name that it is written for.
    destination: Entry,
    passing_name: Option<Entry>,
}

impl Draft {
    /// Makes an empty file beside `destination`, and gives it to the user who ran sudo.
    pub fn create(destination: &Entry, mode: u32) -> io::Result<Self> {
        let unnamed = destination.sibling(".").open(OFlag::O_TMPFILE | OFlag::O_RDWR, mode);
        // It can get a name only through /proc.
        let (file, passing_name) = match unnamed.ok().filter(|file| path_in_proc(file).exists()) {
            Some(file) => (file, None),
            None => {
                let create = |entry: &Entry| entry.create_new(mode);
                let (name, file) = hidden_name(destination).create_numbered(create)?;
                (file, Some(name))
            }
        };
        if let Some((uid, gid)) = invoker() {
            // Some file systems have no owners, and the file is of use anyway.
            let _ = fchown(&file, Some(uid), Some(gid));
        }
        Ok(Self { file, destination: destination.clone(), passing_name })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn destination(&self) -> &Entry {
        &self.destination
    }

    /// Gives it the name of its destination, in one step that replaces what was there.
    pub fn publish(&mut self) -> io::Result<()> {
        self.passing_name()?.move_to(&self.destination)?;
        self.passing_name = None;
        Ok(())
    }

    /// Gives it the first unused of DESTINATION.1, DESTINATION.2 and so on, and returns that.
    pub fn publish_numbered(&mut self) -> io::Result<Entry> {
        let numbered = self.passing_name()?.move_to_numbered(&self.destination)?;
        self.passing_name = None;
        Ok(numbered)
    }

    /// Only a file that has a name can take the place of another.
    fn passing_name(&mut self) -> io::Result<Entry> {
        if let Some(name) = &self.passing_name {
            return Ok(name.clone());
        }
        let source = path_in_proc(&self.file);
        let link = |entry: &Entry| {
            let flags = AtFlags::AT_SYMLINK_FOLLOW;
            Ok(linkat(AT_FDCWD, &source, entry.directory(), entry.name(), flags)?)
        };
        let (name, ()) = hidden_name(&self.destination).create_numbered(link)?;
        self.passing_name = Some(name.clone());
        Ok(name)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(name) = &self.passing_name {
            // Something has failed already, and that is the error to report.
            let _ = name.remove();
        }
    }
}

/// The stem of the names that this process uses for a short while, beside `entry`.
pub(super) fn hidden_name(entry: &Entry) -> Entry {
    entry.sibling(format!(".peeka-{}", std::process::id()))
}

pub(super) fn path_in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
