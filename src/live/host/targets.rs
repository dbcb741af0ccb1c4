//! Checks a target against the running system, and lists the ids that it covers.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use procfs::process::{Process, Stat, all_processes};

use super::cgroups::{self, CgroupKey};
use super::containers;
use crate::model::{Pid, Target, Tid};
use crate::symbols::status_of;

/// The cgroup that a target names, as it is now. One that is made again under its name is another.
pub struct TargetCgroup {
    directory: PathBuf,
    pub(in crate::live) key: CgroupKey,
}

impl TargetCgroup {
    /// Returns `None` if the target names no cgroup, pod or container.
    pub fn of(target: &Target) -> Result<Option<Self>> {
        let of_container = target.container.as_ref().map(containers::find).transpose()?;
        let path = of_container.as_deref().or(target.cgroup.as_deref());
        Ok(path.map(cgroups::find).transpose()?.map(|(directory, key)| Self { directory, key }))
    }

    pub fn is_gone(&self) -> bool {
        !self.directory.metadata().is_ok_and(|found| found.ino() == self.key.id)
    }
}

/// Fails if the target names a process, thread or CPU that does not exist.
pub fn check(target: &Target, cpus: usize) -> Result<()> {
    if !target.pids.is_empty() || !target.tids.is_empty() {
        crate::live::host::check_proc()?;
    }
    target.pids.iter().copied().try_for_each(check_process)?;
    for &tid in &target.tids {
        ensure!(Process::new(tid.0).is_ok(), "no thread has tid {tid}; look it up with `ps -eL`");
    }
    if let Some(cpu) = target.cpus.iter().find(|cpu| usize::from(cpu.0) >= cpus) {
        bail!("there is no CPU {cpu}; choose from 0-{}", cpus - 1);
    }
    Ok(())
}

pub fn check_process(pid: Pid) -> Result<()> {
    match status_of(pid.0) {
        Some(status) if status.tgid == pid.0 => Ok(()),
        Some(status) => {
            bail!("{pid} is a thread of process {0}; use --tid {pid} or --pid {0}", status.tgid)
        }
        None => {
            bail!("no process has pid {pid}; look it up with `ps -e`, or use --comm NAME")
        }
    }
}

pub fn process_of(tid: Tid) -> Option<Pid> {
    Some(Pid(status_of(tid.0)?.tgid))
}

/// The listed processes, with their present descendants if those are asked for.
pub fn processes(target: &Target) -> BTreeSet<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    if target.children && !target.pids.is_empty() {
        for stat in all_processes().into_iter().flatten().filter_map(|p| p.ok()?.stat().ok()) {
            children.entry(Pid(stat.ppid)).or_default().push(Pid(stat.pid));
        }
    }
    let (mut found, mut unvisited) = (BTreeSet::new(), target.pids.clone());
    while let Some(pid) = unvisited.pop() {
        found.insert(pid);
        unvisited.extend(children.remove(&pid).unwrap_or_default());
    }
    found
}

/// Whether the target lists ids, and all of those have exited.
pub fn has_exited(target: &Target) -> bool {
    (!target.pids.is_empty() || !target.tids.is_empty())
        && !target.pids.iter().copied().any(is_process_alive)
        && !target.tids.iter().copied().any(is_thread_alive)
}

/// The target with only those of its ids that are alive. If none is, it stays as it is.
pub fn without_exited(target: &Target) -> Target {
    let mut living = target.clone();
    living.pids.retain(|&pid| is_process_alive(pid));
    living.tids.retain(|&tid| is_thread_alive(tid));
    // A target without ids would be the whole machine.
    if living.lists_ids() { living } else { target.clone() }
}

/// A leader that has exited is a zombie while its threads go on.
fn is_process_alive(pid: Pid) -> bool {
    stat_of(pid.0).is_some_and(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1)
}

fn is_thread_alive(tid: Tid) -> bool {
    stat_of(tid.0).is_some_and(|stat| !matches!(stat.state, 'Z' | 'X'))
}

fn stat_of(id: i32) -> Option<Stat> {
    Process::new(id).and_then(|process| process.stat()).ok()
}
