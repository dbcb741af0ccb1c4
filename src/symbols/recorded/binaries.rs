//! Finds the very files that a recorded process had mapped.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rustc_hash::FxHashMap;

use super::RecordedMapping;
use super::machine::{RecordedMachine, is_same_build, open_in_perfs_cache, open_regular};
use crate::symbols::files::{own_vdso, raise_open_file_limit};
use crate::symbols::root::Root;
use crate::symbols::{Binary, Elf, FileId, MAX_HEADER_BYTES, Mapping, Notices};

/// Past this many, those that no process has mapped any more are closed.
const USUAL_BINARIES: usize = 2048;

const VDSO: &str = "[vdso]";
/// The beginnings of the names of memory that has no file, or only a JIT compiler's own.
const ANONYMOUS: [&str; 6] = ["//anon", "/anon_hugepage", "/memfd:", "/dev/zero", "/SYSV", "["];

#[derive(PartialEq, Eq, Hash)]
struct Identity {
    path: PathBuf,
    file: FileId,
    build_id: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Binaries {
    known: FxHashMap<Identity, Arc<Binary>>,
    left_after_closing: usize,
}

impl Binaries {
    /// `None` for memory of no file. A file that is not to be had gives a binary without tables.
    pub fn get(
        &mut self,
        recorded: &RecordedMapping,
        machine: &RecordedMachine,
        notices: &Notices,
    ) -> Option<Arc<Binary>> {
        let mapping = &recorded.mapping;
        if is_anonymous(&mapping.path) {
            return None;
        }
        let build_id = recorded.build_id.as_ref().or_else(|| machine.build_ids.get(&mapping.path));
        let identity = Identity {
            path: mapping.path.clone(),
            file: mapping.file,
            build_id: build_id.cloned(),
        };
        if let Some(known) = self.known.get(&identity) {
            return Some(Arc::clone(known));
        }
        self.make_room();
        let elf = match build_id {
            Some(build_id) => find_by_build_id(&mapping.path, build_id),
            None => find_by_inode(mapping, machine),
        };
        let roots = Vec::from_iter(Root::of("self").ok());
        let binary = Arc::new(Binary::new(&mapping.path, elf, &roots, notices.clone()));
        self.known.insert(identity, Arc::clone(&binary));
        Some(binary)
    }

    fn make_room(&mut self) {
        if self.known.is_empty() {
            // If the limit stays, the files that are past it have no names, and a notice.
            let _ = raise_open_file_limit();
        } else if self.known.len() >= USUAL_BINARIES.max(2 * self.left_after_closing) {
            self.known.retain(|_, binary| Arc::strong_count(binary) > 1);
            self.left_after_closing = self.known.len();
        }
    }
}

fn is_anonymous(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    let has_anonymous_name = ANONYMOUS.iter().any(|start| name.starts_with(start.as_bytes()));
    name.is_empty() || (has_anonymous_name && name != VDSO.as_bytes())
}

fn find_by_build_id(path: &Path, build_id: &[u8]) -> Result<Elf> {
    let is_vdso = path == Path::new(VDSO);
    let is_wanted = |elf: &Elf| match &elf.build_id {
        Some(own) => is_same_build(build_id, own),
        // The vDSO has all its notes in one section.
        None => {
            let notes = elf.contents_within(".note", MAX_HEADER_BYTES).unwrap_or_default();
            is_vdso && !build_id.is_empty() && memchr::memmem::find(&notes, build_id).is_some()
        }
    };
    let here = match is_vdso {
        true => own_vdso().ok(),
        false => open_regular(path).ok().and_then(|file| Elf::new(file).ok()),
    };
    let cached = || {
        let file = open_in_perfs_cache(build_id, if is_vdso { "vdso" } else { "elf" })?;
        Elf::new(file).ok().filter(is_wanted)
    };
    here.filter(is_wanted).or_else(cached).context(
        "the build that was recorded is neither there nor in ~/.debug; unpack there what \
         `perf archive` makes on the recording host, or give the text of `perf script`",
    )
}

fn find_by_inode(mapping: &Mapping, machine: &RecordedMachine) -> Result<Elf> {
    if mapping.path == Path::new(VDSO) && machine.is_this_kernel() {
        return own_vdso();
    }
    // Devices are left out, as btrfs and overlayfs give a mapping another one than its file.
    let file = open_regular(&mapping.path).ok().filter(|file| {
        let has_same_inode = file.metadata().is_ok_and(|it| it.ino() == mapping.file.inode);
        has_same_inode && machine.is_this_host() && machine.may_predate(file)
    });
    let unproven = || {
        anyhow!(
            "the recording has no build id for it, and that very file is not here; record with \
             perf's --buildid-mmap, or give the text of `perf script`"
        )
    };
    Elf::new(file.ok_or_else(unproven)?)
}
