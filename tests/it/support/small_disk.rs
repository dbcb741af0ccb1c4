//! A disk that a test can fill.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Process, run, scratch, start_workload};

/// A file system of 64 KiB, in a mount namespace that ends with it.
pub struct SmallDisk {
    owner: Process,
    mount_point: tempfile::TempDir,
}

impl SmallDisk {
    pub fn new() -> Self {
        let mount_point = scratch();
        let script = r#"mount -t tmpfs -o size=64k disk "$0" && echo ready >&2 && exec cat"#;
        let mut unshare = Command::new("unshare");
        let owner =
            start_workload(unshare.args(["-m", "sh", "-c", script]).arg(mount_point.path()));
        Self { owner, mount_point }
    }

    pub fn at(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.owner.pid(), self.mount_point.path().display())
            .into()
    }

    pub fn fill(&self) {
        fs::write(self.at("filler"), [0; 128 << 10]).unwrap_err();
    }

    /// Makes room for a recording of a busy machine.
    pub fn grow(&self) {
        let mut remount = Command::new("nsenter");
        remount.args([
            "-m",
            "-t",
            &self.owner.pid().to_string(),
            "mount",
            "-o",
            "remount,size=128m",
        ]);
        run(remount.arg(self.mount_point.path())).success();
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.at("")).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }
}
