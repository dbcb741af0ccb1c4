//! A range of a process's memory, and the file behind it.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A file as memory maps name it. On btrfs and overlayfs, `stat` gives another device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: (u32, u32),
    /// 0 for no file.
    pub inode: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    /// Of its start, in the file.
    pub offset: u64,
    pub file: FileId,
    /// As the process sees it, or a name such as `[vdso]`.
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub executable: bool,
    pub shared: bool,
}

impl Mapping {
    /// The path in the kernel's name for a mapping.
    pub fn path_in(name: &[u8]) -> PathBuf {
        OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into()
    }

    /// Reads /proc/`task`/maps. The procfs crate fails on a path that is not UTF-8.
    pub fn list(task: impl std::fmt::Display) -> std::io::Result<Vec<(Self, Access)>> {
        let maps = std::fs::read(format!("/proc/{task}/maps"))?;
        Ok(maps.split(|&byte| byte == b'\n').filter_map(Self::parse).collect())
    }

    pub(super) fn parse(line: &[u8]) -> Option<(Self, Access)> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let (range, access, offset, device, inode) = (next()?, next()?, next()?, next()?, next()?);
        let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let device = (hex(major)? as u32, hex(minor)? as u32);
        let mapping = Self {
            range: hex(start)?..hex(end)?,
            offset: hex(offset)?,
            file: FileId { device, inode: inode.parse().ok()? },
            path: Self::path_in(fields.next().unwrap_or_default().trim_ascii_start()),
        };
        Some((mapping, Access { executable: access.contains('x'), shared: access.contains('s') }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_any_byte() {
        let line = b"55d0-55f0 r-xp 00002000 fe:01 77       /opt/my app/\xff (deleted)";
        let path = OsStr::from_bytes(b"/opt/my app/\xff").into();
        let file = FileId { device: (254, 1), inode: 77 };
        let mapping = Mapping { range: 0x55d0..0x55f0, offset: 0x2000, file, path };
        let access = Access { executable: true, shared: false };
        assert_eq!(Mapping::parse(line), Some((mapping, access)));
    }
}
