//! Adds up the totals of threads by name, process or cgroup.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::model::{Container, Pid, Serial, Thread, ThreadTotals, Tid, Totals};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupBy {
    Name,
    Thread,
    Process,
    Cgroup,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Name(String),
    Thread(Serial),
    Process(Pid),
    Cgroup(Option<String>),
}

/// Who a group is. Each id is there if all its threads share it.
#[derive(Clone, Debug, Serialize)]
pub struct Members {
    #[serde(skip)]
    pub by: GroupBy,
    pub comm: String,
    pub tid: Option<Tid>,
    pub pid: Option<Pid>,
    pub threads: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Arc<Container>>,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub members: Members,
    pub totals: Totals,
    /// The thread that has the longest time in the distribution.
    pub worst: Tid,
}

/// Takes each thread once, so a checkpoint starts new groups.
#[derive(Debug)]
pub struct Groups {
    by: GroupBy,
    index: FxHashMap<Key, usize>,
    groups: Vec<Group>,
}

impl Groups {
    pub fn new(by: GroupBy) -> Self {
        Self { by, index: FxHashMap::default(), groups: Vec::new() }
    }

    pub fn add(&mut self, threads: impl IntoIterator<Item = ThreadTotals>) {
        for ThreadTotals { serial, thread, totals } in threads {
            match self.index.entry(key(self.by, serial, &thread)) {
                Entry::Occupied(entry) => self.groups[*entry.get()].join(&thread, &totals),
                Entry::Vacant(entry) => {
                    entry.insert(self.groups.len());
                    self.groups.push(Group::of(self.by, thread, totals));
                }
            }
        }
    }

    pub fn finish(self) -> Vec<Group> {
        self.groups
    }
}

fn key(by: GroupBy, serial: Serial, thread: &Thread) -> Key {
    match (by, thread.pid) {
        (GroupBy::Name, _) => Key::Name(thread.comm.clone()),
        (GroupBy::Process, Some(pid)) => Key::Process(pid),
        (GroupBy::Thread | GroupBy::Process, _) => Key::Thread(serial),
        (GroupBy::Cgroup, _) => {
            Key::Cgroup(thread.cgroup.as_ref().map(|cgroup| cgroup.path.clone()))
        }
    }
}

impl Group {
    fn of(by: GroupBy, thread: Arc<Thread>, totals: Totals) -> Self {
        let Thread { comm, tid, pid, cgroup, container, .. } = Arc::unwrap_or_clone(thread);
        let cgroup = cgroup.filter(|_| by == GroupBy::Cgroup);
        let container = container.filter(|_| by == GroupBy::Cgroup);
        let comm = match (by, &cgroup) {
            (GroupBy::Cgroup, Some(cgroup)) => cgroup.short_name(),
            (GroupBy::Cgroup, None) => "<unknown cgroup>".into(),
            _ => comm,
        };
        let cgroup = cgroup.map(|cgroup| cgroup.path.clone());
        Self {
            members: Members { by, comm, tid: Some(tid), pid, threads: 1, cgroup, container },
            totals,
            worst: tid,
        }
    }

    fn join(&mut self, thread: &Thread, totals: &Totals) {
        let members = &mut self.members;
        members.threads += 1;
        members.tid = None;
        members.pid = members.pid.filter(|&pid| thread.pid == Some(pid));
        if members.by == GroupBy::Process && thread.pid == Some(Pid(thread.tid.0)) {
            members.comm.clone_from(&thread.comm);
        }
        if totals.distribution.max() > self.totals.distribution.max() {
            self.worst = thread.tid;
        }
        self.totals.merge(totals);
    }
}
