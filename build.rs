//! Compiles the BPF objects and generates their skeletons.

use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::{env, ffi::OsString};

use libbpf_cargo::SkeletonBuilder;

fn main() {
    println!("cargo::rerun-if-changed=bpf");
    println!("cargo::rerun-if-env-changed=CLANG");

    let clang = env::var_os("CLANG").unwrap_or_else(|| OsString::from("clang"));
    if Command::new(&clang).arg("--version").output().is_err() {
        eprintln!(
            "peeka's BPF programs need clang, and {clang:?} does not run. Install the package \
             `clang` (sudo apt-get install clang), or name a compiler in CLANG."
        );
        exit(1);
    }

    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for name in ["peeka", "releases"] {
        let built = SkeletonBuilder::new()
            .source(format!("bpf/{name}.bpf.c"))
            .obj(out_dir.join(format!("{name}.bpf.o")))
            .clang(Path::new(&clang))
            .clang_args(["-Wall", "-Werror", "-mcpu=v2"])
            .build_and_generate(out_dir.join(format!("{name}.skel.rs")));
        if let Err(error) = built {
            eprintln!("{error:?}");
            exit(1);
        }
    }
}
