//! Notices the child processes that `--pid` leaves out.
//!
//! In a server that forks its workers, the process that has the well-known pid does nothing. A
//! report on it alone would call a total lock-up healthy.

use std::collections::HashMap;
use std::iter::successors;

use procfs::process::{Process, all_processes};

use crate::model::{Pid, Target};

pub struct UntracedChildren {
    /// The listed processes, unless their descendants are traced too.
    parents: Vec<Pid>,
    /// The children that were there at the start or, if none was, at the end.
    count: usize,
    /// Rises whenever one of the parents collects a child that has ended.
    faults_of_ended_children: u64,
    has_seen_one_end: bool,
}

impl UntracedChildren {
    pub fn of(target: &Target) -> Self {
        let parents = if target.children { Vec::new() } else { target.pids.clone() };
        Self {
            count: count_children(&parents),
            faults_of_ended_children: faults_of_ended_children(&parents),
            has_seen_one_end: false,
            parents,
        }
    }

    /// Finds those that were started during the capture. A notice that was given stays as it is.
    pub fn look_again(&mut self) {
        if self.count == 0 {
            self.count = count_children(&self.parents);
            self.has_seen_one_end =
                faults_of_ended_children(&self.parents) > self.faults_of_ended_children;
        }
    }

    pub fn notice(&self) -> Option<String> {
        let children = match self.count {
            0 if self.has_seen_one_end => "ran child processes that were".to_owned(),
            0 => return None,
            1 => "has 1 child process that is".to_owned(),
            count => format!("has {count} child processes that are"),
        };
        Some(format!("The target {children} not traced; add --children to include them."))
    }
}

/// Those that are listed themselves do not count. Nor does the one that leads to this peeka.
fn count_children(parents: &[Pid]) -> usize {
    if parents.is_empty() {
        return 0;
    }
    let processes = all_processes().into_iter().flatten();
    let parent_of: HashMap<Pid, Pid> = processes
        .filter_map(|process| process.ok()?.stat().ok())
        .filter(|stat| stat.state != 'Z' || stat.num_threads > 1)
        .map(|stat| (Pid(stat.pid), Pid(stat.ppid)))
        .collect();
    let lineage = successors(Some(Pid::own()), |pid| parent_of.get(pid).copied());
    // The listing is not of one instant, so a reused pid could close a circle.
    let own_lineage: Vec<Pid> = lineage.take(parent_of.len()).collect();
    let is_untraced = |child: &Pid| !parents.contains(child) && !own_lineage.contains(child);
    parent_of
        .iter()
        .filter(|(child, parent)| parents.contains(parent) && is_untraced(child))
        .count()
}

fn faults_of_ended_children(parents: &[Pid]) -> u64 {
    let stats = parents.iter().filter_map(|pid| Process::new(pid.0).ok()?.stat().ok());
    stats.map(|stat| stat.cminflt).sum()
}
