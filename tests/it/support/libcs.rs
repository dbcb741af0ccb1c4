//! The C libraries that workloads run on: the system's, and those of scripts/fetch-libcs.
//!
//! ```ignore
//! for libc in Libc::all() {
//!     let report = peeka("locks --").arg(libc.build("held.c")).json();
//! }
//! ```

use std::path::{Path, PathBuf};

use super::{build_with, left_out};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Libc {
    /// This machine's glibc, with its debug symbols if they are installed.
    System,
    /// The newest glibc, stripped.
    NewestGlibc,
    /// The newest glibc, with debug files that peeka finds by their debug links.
    NewestGlibcWithDebugSymbols,
    /// musl as a stripped shared library.
    MuslDynamic,
    /// musl linked into the program, where it has symbols but no unwind tables.
    MuslStatic,
}

impl Libc {
    /// The system's comes first. Says so if the others are left out.
    pub fn all() -> Vec<Self> {
        let libcs = [
            Self::System,
            Self::NewestGlibc,
            Self::NewestGlibcWithDebugSymbols,
            Self::MuslDynamic,
            Self::MuslStatic,
        ];
        libcs.into_iter().filter(|libc| libc.is_available()).collect()
    }

    /// Whether workloads can be built for it. If not, the calling test says so.
    fn is_available(self) -> bool {
        let found = self == Self::System || unpacked("contents").exists();
        if !found {
            left_out(&format!("{self:?} left out; `make test` fetches it on Debian"));
        }
        found
    }

    pub fn is_musl(self) -> bool {
        matches!(self, Self::MuslDynamic | Self::MuslStatic)
    }

    /// Builds a C workload into a program that runs directly on this library. C++ works on glibc.
    pub fn build(self, name: &str) -> PathBuf {
        self.build_with(name, &[])
    }

    /// Builds a variant with more compiler flags.
    pub fn build_with(self, name: &str, flags: &[&str]) -> PathBuf {
        let own_flags = self.compiler_flags();
        let mut all_flags: Vec<&str> = own_flags.iter().map(String::as_str).collect();
        all_flags.extend(flags);
        build_with(name, &all_flags)
    }

    /// The flags with which gcc compiles and links for this library.
    pub fn compiler_flags(self) -> Vec<String> {
        assert!(self.is_available(), "this test needs {self:?}");
        match self {
            Self::System => Vec::new(),
            Self::NewestGlibc => glibc_flags("glibc"),
            Self::NewestGlibcWithDebugSymbols => glibc_flags("glibc-debug"),
            Self::MuslDynamic => musl_flags(),
            Self::MuslStatic => [musl_flags(), vec!["-static".into()]].concat(),
        }
    }
}

/// The program is compiled against the system's glibc, and loads the newer one when it runs.
fn glibc_flags(directory: &str) -> Vec<String> {
    let libraries = unpacked(directory).join("lib");
    vec![
        format!("-Wl,--dynamic-linker={}", libraries.join("ld.so").display()),
        // The older kind of search path also holds for the libraries that other libraries need.
        format!("-Wl,--disable-new-dtags,-rpath={}", libraries.display()),
    ]
}

fn musl_flags() -> Vec<String> {
    vec![
        format!("-specs={}", unpacked("musl/gcc.specs").display()),
        // Threads get stacks as large as on glibc, rather than of 128 KiB.
        format!("-Wl,-z,stack-size={}", 8 << 20),
    ]
}

fn unpacked(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("libcs").join(name)
}
