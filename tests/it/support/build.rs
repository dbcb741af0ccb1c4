//! Builds the programs in tests/workloads on demand, as a distribution would: optimised, and with
//! no request for frame pointers.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::run;

/// An empty directory on a real disk, removed when dropped.
pub fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The path of a file in tests/workloads.
pub fn workload_source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/workloads").join(name)
}

/// Builds `ring.c`, `x.cpp`, `x.rs`, `x.go` or a directory of C files. The program is named after
/// the stem.
pub fn build(name: &str) -> PathBuf {
    match std::env::var_os("PEEKA_WORKLOADS") {
        // A guest kernel has no compiler.
        Some(prebuilt) => Path::new(&prebuilt).join(Path::new(name).file_stem().unwrap()),
        None => build_with(name, &[]),
    }
}

/// Builds a variant with more compiler flags, such as `-static`.
pub fn build_with(name: &str, flags: &[&str]) -> PathBuf {
    let source = workload_source(name);
    let files = files_of(&source);
    let mut version = DefaultHasher::new();
    (name, flags).hash(&mut version);
    for file in &files {
        fs::read(file).unwrap_or_else(|e| panic!("{}: {e}", file.display())).hash(&mut version);
    }
    let directory =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("workloads/{:016x}", version.finish()));
    let program = directory.join(source.file_stem().unwrap());

    fs::create_dir_all(&directory).unwrap();
    let lock = File::open(&directory).unwrap();
    lock.lock().unwrap();
    if !program.exists() {
        run(&mut compiler(&files, flags, &program)).success();
    }
    program
}

fn files_of(source: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(source) else { return vec![source.to_owned()] };
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn compiler(files: &[PathBuf], flags: &[&str], program: &Path) -> Command {
    let units: Vec<_> = files.iter().filter(|file| file.extension().unwrap() != "h").collect();
    let gcc_options = ["-O2", "-g", "-pthread", "-Wall", "-Werror"];
    let (tool, options): (_, &[&str]) = match units[0].extension().unwrap().to_str() {
        Some("c") => ("gcc", &gcc_options),
        Some("cpp") => ("g++", &gcc_options),
        Some("rs") => ("rustc", &["--edition=2024", "-Copt-level=2", "-g"]),
        Some("go") => ("go", &["build"]),
        _ => panic!("no compiler for {}", units[0].display()),
    };
    let mut command = Command::new(tool);
    command.args(options).arg("-o").arg(program);
    // Go takes its flags before the files, and a linker its libraries after them.
    if tool == "go" {
        command.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"));
        command.args(flags).args(units);
    } else {
        command.args(units).args(flags);
    }
    command
}
