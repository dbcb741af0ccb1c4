//! The name under which a program was run, where that is not the name of its file.
//!
//! Debian's `redis-server` is a link to `redis-check-rdb`, and memory maps give only the latter.
//! A process can claim any name, and a script gives its name to its interpreter's process. So a
//! name counts only if it leads to the very file that is mapped.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::binary::Binary;
use super::c_string;
use super::root::Root;
use crate::model::{Pid, Tid};

/// The kernel cuts the name of a task to this length.
const MAX_COMM_BYTES: usize = 15;

/// The other name of a process's executable.
#[derive(Clone)]
pub struct ProgramAlias {
    binary: Arc<Binary>,
    name: Arc<str>,
}

impl ProgramAlias {
    /// `comm` is the name of the process, which `exec` sets to that of the path that it is given.
    pub fn find(binary: &Arc<Binary>, comm: &OsStr, tid: Tid, parent: Option<Pid>) -> Option<Self> {
        if comm.len() < MAX_COMM_BYTES && comm == binary.file_name() {
            return None;
        }
        // A process that is gone has left only its name, and such links mostly lie by their file.
        let beside_file = Path::new(&binary.path).with_file_name(comm);
        let roots = Root::candidates(tid, parent);
        let is_the_file = |file: File| binary.elf().is_some_and(|elf| elf.is_same_file(&file));
        let path = executed_path(tid)
            .into_iter()
            .chain([beside_file])
            .find(|path| roots.iter().filter_map(|root| root.open(path).ok()).any(is_the_file))?;
        let name = path.file_name()?.to_string_lossy();
        (name != binary.file_name()).then(|| Self { binary: Arc::clone(binary), name: name.into() })
    }

    /// The name, if it is this binary's.
    pub fn name_of(&self, binary: &Arc<Binary>) -> Option<&Arc<str>> {
        Arc::ptr_eq(&self.binary, binary).then_some(&self.name)
    }
}

/// The path that was given to `exec`. The kernel puts it above the arguments and the environment,
/// so it outlasts a program that overwrites those with a title.
fn executed_path(tid: Tid) -> Option<PathBuf> {
    let vector = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let (words, _) = vector.as_chunks::<8>();
    let (entries, _) = words.as_chunks::<2>();
    let [_, address] =
        entries.iter().find(|[key, _]| u64::from_ne_bytes(*key) == libc::AT_EXECFN)?;

    let memory = File::open(format!("/proc/{tid}/mem")).ok()?;
    let mut bytes = vec![0; libc::PATH_MAX as usize];
    let length = memory.read_at(&mut bytes, u64::from_ne_bytes(*address)).ok()?;
    let path = OsStr::from_bytes(c_string(&bytes[..length], 0)?);
    let directory = fs::read_link(format!("/proc/{tid}/cwd")).ok()?;
    Some(directory.join(path))
}
