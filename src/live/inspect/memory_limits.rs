//! Watches the counters that say whether the target's cgroups run into their memory limits.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::Process;
use rustc_hash::FxHashMap;

use crate::live::host::cgroups;
use crate::model::{Bytes, MemoryLimit, Pid};

/// Version 1 shows "no limit" as a number near the largest.
const NO_LIMIT: u64 = 1 << 62;

/// A file that sets a limit, and where its hits are counted.
struct Setting {
    file: &'static str,
    hits_file: &'static str,
    /// The word before the count, in a file that has several.
    hits_key: &'static str,
}

const SETTINGS: [Setting; 3] = [
    Setting { file: "memory.high", hits_file: "memory.events", hits_key: "high" },
    Setting { file: "memory.max", hits_file: "memory.events", hits_key: "max" },
    Setting { file: "memory.limit_in_bytes", hits_file: "memory.failcnt", hits_key: "" },
];

/// The tightest limit on a process, from its own cgroup or an ancestor.
#[derive(Clone)]
struct Limit {
    cgroup: PathBuf,
    setting: &'static Setting,
    bytes: Bytes,
}

#[derive(Clone, Copy)]
struct Counts {
    hits: u64,
    refaults: Option<u64>,
}

pub struct MemoryLimits {
    /// Where the hierarchy that has the memory controller is mounted.
    mount: Option<PathBuf>,
    limits: FxHashMap<Pid, Option<Limit>>,
    /// By cgroup, as they were at the last call.
    counts: FxHashMap<PathBuf, Counts>,
}

impl MemoryLimits {
    pub fn new() -> Self {
        let mount = cgroups::memory_mount();
        Self { mount, limits: FxHashMap::default(), counts: FxHashMap::default() }
    }

    /// The limits that have been hit since the last call. `processes` are in order.
    pub fn newly_hit(&mut self, processes: &[Pid]) -> Vec<MemoryLimit> {
        let Some(mount) = &self.mount else { return Vec::new() };
        self.limits.retain(|pid, _| processes.binary_search(pid).is_ok());
        let earlier = std::mem::take(&mut self.counts);
        let mut hit = Vec::new();
        for &pid in processes {
            let limit = self.limits.entry(pid).or_insert_with(|| tightest_limit(mount, pid));
            let Some(Limit { cgroup, setting, bytes }) = limit else { continue };
            let read = || read_counts(&mount.join(&cgroup), setting);
            let now = *self.counts.entry(cgroup.clone()).or_insert_with(read);
            let Some(before) = earlier.get(cgroup).filter(|before| before.hits < now.hits) else {
                continue;
            };
            hit.push(MemoryLimit {
                pid,
                cgroup: format!("/{}", cgroup.display()),
                setting: setting.file.into(),
                limit: *bytes,
                hits: now.hits - before.hits,
                refaults: now
                    .refaults
                    .zip(before.refaults)
                    .map(|(now, then)| now.saturating_sub(then)),
            });
        }
        hit
    }
}

fn tightest_limit(mount: &Path, pid: Pid) -> Option<Limit> {
    let memberships = Process::new(pid.0).ok()?.cgroups().ok()?.0;
    let of_version_1 =
        memberships.iter().find(|own| own.controllers.iter().any(|name| name == "memory"));
    let membership = of_version_1.or(memberships.iter().find(|own| own.hierarchy == 0))?;
    let mut limits = Vec::new();
    for cgroup in Path::new(membership.pathname.trim_start_matches('/')).ancestors() {
        for setting in &SETTINGS {
            let text =
                fs::read_to_string(mount.join(cgroup).join(setting.file)).unwrap_or_default();
            // "max", which means no limit, does not parse.
            if let Ok(bytes @ ..NO_LIMIT) = text.trim().parse() {
                limits.push(Limit { cgroup: cgroup.into(), setting, bytes: Bytes(bytes) });
            }
        }
    }
    limits.into_iter().min_by_key(|limit| limit.bytes)
}

fn read_counts(directory: &Path, setting: &Setting) -> Counts {
    let read = |file| fs::read_to_string(directory.join(file)).unwrap_or_default();
    let statistics = read("memory.stat");
    // Version 1 counts the descendants only in the lines that begin with "total_".
    let refaults_of = |pages| {
        count_in(&statistics, &format!("total_workingset_refault_{pages}"))
            .or_else(|| count_in(&statistics, &format!("workingset_refault_{pages}")))
    };
    Counts {
        hits: count_in(&read(setting.hits_file), setting.hits_key).unwrap_or_default(),
        refaults: refaults_of("file").zip(refaults_of("anon")).map(|(file, anon)| file + anon),
    }
}

fn count_in(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.trim_start().parse().ok())
}
