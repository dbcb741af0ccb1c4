//! Opens the files that processes have mapped, and keeps them for as long as they are needed.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{major, minor};
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs};
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::elf::Elf;
use super::root::{Root, open_link};
use super::{FileId, Mapping, Notices};
use crate::model::{Pid, Tid};

const MAX_BINARIES: u64 = 4096;
/// Its own, two of debug files, and one to spare for the rest of peeka.
const DESCRIPTORS_PER_BINARY: u64 = 4;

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
        let roots = Root::candidates(tid, parent);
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
    let mapped = open_link(&link);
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
pub(super) fn own_vdso() -> Result<Elf> {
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
    fn an_overlays_inode_may_carry_the_number_of_its_layer() {
        assert!([77, 1 << 33 | 77, 1 << 63 | 77].iter().all(|&inode| is_inode_in_layer(inode, 77)));
        assert!(is_inode_in_layer(1 << 62 | 1 << 40 | 77, 1 << 40 | 77));
        assert!(!is_inode_in_layer(78, 77) && !is_inode_in_layer(77, 1 << 40 | 77));
    }
}
