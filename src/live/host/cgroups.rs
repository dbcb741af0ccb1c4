//! Cgroups, v1 and v2: from the path that a user gives to an id, and from an id to path and quota.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use procfs::process::{MountInfo, Process};
use rustc_hash::FxHashMap;

use crate::model::{Cgroup, Nanos, Quota};

/// An unknown id causes a new walk of the hierarchy at most this often.
const RESCAN_INTERVAL: Duration = Duration::from_millis(20);

/// A cgroup as BPF tells it: by inode number, within a hierarchy that is 0 for v2.
#[derive(Clone, Copy, Debug, Default)]
pub struct CgroupKey {
    pub hierarchy: u32,
    pub id: u64,
}

fn mounts() -> Vec<MountInfo> {
    let all = Process::myself().and_then(|myself| myself.mountinfo()).map(|mounts| mounts.0);
    all.unwrap_or_default()
        .into_iter()
        .filter(|mount| mount.fs_type.starts_with("cgroup"))
        .collect()
}

fn is_unified(mount: &MountInfo) -> bool {
    mount.fs_type == "cgroup2"
}

fn is_v1_cpu(mount: &MountInfo) -> bool {
    !is_unified(mount) && mount.super_options.contains_key("cpu")
}

/// Where the hierarchy that has the memory controller is mounted.
pub fn memory_mount() -> Option<PathBuf> {
    let mounts = mounts();
    let of_version_1 = mounts.iter().find(|mount| mount.super_options.contains_key("memory"));
    Some(of_version_1.or(mounts.iter().find(|mount| is_unified(mount)))?.mount_point.clone())
}

/// The hierarchies from which groups are named.
pub fn versions() -> Result<String> {
    let mounts = mounts();
    let found = [(mounts.iter().any(is_v1_cpu), "v1"), (mounts.iter().any(is_unified), "v2")];
    let names: Vec<_> = found.iter().filter(|found| found.0).map(|found| found.1).collect();
    ensure!(!names.is_empty(), "none are mounted, so none can be named; mount /sys/fs/cgroup");
    Ok(names.join(" and "))
}

/// Takes a directory of a cgroup file system, or a path as /proc/PID/cgroup shows it.
/// Returns the directory too.
pub fn find(path: &Path) -> Result<(PathBuf, CgroupKey)> {
    let mounts = mounts();
    let relative = path.strip_prefix("/").unwrap_or(path);
    let roots =
        mounts.iter().filter(|m| is_unified(m)).chain(mounts.iter().filter(|m| is_v1_cpu(m)));
    let mut candidates =
        [path.to_owned()].into_iter().chain(roots.map(|m| m.mount_point.join(relative)));
    let (found, mount, id) = candidates
        .find_map(|candidate| {
            let directory = fs::metadata(&candidate).ok().filter(|found| found.is_dir())?;
            let holds = |m: &&MountInfo| fs::metadata(&m.mount_point).is_ok_and(|m| m.dev() == directory.dev());
            Some((candidate, mounts.iter().find(holds)?, directory.ino()))
        })
        .with_context(|| format!("{path:?} is not a cgroup; give a directory under /sys/fs/cgroup, or a path from /proc/PID/cgroup"))?;
    if is_unified(mount) {
        return Ok((found, CgroupKey { hierarchy: 0, id }));
    }
    ensure!(
        !mount.super_options.contains_key("name"),
        "{path:?} is in a cgroup v1 hierarchy without a controller; give the same group under the cpu or unified hierarchy"
    );
    let hierarchy = (Process::myself()?.cgroups()?.into_iter())
        .find(|own| own.controllers.iter().any(|name| mount.super_options.contains_key(name)))
        .with_context(|| format!("/proc/self/cgroup does not list the hierarchy of {path:?}"))?;
    Ok((found, CgroupKey { hierarchy: hierarchy.hierarchy, id }))
}

/// The directories of all cgroups, for the unified hierarchy and for that of version 1's CPU controller.
pub fn directories_of_each_hierarchy() -> impl Iterator<Item = Vec<PathBuf>> {
    let Cgroups { unified, v1_cpu, .. } = Cgroups::new();
    unified.into_iter().chain(v1_cpu).map(|mut hierarchy| {
        hierarchy.scan();
        hierarchy.paths.values().map(|path| hierarchy.root.join(path)).collect()
    })
}

