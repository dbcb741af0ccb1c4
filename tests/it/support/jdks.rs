//! The JDKs of this machine: the system's, and those of scripts/install-jdks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{build, in_guest, require_tool, run, workload_source};

#[derive(Clone, Debug)]
pub struct Jdk {
    /// Where its programs are. The system's are found on the path.
    programs: PathBuf,
}

impl Jdk {
    pub fn system() -> Self {
        require_tool("java");
        Self { programs: PathBuf::new() }
    }

    /// The system's comes first. `make test-java` installs the others.
    pub fn all() -> Vec<Self> {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("jdks");
        let installed = fs::read_dir(home).into_iter().flatten().flatten();
        let mut all: Vec<_> =
            installed.map(|entry| Self { programs: entry.path().join("lib/jvm/bin") }).collect();
        all.sort_by_key(|jdk| jdk.programs.clone());
        all.insert(0, Self::system());
        all
    }

    pub fn tool(&self, name: &str) -> Command {
        Command::new(self.programs.join(name))
    }

    /// Runs a class of tests/workloads.
    pub fn running(&self, class: &str, options: &[&str], arguments: &[&str]) -> Command {
        let mut command = self.tool("java");
        command.args(options).arg("-cp").arg(java_classes(class)).arg(class).args(arguments);
        command
    }
}

/// Compiles a class of tests/workloads if it has changed, and returns its directory.
pub fn java_classes(class: &str) -> PathBuf {
    if in_guest() {
        return build("classes");
    }
    let source = workload_source(&format!("{class}.java"));
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("classes").join(class);
    fs::create_dir_all(&directory).unwrap();
    let lock = File::open(&directory).unwrap();
    lock.lock().unwrap();
    let compiled_source = directory.join("source");
    if fs::read(&compiled_source).ok() != Some(fs::read(&source).unwrap()) {
        require_tool("javac");
        run(Command::new("javac").args(["--release", "17", "-d"]).arg(&directory).arg(&source))
            .success();
        fs::copy(source, compiled_source).unwrap();
    }
    directory
}
