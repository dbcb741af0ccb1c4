//! Words the one notice that says which files lack names, and what would bring them.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::{debuginfod, packages};

const MAX_SHOWN: usize = 3;
const MAX_FILES: usize = 256;
/// Nearly every stack has a frame in the C library that is of no interest, as its caller or callee
/// has a name. So that library is a reason for a notice only if this many samples ran in it.
const SAMPLES_IN_LIBC: u64 = 32;
const LIBC_FILES: [&str; 5] = ["libc.so", "libc.musl", "libpthread", "ld-linux", "ld-musl"];

#[derive(Default)]
pub struct StrippedFiles {
    by_path: FxHashMap<String, StrippedFile>,
}

struct StrippedFile {
    /// This does not keep the file open once its processes are gone.
    binary: Weak<Binary>,
    is_libc: bool,
    has_build_id: bool,
    /// The name in its frames.
    name: String,
    frames: u64,
    samples_running: u64,
    package: OnceCell<Option<String>>,
}

impl StrippedFile {
    fn new(binary: &Arc<Binary>, name: &str) -> Self {
        Self {
            binary: Arc::downgrade(binary),
            is_libc: LIBC_FILES.iter().any(|name| binary.file_name().starts_with(name)),
            has_build_id: binary.elf().is_some_and(|elf| elf.build_id.is_some()),
            name: name.into(),
            frames: 0,
            samples_running: 0,
            package: OnceCell::new(),
        }
    }

    fn matters(&self) -> bool {
        !self.is_libc || self.samples_running >= SAMPLES_IN_LIBC
    }

    fn package(&self) -> Option<&str> {
        let find = || {
            let binary = self.binary.upgrade()?;
            packages::debug_package_of(binary.elf()?, &binary.path)
        };
        self.package.get_or_init(find).as_deref()
    }
}

impl StrippedFiles {
    /// Counts a frame that has no name. Returns the notice from time to time, as it may change.
    pub fn count(&mut self, binary: &Arc<Binary>, name: &str, is_running: bool) -> Option<String> {
        if !self.by_path.contains_key(&binary.path) {
            if self.by_path.len() >= MAX_FILES || !binary.is_stripped() {
                return None;
            }
            self.by_path.insert(binary.path.clone(), StrippedFile::new(binary, name));
        }
        let file = self.by_path.get_mut(&binary.path)?;
        file.frames += 1;
        file.samples_running += u64::from(is_running);
        let has_doubled = file.frames.is_power_of_two();
        let may_begin_to_matter = is_running && file.samples_running == SAMPLES_IN_LIBC;
        if has_doubled || may_begin_to_matter { self.notice() } else { None }
    }

    fn notice(&self) -> Option<String> {
        let mut files: Vec<_> = self.by_path.values().filter(|file| file.matters()).collect();
        files.sort_by_key(|file| (Reverse(file.frames), &file.name));
        let others = files.split_off(files.len().min(MAX_SHOWN)).len();
        if files.is_empty() {
            return None;
        }

        let mut remedies = Vec::new();
        let mut packages: Vec<_> = files.iter().filter_map(|file| file.package()).collect();
        packages.sort_unstable();
        packages.dedup();
        if !packages.is_empty() {
            remedies.push(format!("install {}", listed(&packages)));
        }
        let without_package = files.iter().filter(|file| file.package().is_none());
        let without_package: Vec<_> = without_package.map(|file| &*file.name).collect();
        if !without_package.is_empty() {
            remedies.push(format!("provide the debug symbols of {}", listed(&without_package)));
        }
        let mut remedy = remedies.join(", and ");
        if !debuginfod::may_download() && files.iter().any(|file| file.has_build_id) {
            remedy.push_str(", or capture with --debuginfod");
        }

        let mut names: Vec<_> = files.iter().map(|file| &*file.name).collect();
        if others > 0 {
            names.push("other files");
        }
        Some(format!("Names are stripped from {}: {remedy}.", listed(&names)))
    }
}

/// `a`, `a and b` or `a, b and c`.
fn listed(words: &[&str]) -> String {
    match words {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}