/// The directories of one hierarchy, by id.
struct Hierarchy {
    root: PathBuf,
    paths: FxHashMap<u32, PathBuf>,
    next_scan: Instant,
}

impl Hierarchy {
    fn mounted(mount: &MountInfo) -> Self {
        Self {
            root: mount.mount_point.clone(),
            paths: FxHashMap::default(),
            next_scan: Instant::now(),
        }
    }

    /// Relative to the root.
    fn path(&mut self, id: u32) -> Option<&Path> {
        let began = Instant::now();
        if !self.paths.contains_key(&id) && began >= self.next_scan {
            self.scan();
            // A large hierarchy is walked for at most a twentieth of the time.
            self.next_scan = began + RESCAN_INTERVAL.max(began.elapsed() * 20);
        }
        self.paths.get(&id).map(PathBuf::as_path)
    }

    fn scan(&mut self) {
        self.paths.clear();
        let mut unvisited = vec![PathBuf::new()];
        while let Some(path) = unvisited.pop() {
            let directory = self.root.join(&path);
            let (Ok(metadata), Ok(entries)) = (directory.metadata(), directory.read_dir()) else {
                continue;
            };
            let children =
                entries.flatten().filter(|entry| entry.file_type().is_ok_and(|t| t.is_dir()));
            unvisited.extend(children.map(|child| path.join(child.file_name())));
            self.paths.insert(metadata.ino() as u32, path);
        }
    }

    fn tightest_quota(&mut self, id: u32) -> Option<Quota> {
        let path = self.path(id)?.to_owned();
        let quota_at = |path: &Path| {
            let read = |file| fs::read_to_string(self.root.join(path).join(file)).ok();
            let text = read("cpu.max")
                .or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
            // "max" and -1, which mean no limit, do not parse.
            let mut micros =
                text.split_whitespace().map(|word| word.parse().ok().map(Nanos::micros));
            Some(Quota { cgroup: shown(path), runtime: micros.next()??, period: micros.next()?? })
        };
        let cpus = |quota: &Quota| quota.runtime.share_of(quota.period);
        path.ancestors().filter_map(quota_at).min_by(|a, b| cpus(a).total_cmp(&cpus(b)))
    }
}

fn shown(path: &Path) -> String {
    format!("/{}", path.display())
}

/// Names the cgroups of tasks.
pub struct Cgroups {
    unified: Option<Hierarchy>,
    v1_cpu: Option<Hierarchy>,
    known: FxHashMap<(u32, u32), Arc<Cgroup>>,
}

impl Cgroups {
    pub fn new() -> Self {
        let mounts = mounts();
        Self {
            unified: mounts.iter().find(|mount| is_unified(mount)).map(Hierarchy::mounted),
            v1_cpu: mounts.iter().find(|mount| is_v1_cpu(mount)).map(Hierarchy::mounted),
            known: FxHashMap::default(),
        }
    }

    /// Where both v1 and v2 are mounted, a task is in the deeper of its two groups.
    /// `None` if the group is gone, or outside our cgroup namespace.
    pub fn describe(&mut self, unified_id: u32, cpu_id: u32) -> Option<Arc<Cgroup>> {
        if let Some(known) = self.known.get(&(unified_id, cpu_id)) {
            return Some(Arc::clone(known));
        }
        let mut deepest: Option<&Path> = None;
        for (hierarchy, id) in [(&mut self.unified, unified_id), (&mut self.v1_cpu, cpu_id)] {
            if let Some(hierarchy) = hierarchy {
                let path = hierarchy.path(id)?;
                deepest = deepest
                    .filter(|best| best.iter().count() >= path.iter().count())
                    .or(Some(path));
            }
        }
        let path = shown(deepest?);
        let quota = self.v1_cpu.as_mut().or(self.unified.as_mut())?.tightest_quota(cpu_id);
        let cgroup = Arc::new(Cgroup { path, quota });
        self.known.insert((unified_id, cpu_id), Arc::clone(&cgroup));
        Some(cgroup)
    }

    /// Forgets the groups that no thread refers to any more.
    pub fn trim(&mut self) {
        self.known.retain(|_, cgroup| Arc::strong_count(cgroup) > 1);
    }
}
