//! The Python interpreters of this machine: the system's, and those of scripts/install-pythons.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{left_out, workload_source};

const VERSIONS: [&str; 6] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];

#[derive(Clone, Debug)]
pub struct Python {
    /// Short enough for a thread's name.
    pub name: String,
    pub program: PathBuf,
}

impl Python {
    pub fn system() -> Self {
        Self { name: "system".into(), program: "/usr/bin/python3".into() }
    }

    /// The system's comes first. Says which are left out.
    pub fn all() -> Vec<Self> {
        let (found, missing): (Vec<_>, Vec<_>) =
            VERSIONS.into_iter().partition(|version| installed(version).exists());
        if !missing.is_empty() {
            left_out(&format!("Python {} left out; `make pythons` adds them", missing.join(", ")));
        }
        let of =
            |name: &str| Self { name: name.into(), program: installed(name).join("bin/python3") };
        std::iter::once(Self::system()).chain(found.into_iter().map(of)).collect()
    }

    /// The one of scripts/build-musl-python. It has no ctypes, so it cannot run frames.py.
    pub fn on_musl() -> Self {
        let program = installed("musl").join("bin/python3");
        assert!(program.exists(), "there is no Python on musl; on Debian `make test` builds one");
        Self { name: "musl".into(), program }
    }

    pub fn all_and_musl() -> Vec<Self> {
        Self::all().into_iter().chain([Self::on_musl()]).collect()
    }

    /// Runs a scenario of a script in tests/workloads.
    pub fn running(&self, script: &str, scenario: &str, argument: impl ToString) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(workload_source(script)).arg(scenario).arg(argument.to_string());
        command
    }
}

pub fn py_spy() -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("test-venv/bin/py-spy");
    assert!(program.exists(), "there is no py-spy; `make test` installs it");
    program
}

fn installed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("pythons").join(name)
}
