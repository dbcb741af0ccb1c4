//! Opens the files that processes have mapped, and keeps them for as long as they are needed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, major, minor};
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs};
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::elf::Elf;
use super::{FileId, Mapping, Notices};
use crate::model::{Pid, Tid};

const MAX_BINARIES: u64 = 4096;
/// Its own, two of debug files, and one to spare for the rest of peeka.
const DESCRIPTORS_PER_BINARY: u64 = 4;
/// Names a file without opening it, which for a FIFO or a device has effects.
const HANDLE_ONLY: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// A process's root directory. Paths and symbolic links cannot lead out of it.
pub struct Root(OwnedFd);

impl Root {
    pub fn of(task: impl std::fmt::Display) -> io::Result<Self> {
        let path = format!("/proc/{task}/root");
        Ok(Self(fcntl::open(path.as_str(), HANDLE_ONLY, Mode::empty())?))
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        let within = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let how = OpenHow::new().flags(HANDLE_ONLY).resolve(within);
        open_regular(fcntl::openat2(&self.0, path, how)?)
    }
}

fn open_regular(handle: OwnedFd) -> io::Result<File> {
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Otherwise the holder of a lease on it could keep peeka waiting.
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// As far as it goes. Returns the new limit.
pub fn raise_open_file_limit() -> nix::Result<u64> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map(|()| hard)
}

pub struct Files {
    binaries: FxHashMap<FileId, Arc<Binary>>,
    limit: usize,
    vdso: Arc<Binary>,
    notices: Notices,
}

impl Files {
    pub fn new(notices: Notices) -> Result<Self> {
        let descriptors = raise_open_file_limit()?;
        let limit = MAX_BINARIES.min(descriptors / DESCRIPTORS_PER_BINARY) as usize;
        let vdso = Arc::new(Binary::new(Path::new("[vdso]"), own_vdso(), &[], notices.clone()));
        Ok(Self { binaries: FxHashMap::default(), limit, vdso, notices })
    }

    /// The binary that a thread has mapped; `None` if the mapping is of no file.
    pub fn get(&mut self, mapping: &Mapping, tid: Tid, parent: Option<Pid>) -> Option<Arc<Binary>> {
        if mapping.file.inode == 0 {
            return (mapping.path == Path::new("[vdso]")).then(|| Arc::clone(&self.vdso));
        }
        if let Some(known) = self.binaries.get(&mapping.file).filter(|known| known.is_current()) {
            return Some(Arc::clone(known));
        }
        if self.binaries.len() >= self.limit {
            self.close_unused();
        }
        // A process that is already gone most likely had its parent's files, or ours.
        let roots = [Some(Root::of(tid)), parent.map(Root::of), Some(Root::of("self"))];
        let roots: Vec<Root> = roots.into_iter().flatten().flatten().collect();
        let has_room = self.binaries.len() < self.limit;
        let file = match has_room {
            true => open(mapping, tid, &roots),
            false => Err(anyhow!("{} other binaries are open", self.limit)),
        };
        let elf = file.and_then(Elf::new);
        // JIT compilers map their code twice, through files of their own.
        if elf.is_err() && ["/memfd:", "/dev/zero"].iter().any(|name| is_named(mapping, name)) {
            return None;
        }
        let binary = Arc::new(Binary::new(&mapping.path, elf, &roots, self.notices.clone()));
        if has_room {
            self.binaries.insert(mapping.file, Arc::clone(&binary));
        }
        Some(binary)
    }

    pub fn close_unused(&mut self) {
        self.binaries.retain(|_, binary| Arc::strong_count(binary) > 1);
    }
}

fn is_named(mapping: &Mapping, prefix: &str) -> bool {
    mapping.path.as_os_str().as_encoded_bytes().starts_with(prefix.as_bytes())
}

fn open(mapping: &Mapping, tid: Tid, roots: &[Root]) -> Result<File> {
    let link = format!("/proc/{tid}/map_files/{:x}-{:x}", mapping.range.start, mapping.range.end);
    let mapped = fcntl::open(link.as_str(), HANDLE_ONLY, Mode::empty());
    let mapped = mapped.map_err(io::Error::from).and_then(open_regular);
    let by_path = roots.iter().map(|root| root.open(&mapping.path));
    let mut candidates = std::iter::once(mapped).chain(by_path).flatten();
    candidates
        .find(|file| is_same(file, mapping.file).unwrap_or(false))
        .context("it was gone, locked or closed to this user when peeka came to open it")
}

fn is_same(file: &File, wanted: FileId) -> io::Result<bool> {
    let meta = file.metadata()?;
    let device = (major(meta.dev()) as u32, minor(meta.dev()) as u32);
    if (FileId { device, inode: meta.ino() }) == wanted {
        return Ok(true);
    }
    // From Linux 6.8 to 6.17, a new mapping is announced under its layer's device, which nothing
    // here can learn. The file was found by the mapping's address or path, so its inode will do.
    if fstatfs(file)?.filesystem_type() == OVERLAYFS_SUPER_MAGIC
        && is_inode_in_layer(meta.ino(), wanted.inode)
    {
        return Ok(true);
    }
    // SAFETY: The mapping is never read. It only makes the kernel name the file as maps do.
    let page = unsafe { memmap2::MmapOptions::new().len(1).map(file)? };
    let mut ours = Mapping::list("self")?.into_iter().map(|(mapping, _)| mapping);
    Ok(ours.any(|ours| ours.range.contains(&(page.as_ptr() as u64)) && ours.file == wanted))
}

/// With `xino`, an overlay puts the layer's number in the upper half, or in the top ten bits.
fn is_inode_in_layer(in_overlay: u64, in_layer: u64) -> bool {
    [0, 10, 32].into_iter().any(|layer_bits| in_overlay & u64::MAX >> layer_bits == in_layer)
}

/// All 64-bit processes have the same.
fn own_vdso() -> Result<Elf> {
    let mut mappings = Mapping::list("self")?.into_iter();
    let (vdso, _) = mappings.find(|(m, _)| is_named(m, "[vdso]")).context("peeka has no vDSO")?;
    let size = (vdso.range.end - vdso.range.start) as usize;
    // SAFETY: The kernel keeps the vDSO mapped, readable and unchanged while this process lives.
    let image = unsafe { std::slice::from_raw_parts(vdso.range.start as *const u8, size) };
    let mut file = File::from(memfd_create("vdso", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(image)?;
    Elf::new(file)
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

    #[test]
    fn an_overlays_inode_may_carry_the_number_of_its_layer() {
        assert!([77, 1 << 33 | 77, 1 << 63 | 77].iter().all(|&inode| is_inode_in_layer(inode, 77)));
        assert!(is_inode_in_layer(1 << 62 | 1 << 40 | 77, 1 << 40 | 77));
        assert!(!is_inode_in_layer(78, 77) && !is_inode_in_layer(77, 1 << 40 | 77));
    }
}
