//! A cgroup for one test.

use std::fs;
use std::path::{Path, PathBuf};

/// Removed when dropped, so make it before the processes that join it.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// In the unified hierarchy, or in that of the v1 cpu controller where there is one.
    pub fn new(name: &str) -> Self {
        let v1 = Path::new("/sys/fs/cgroup/cpu");
        Self::under(if v1.exists() { v1 } else { Path::new("/sys/fs/cgroup") }, name)
    }

    /// In the hierarchy that is mounted at `root`.
    pub fn under(root: impl AsRef<Path>, name: &str) -> Self {
        Self::create(root.as_ref().join(format!("peeka-test-{}-{name}", std::process::id())))
    }

    pub fn child(&self, name: &str) -> Self {
        Self::create(self.0.join(name))
    }

    fn create(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn add(&self, pid: u32) {
        fs::write(self.0.join("cgroup.procs"), pid.to_string()).unwrap();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A process that has just been told to end may still be in it.
        for _ in 0..200 {
            if fs::remove_dir(&self.0).is_ok() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
