//! What a file tells of the machine on which it was recorded, and how much of that is still here.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use crate::symbols::root::Root;
use crate::symbols::symbolizer::hexadecimal;

/// perf pads a shorter build id with zeros to this length.
const PADDED_BUILD_ID_BYTES: usize = 20;

#[derive(Default)]
pub struct RecordedMachine {
    pub host: Option<String>,
    pub kernel_release: Option<String>,
    /// Of the binaries that have samples, by path.
    pub build_ids: FxHashMap<PathBuf, Vec<u8>>,
    /// When the file was last written, if it is no pipe.
    pub written: Option<SystemTime>,
}

impl RecordedMachine {
    pub(super) fn is_this_host(&self) -> bool {
        let own = nix::unistd::gethostname().ok();
        own.zip(self.host.as_deref()).is_some_and(|(own, recorded)| own == recorded)
    }

    /// Whether this host still runs the release that it ran then.
    pub(super) fn is_this_kernel(&self) -> bool {
        let own = nix::sys::utsname::uname().ok();
        let releases = own.as_ref().zip(self.kernel_release.as_deref());
        self.is_this_host() && releases.is_some_and(|(own, recorded)| own.release() == recorded)
    }

    /// False if the file is known to have been written after the recording.
    pub(super) fn may_predate(&self, file: &File) -> bool {
        let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
        self.written.is_none_or(|written| modified.is_some_and(|modified| modified <= written))
    }

    /// Opens a file that a recorded process has left on this host. Its pid may have gone to
    /// another since, so the file must have been created before the recording ended.
    pub(super) fn open_left_behind(&self, path: &Path) -> Option<File> {
        let file = open_regular(path).ok().filter(|_| self.is_this_host())?;
        let created = file.metadata().and_then(|metadata| metadata.created()).ok();
        let is_later = created.zip(self.written).is_some_and(|(created, end)| created > end);
        (!is_later).then_some(file)
    }
}

/// The paths in a recording are untrusted, and opening a device or a FIFO has effects.
pub fn open_regular(path: &Path) -> io::Result<File> {
    Root::of("self")?.open(path)
}

/// Opens the copy that `perf record` has put in its cache, or that came from `perf archive`.
/// `kind` is `elf`, `vdso` or `kallsyms`.
pub fn open_in_perfs_cache(build_id: &[u8], kind: &str) -> Option<File> {
    let digits = hexadecimal(build_id);
    let (first, rest) = digits.split_at_checked(2)?;
    let cache = PathBuf::from(std::env::var_os("HOME")?).join(".debug/.build-id");
    open_regular(&cache.join(first).join(rest).join(kind)).ok()
}

pub fn is_same_build(recorded: &[u8], found: &[u8]) -> bool {
    let is_padding = |rest: &[u8]| rest.iter().all(|&byte| byte == 0);
    let found = &found[..found.len().min(PADDED_BUILD_ID_BYTES)];
    !found.is_empty() && recorded.strip_prefix(found).is_some_and(is_padding)
}
