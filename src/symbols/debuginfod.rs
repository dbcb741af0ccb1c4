//! Debug files in the caches of debuginfod's clients, which gdb and perf fill too.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::elf::Elf;
use super::root::Root;

/// The usual ones have 20.
const MAX_BUILD_ID_BYTES: usize = 64;

static SETTINGS: OnceLock<Debuginfod> = OnceLock::new();

/// Where debug files may come from, for the whole of peeka's run.
pub struct Debuginfod {
    pub caches: Vec<PathBuf>,
    /// Without one, nothing leaves the machine.
    pub downloader: Option<Box<dyn Downloader>>,
}

pub trait Downloader: Send + Sync {
    /// Puts a debug file into one of the caches, if any server has it. The build id is hexadecimal.
    /// An error is a cause that the user should know.
    fn download(&self, build_id: &str, shown_name: &str) -> Result<(), String>;
}

impl Debuginfod {
    /// Only the first call has an effect.
    pub fn install(self) {
        _ = SETTINGS.set(self);
    }

    /// Where a cache keeps the debug file of a build id, which is hexadecimal.
    pub fn path_in(cache: &Path, build_id: &str) -> PathBuf {
        cache.join(build_id).join("debuginfo")
    }

    /// Whether a file is the debug file of this build id.
    pub fn is_debug_file(file: &Elf, build_id: &str) -> bool {
        let has_names = [".symtab", ".debug_info", ".debug_str"].map(|name| file.section(name));
        let is_of_build = file.build_id.as_deref().is_some_and(|own| in_hex(own) == build_id);
        is_of_build && has_names.iter().any(Option::is_some)
    }
}

pub fn may_download() -> bool {
    SETTINGS.get().is_some_and(|settings| settings.downloader.is_some())
}

pub fn cached(build_id: &[u8]) -> Option<Elf> {
    let caches = &SETTINGS.get()?.caches;
    let build_id = in_hex(build_id);
    let root = Root::of("self").ok()?;
    let paths = caches.iter().map(|cache| Debuginfod::path_in(cache, &build_id));
    let mut files = paths.filter_map(|path| Elf::new(root.open(&path).ok()?).ok());
    files.find(|file| Debuginfod::is_debug_file(file, &build_id))
}

/// `None` if downloads are not allowed, or no server has the file.
pub fn download(build_id: &[u8], shown_name: &str) -> Result<Option<Elf>, String> {
    let downloader = SETTINGS.get().and_then(|settings| settings.downloader.as_ref());
    let is_plausible = (1..=MAX_BUILD_ID_BYTES).contains(&build_id.len());
    let Some(downloader) = downloader.filter(|_| is_plausible) else { return Ok(None) };
    // Several debug files have the same shared part.
    if let Some(file) = cached(build_id) {
        return Ok(Some(file));
    }
    downloader.download(&in_hex(build_id), shown_name)?;
    Ok(cached(build_id))
}

fn in_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
