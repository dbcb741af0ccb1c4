//! Writes files without harm to what is there, for a user who may have reached root through sudo.
//!
//! A path is first resolved to a [`Place`]. A pipe or a device is written as it is. A regular file
//! is written as a [`Draft`], which takes the file's name only once it is worth having. A capture
//! cannot be made again, so nothing ever replaces one: a report refuses, and a new capture moves
//! the old one aside.

mod archive;
mod captures;
mod draft;
mod extensions;
mod identity;
mod place;
mod report;

use nix::unistd::geteuid;

pub use self::archive::Archive;
pub use self::captures::{check_stream, keep_as_old};
pub use self::draft::Draft;
pub use self::extensions::{refuse_other_formats, unwritten_format};
pub use self::identity::FileId;
pub use self::place::{Entry, Place};
pub use self::report::{Content, ReportFile, unwritable};

/// The mode of a file with the events of a capture, which name all that ran on the machine.
pub const PRIVATE: u32 = 0o600;

/// The uid and gid of the user who ran sudo.
pub fn invoker() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID")?, id("SUDO_GID")?)).filter(|_| geteuid().is_root())
}
