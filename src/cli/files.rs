//! Creates files on behalf of a user who may have reached root through sudo.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use nix::unistd::geteuid;

/// The uid and gid of the user who ran sudo.
pub fn invoker() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID")?, id("SUDO_GID")?)).filter(|_| geteuid().is_root())
}

/// Makes a file that must not exist yet, and gives it to the invoking user.
pub fn create_new(path: &Path, mode: u32) -> io::Result<File> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    if let Some((uid, gid)) = invoker() {
        // Some file systems have no owners, and the file is of use anyway.
        let _ = fchown(&file, Some(uid), Some(gid));
    }
    Ok(file)
}

/// Opens what exists at `path` for writing, unchanged. Another user's symlink is refused.
pub fn open_existing(path: &Path) -> io::Result<File> {
    let entry = path.symlink_metadata()?;
    let trusted = [Some(0), Some(geteuid().as_raw()), invoker().map(|(uid, _)| uid)];
    if entry.is_symlink() && !trusted.contains(&Some(entry.uid())) {
        let cause = "it is a symlink that belongs to another user";
        return Err(io::Error::new(ErrorKind::PermissionDenied, cause));
    }
    let flags = if entry.is_symlink() { 0 } else { libc::O_NOFOLLOW };
    OpenOptions::new().write(true).custom_flags(flags).open(path)
}
