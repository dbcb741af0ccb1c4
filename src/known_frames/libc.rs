//! The C libraries: which frames are theirs, and whether a futex is.

use crate::model::{Frame, Layer, Stack};

/// The beginnings of the names of glibc's files. Before 2.34 its threads had a library of their own.
const GLIBC_FILES: [&str; 3] = ["libc.so.6", "libc-2.", "libpthread"];
/// musl is one file, which distributions name differently.
const MUSL_FILES: [&str; 3] = ["ld-musl", "libc.musl", "libc.so"];

/// Parts of the names of the functions in which a statically linked glibc waits on a futex.
const GLIBC_WAITS: [&str; 5] =
    ["lll_", "futex_abstimed_wait", "futex_lock_pi", "syscall_cancel", "pthread_"];
/// The functions in which a statically linked musl does so.
const MUSL_WAITS: [&str; 7] =
    ["__timedwait", "__futex4_cp", "__wait", "__lock", "__syscall_cp", "__cp_", "sccp"];

/// Whose code made a futex call. The memory around a futex means something only to that code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FutexCaller {
    Glibc,
    Musl,
    /// The program or another library, directly or through `syscall`.
    Other,
    /// There is no stack, or the program is static and stripped.
    #[default]
    Unknown,
}

impl FutexCaller {
    pub fn is_libc(self) -> bool {
        matches!(self, Self::Glibc | Self::Musl)
    }

    pub fn of(stack: &Stack) -> Self {
        let mut user = stack.frames.iter().filter(|frame| frame.layer != Layer::Kernel);
        let Some(leaf) = user.next() else { return Self::Unknown };
        if leaf.name == "syscall" {
            return Self::Other;
        }
        if let Some(library) = library_of(leaf) {
            return library;
        }
        if user.clone().any(|frame| library_of(frame).is_some()) {
            return Self::Other;
        }
        // The program is static, so only names can tell. An inlined call has its caller's meaning.
        let mut frames = std::iter::once(leaf).chain(user);
        match frames.find(|frame| !frame.inlined) {
            Some(function) if function.named => linked_library_of(function).unwrap_or(Self::Other),
            _ => Self::Unknown,
        }
    }
}

/// Whether a frame is in the C library's file, or is one of its waits in a static program.
pub fn is_in_libc(frame: &Frame) -> bool {
    library_of(frame).or_else(|| linked_library_of(frame)).is_some()
}

fn library_of(frame: &Frame) -> Option<FutexCaller> {
    let file = frame.module.rsplit('/').next()?;
    let is_any = |names: &[&str]| names.iter().any(|name| file.starts_with(name));
    if is_any(&GLIBC_FILES) {
        Some(FutexCaller::Glibc)
    } else {
        is_any(&MUSL_FILES).then_some(FutexCaller::Musl)
    }
}

fn linked_library_of(frame: &Frame) -> Option<FutexCaller> {
    if MUSL_WAITS.iter().any(|name| frame.name.starts_with(name)) {
        return Some(FutexCaller::Musl);
    }
    let is_reserved = frame.name.starts_with("__") || frame.name.starts_with("pthread_");
    let is_glibcs = is_reserved && GLIBC_WAITS.iter().any(|part| frame.name.contains(part));
    is_glibcs.then_some(FutexCaller::Glibc)
}
