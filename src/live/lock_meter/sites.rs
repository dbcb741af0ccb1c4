//! Finds the functions by which a process releases its locks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{CountedKind, Pid};
use crate::runtimes::RUNTIMES;
use crate::symbols::{Binary, Elf, LinkAddress, MAX_HEADER_BYTES, Mapping, Notices, c_string};

const LIBC_FUNCTIONS: [(&str, CountedKind); 2] =
    [("pthread_mutex_unlock", CountedKind::Mutex), ("pthread_rwlock_unlock", CountedKind::RwLock)];
/// The beginnings of the names of the files that may have them. An older glibc has them twice, and
/// its libc.so passes each call on to libpthread.
const LIBC_FILES: [&str; 4] = ["libpthread", "libc.so", "libc-2.", "ld-musl"];
/// The kernel reads no more of a script's first line.
const SHEBANG_BYTES: u64 = 256;
/// This much of a function is searched for a cheap place to probe.
const FIRST_BYTES: u64 = 16;

#[derive(Clone)]
pub struct Site {
    pub binary: Arc<Binary>,
    /// This is where the probe goes in the binary's file.
    pub offset: u64,
    pub kind: CountedKind,
    /// The function frees the lock, and does not release it.
    pub frees: bool,
    /// The kernel emulates the instruction there, which is far cheaper than to single-step it.
    pub is_emulated: bool,
}

impl Site {
    fn new(binary: &Arc<Binary>, function: LinkAddress, kind: CountedKind) -> Option<Self> {
        let elf = binary.elf()?;
        let code = elf.code(function.get()..function.plus(FIRST_BYTES).get());
        let emulated = first_emulated_instruction(&code);
        let offset = elf.offset_of(function.plus(emulated.unwrap_or(0)))?;
        Some(Self {
            binary: Arc::clone(binary),
            offset,
            kind,
            frees: false,
            is_emulated: emulated.is_some(),
        })
    }

    /// The function of peeka's own at this address.
    pub fn own(address: u64) -> Option<Self> {
        let mappings = Mapping::list("self").ok()?;
        let (code, _) = mappings.iter().find(|(mapping, _)| mapping.range.contains(&address))?;
        let binary = open(Path::new("/proc/self/exe"))?;
        let offset = code.offset + (address - code.range.start);
        Some(Self { binary, offset, kind: CountedKind::RwLock, frees: false, is_emulated: false })
    }

    /// In an overlay, one file may have two identities. So files are not compared.
    pub fn is_same(&self, other: &Self) -> bool {
        self.offset == other.offset && self.kind == other.kind
    }

    /// A static program is known by a function that only musl has.
    pub fn is_in_musl(&self) -> bool {
        let name = self.binary.file_name();
        let is_static_musl = || self.binary.symbols().address_of("__timedwait_cp").is_some();
        name.starts_with("ld-musl") || name == "libc.so" || is_static_musl()
    }
}

/// Where a function has its first instruction that the kernel emulates, if those before it leave
/// the first argument and the stack alone. glibc's `pthread_mutex_unlock` is a `mov` and a `jmp`.
fn first_emulated_instruction(code: &[u8]) -> Option<u64> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const MOV_TO_ESI: u8 = 0xbe;
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let mut rest = code.strip_prefix(&ENDBR64).unwrap_or(code);
    if let [MOV_TO_ESI, _, _, _, _, after @ ..] = rest {
        rest = after;
    }
    let is_push = matches!(rest, [0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..]);
    let is_jump = matches!(rest, [0xe9 | 0xeb, ..]);
    (is_push || is_jump).then_some((code.len() - rest.len()) as u64)
}

/// Returns the sites in the code that a process has mapped.
pub fn of_process(pid: Pid, code: &[Mapping]) -> Vec<Site> {
    let open_mapped = |Mapping { range, path, .. }: &Mapping| {
        // This link leads to the very file, also in a container and after an upgrade.
        let link = format!("/proc/{pid}/map_files/{:x}-{:x}", range.start, range.end);
        open_as(Path::new(&link), path)
    };
    in_binaries(&code.iter().filter_map(open_mapped).collect::<Vec<_>>())
}

fn in_binaries(binaries: &[Arc<Binary>]) -> Vec<Site> {
    let mut sites = in_libc(binaries);
    for binary in binaries {
        let site = |function| Site::new(binary, function, CountedKind::RuntimeLock);
        for functions in RUNTIMES.iter().map(|runtime| runtime.lock_functions(binary)) {
            sites.extend(functions.releasing.into_iter().filter_map(site));
            let freeing = functions.freeing.into_iter().filter_map(site);
            sites.extend(freeing.map(|site| Site { frees: true, ..site }));
        }
    }
    sites
}

fn in_libc(binaries: &[Arc<Binary>]) -> Vec<Site> {
    let mut libraries: Vec<&Arc<Binary>> = Vec::new();
    for name in LIBC_FILES {
        libraries.extend(binaries.iter().filter(|binary| binary.file_name().starts_with(name)));
    }
    if libraries.is_empty() {
        // The program is static.
        libraries.extend(binaries);
    }
    let site = |(name, kind)| {
        let in_library =
            |binary: &&Arc<Binary>| Site::new(binary, binary.symbols().address_of(name)?, kind);
        libraries.iter().find_map(in_library)
    };
    LIBC_FUNCTIONS.into_iter().filter_map(site).collect()
}

/// Foresees the sites of a command that is about to be executed, so that none of its releases is
/// missed. Those that it turns out to have besides are found once it runs.
pub fn of_command(program: &OsStr) -> Vec<Site> {
    let Some(path) = on_path(program) else { return Vec::new() };
    let path = interpreter_of_script(&path).unwrap_or(path);
    let Some(program) = open(&path) else { return Vec::new() };
    let mut binaries = vec![Arc::clone(&program)];
    if let Some(loader) = loader_of(&program) {
        let beside = ["libpthread.so.0", "libc.so.6"].map(|name| loader.with_file_name(name));
        binaries.extend([&loader].into_iter().chain(&beside).filter_map(|path| open(path)));
    }
    in_binaries(&binaries)
}

fn on_path(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(program)).filter(|path| path.is_file());
    }
    let directories = std::env::var_os("PATH")?;
    let mut paths = std::env::split_paths(&directories).map(|directory| directory.join(program));
    paths.find(|path| path.is_file())
}

fn interpreter_of_script(path: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(File::open(path).ok()?.take(SHEBANG_BYTES)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    on_path(words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?.as_ref())
}

fn loader_of(program: &Binary) -> Option<PathBuf> {
    let section = program.elf()?.contents_within(".interp", MAX_HEADER_BYTES).ok()?;
    Path::new(OsStr::from_bytes(c_string(&section, 0)?)).canonicalize().ok()
}

fn open(path: &Path) -> Option<Arc<Binary>> {
    open_as(path, path)
}

fn open_as(path: &Path, shown_path: &Path) -> Option<Arc<Binary>> {
    // Opening a device may have effects.
    if !path.is_file() {
        return None;
    }
    let elf = Elf::new(File::open(path).ok()?).ok()?;
    Some(Arc::new(Binary::new(shown_path, Ok(elf), &[], Notices::default())))
}
