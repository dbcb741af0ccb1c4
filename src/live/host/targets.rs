//! Checks a target against the running system, and lists the ids that it covers.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use procfs::process::{Process, all_processes};

use crate::model::{Pid, Target, Tid};
use crate::symbols::status_of;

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
    let is_alive = |id: i32, whole_process: bool| {
        // A leader that has exited is a zombie while its threads go on.
        (Process::new(id).and_then(|process| process.stat())).is_ok_and(|stat| {
            !matches!(stat.state, 'Z' | 'X') || (whole_process && stat.num_threads > 1)
        })
    };
    (!target.pids.is_empty() || !target.tids.is_empty())
        && !target.pids.iter().any(|pid| is_alive(pid.0, true))
        && !target.tids.iter().any(|tid| is_alive(tid.0, false))
}
