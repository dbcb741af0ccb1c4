//! Applies a report's target to the threads of a file.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::model::{ContainerFilter, Pid, Request, Role, Target, Thread, Tid};

/// Where cgroup hierarchies are mounted. A file's paths lack this part.
const CGROUP_MOUNTS: [&str; 3] = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup", "/"];

pub struct Selection {
    target: Target,
    extra_tids: Vec<Tid>,
    /// The listed processes, and their descendants if those count.
    pids: FxHashSet<Pid>,
    targets: FxHashSet<Tid>,
    matched: bool,
    saw_pids: bool,
    saw_cgroups: bool,
}

impl Selection {
    pub fn new(request: &Request) -> Self {
        let target = &request.target;
        Self {
            target: target.clone(),
            extra_tids: request.extra_tids.clone(),
            pids: target.pids.iter().copied().collect(),
            targets: FxHashSet::default(),
            matched: false,
            saw_pids: false,
            saw_cgroups: false,
        }
    }

    /// Gives a thread its role. Without a filter it keeps the one it was recorded with.
    pub fn assign(&mut self, thread: &mut Arc<Thread>) {
        self.saw_pids |= thread.pid.is_some();
        self.saw_cgroups |= thread.cgroup.is_some();
        if self.target.selects_threads() {
            let role = if self.matches(thread) { Role::Target } else { Role::Context };
            if thread.role != Role::Bystander {
                Arc::make_mut(thread).role = role;
            }
        }
        if thread.role == Role::Context && self.extra_tids.contains(&thread.tid) {
            Arc::make_mut(thread).role = Role::Target;
        }
        if thread.is_target() {
            self.matched = true;
            self.targets.insert(thread.tid);
        } else {
            self.targets.remove(&thread.tid);
        }
    }

    pub fn is_target(&self, tid: Tid) -> bool {
        self.targets.contains(&tid)
    }

    pub fn notices(&self) -> impl Iterator<Item = &'static str> {
        let no_pids = !self.target.pids.is_empty() && !self.saw_pids;
        let no_cgroups = self.target.names_cgroup() && !self.saw_cgroups;
        [
            (no_pids, "This file has no process ids, so --pid matches thread ids."),
            (no_cgroups, "This file has no cgroups; `peeka sched record` saves them."),
            (
                self.target.selects_threads() && !self.matched,
                "No thread traced in this file matches the filter.",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, notice)| applies.then_some(notice))
    }

    fn matches(&mut self, thread: &Thread) -> bool {
        let target = &self.target;
        let pid = thread.pid.unwrap_or(Pid(thread.tid.0));
        if target.children && thread.parent.is_some_and(|parent| self.pids.contains(&parent)) {
            self.pids.insert(pid);
        }
        let in_cgroup = |wanted: &Path| {
            let cgroup = thread.cgroup.as_ref();
            cgroup.is_some_and(|own| unmounted(Path::new(&own.path)).starts_with(unmounted(wanted)))
        };
        let in_container = |wanted: &ContainerFilter| {
            thread.container.as_ref().is_some_and(|own| wanted.passes(own))
        };
        (!target.lists_ids() || self.pids.contains(&pid) || target.tids.contains(&thread.tid))
            && target.has_comm(&thread.comm)
            && target.cgroup.as_deref().is_none_or(in_cgroup)
            && target.container.as_ref().is_none_or(in_container)
    }
}

fn unmounted(cgroup: &Path) -> &Path {
    CGROUP_MOUNTS.iter().find_map(|mount| cgroup.strip_prefix(mount).ok()).unwrap_or(cgroup)
}
