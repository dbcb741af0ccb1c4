//! The versions of Node on this machine: the system's, and those of scripts/install-nodes.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{left_out, run, workload_source};

/// `make test` installs this one, and `make nodes` the others.
const NEWEST: &str = "26";
const SUPPORTED: [&str; 4] = ["20", "22", "24", NEWEST];

#[derive(Clone, Debug)]
pub struct Node {
    pub program: PathBuf,
}

impl Node {
    /// Says so if the newest is left out.
    pub fn all() -> Vec<Self> {
        if !Self::installed(NEWEST).program.exists() {
            left_out(&format!("Node {NEWEST} left out; `make nodes` adds it"));
        }
        let installed = SUPPORTED.into_iter().map(Self::installed);
        let installed = installed.filter(|node| node.program.exists());
        let all: Vec<_> = Self::system().into_iter().chain(installed).collect();
        assert!(!all.is_empty(), "there is no Node that peeka can read; `make nodes` adds some");
        all
    }

    /// `None` unless it is of a supported version.
    fn system() -> Option<Self> {
        let version = run(Command::new("sh").args(["-c", "node --version"])).stdout;
        let (major, _) = version.strip_prefix('v')?.split_once('.')?;
        SUPPORTED.contains(&major).then(|| Self { program: "node".into() })
    }

    fn installed(version: &str) -> Self {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("nodes");
        Self { program: home.join(version).join("bin/node") }
    }

    /// Runs a scenario of busy.mjs.
    pub fn busy(&self, scenario: &str, seconds: f64) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(workload_source("busy.mjs")).arg(scenario).arg(seconds.to_string());
        command
    }
}
