//! Separate debug files, found where gdb looks for them: installed, or in a debuginfod cache.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::elf::{Elf, MAX_HEADER_BYTES};
use super::root::Root;
use super::{c_string, debuginfod};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// The debug file of the binary at `path`, under any of the roots or in a cache.
pub fn find(binary: &Elf, path: &Path, roots: &[Root]) -> Option<Elf> {
    let cached = || debuginfod::cached(binary.build_id.as_deref()?);
    find_installed(binary, path, roots).or_else(|| cached().filter(|debug| has_more(debug, binary)))
}

fn find_installed(binary: &Elf, path: &Path, roots: &[Root]) -> Option<Elf> {
    let link = binary.contents_within(".gnu_debuglink", MAX_HEADER_BYTES).unwrap_or_default();
    let mut candidates = Vec::from_iter(binary.build_id.as_deref().and_then(by_build_id));
    if let (Some(name), Some(directory)) = (c_string(&link, 0), path.parent()) {
        let name = OsStr::from_bytes(name);
        let mirror = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").ok()?);
        let directories = [directory.into(), directory.join(".debug"), mirror];
        candidates.extend(directories.map(|directory| directory.join(name)));
    }
    let checksum = link.last_chunk().copied().map(u32::from_le_bytes);
    open_each(&candidates, roots).find(|debug| match &binary.build_id {
        Some(_) => debug.build_id == binary.build_id && has_more(debug, binary),
        None => checksum.is_some() && debug.crc32().ok() == checksum,
    })
}

/// The file to which `dwz` has moved a part of this one's DWARF.
pub fn find_shared(debug: &Elf, roots: &[Root]) -> Option<Elf> {
    let SharedLink { path, build_id } = SharedLink::of(debug)?;
    let candidates = [path, by_build_id(&build_id)?];
    let is_it = |shared: &Elf| shared.build_id.as_ref() == Some(&build_id);
    open_each(&candidates, roots).find(is_it).or_else(|| debuginfod::cached(&build_id))
}

/// What a debug file tells of its shared part.
pub struct SharedLink {
    path: PathBuf,
    pub build_id: Vec<u8>,
}

impl SharedLink {
    pub fn of(debug: &Elf) -> Option<Self> {
        let link = debug.contents_within(".gnu_debugaltlink", MAX_HEADER_BYTES).ok()?;
        let path = c_string(&link, 0)?;
        let build_id = link[path.len() + 1..].to_vec();
        Some(Self { path: OsStr::from_bytes(path).into(), build_id })
    }
}

/// A link may bear the binary's own name, and so lead back to it.
fn has_more(debug: &Elf, binary: &Elf) -> bool {
    let adds = |name| debug.section(name).is_some() && binary.section(name).is_none();
    adds(".debug_info") || adds(".symtab")
}

fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{rest}.debug").into())
}

fn open_each(paths: &[PathBuf], roots: &[Root]) -> impl Iterator<Item = Elf> {
    let files = roots.iter().flat_map(|root| paths.iter().filter_map(|path| root.open(path).ok()));
    files.filter_map(|file| Elf::new(file).ok())
}
