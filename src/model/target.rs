//! Which threads a report is about.

use std::path::PathBuf;

use super::{ContainerFilter, Cpu, Pid, Tid};

/// A thread is a target if `pids` or `tids` lists it (or both are empty), and while it meets
/// every other condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub pids: Vec<Pid>,
    pub tids: Vec<Tid>,
    /// Descendants of `pids` count as listed.
    pub children: bool,
    /// The command that peeka starts counts as listed, with its descendants.
    pub command: bool,
    /// The thread's name, of which the kernel keeps 15 bytes.
    pub comm: Option<String>,
    /// A cgroup, with its descendants.
    pub cgroup: Option<PathBuf>,
    /// A pod or a container. It is never given along with `cgroup`.
    pub container: Option<ContainerFilter>,
    /// Only what happens on these; empty for all.
    pub cpus: Vec<Cpu>,
    /// The whole machine was asked for, and so not the target that a recording remembers.
    pub all: bool,
}

impl Target {
    /// Whether it is the whole machine. `children` alone names nobody.
    pub fn names_nothing(&self) -> bool {
        *self == Self { children: self.children, all: self.all, ..Self::default() }
    }

    /// Takes from a recording's target what this one leaves open. Other threads replace all of it.
    pub fn or_recorded(&self, recorded: &Self) -> Self {
        if self.selects_threads() {
            self.clone()
        } else if self.cpus.is_empty() {
            recorded.clone()
        } else {
            Self { cpus: self.cpus.clone(), ..recorded.clone() }
        }
    }

    pub fn selects_threads(&self) -> bool {
        self.all || self.lists_ids() || self.comm.is_some() || self.names_cgroup()
    }

    /// A pod and a container are cgroups too.
    pub fn names_cgroup(&self) -> bool {
        self.cgroup.is_some() || self.container.is_some()
    }

    pub fn lists_ids(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty() || self.command
    }

    /// Whether it takes in all that a process does, and so the tasks of its runtime too.
    pub fn has_whole_processes(&self) -> bool {
        self.cpus.is_empty() && (self.tids.is_empty() || !self.pids.is_empty())
    }

    pub fn has_cpu(&self, cpu: Cpu) -> bool {
        self.cpus.is_empty() || self.cpus.contains(&cpu)
    }

    /// A name that was cut within a character ends in U+FFFD, as it does in a [`super::Thread`].
    pub fn has_comm(&self, comm: &str) -> bool {
        // A runtime may know a longer name than the kernel keeps.
        let kept = &comm.as_bytes()[..comm.len().min(15)];
        self.comm_bytes()
            .is_none_or(|wanted| wanted == kept || String::from_utf8_lossy(wanted) == comm)
    }

    /// The name to match, cut as the kernel cuts it.
    pub fn comm_bytes(&self) -> Option<&[u8]> {
        self.comm.as_ref().map(|comm| &comm.as_bytes()[..comm.len().min(15)])
    }
}
