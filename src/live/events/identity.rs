//! Makes the model's threads from the kernel's descriptions.

use std::sync::Arc;

use crate::live::bpf::abi::{self, types};
use crate::live::host::cgroups::Cgroups;
use crate::live::host::containers::Containers;
use crate::live::stacks::ThreadReaders;
use crate::model::{Pid, Role, Thread, Tid};

pub struct Describer {
    cgroups: Option<Cgroups>,
    containers: Containers,
    /// Only a capture that takes stacks knows of runtimes.
    pub runtimes: Option<ThreadReaders>,
}

impl Describer {
    pub fn new(with_cgroups: bool, runtimes: Option<ThreadReaders>) -> Self {
        Self { cgroups: with_cgroups.then(Cgroups::new), containers: Containers::new(), runtimes }
    }

    pub fn slot(&mut self, slot: &types::slot) -> Arc<Thread> {
        self.thread(Tid(slot.tid), slot.role, &slot.identity)
    }

    pub fn thread(&mut self, tid: Tid, role: u8, identity: &types::identity) -> Arc<Thread> {
        let comm = identity.comm.map(u64::to_ne_bytes);
        let comm = comm.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
        let comm = String::from_utf8_lossy(comm).into_owned();
        let runtimes = self.runtimes.as_mut().filter(|_| abi::role(role) == Role::Target);
        let whole_name = runtimes.and_then(|all| all.name(Pid(identity.pid), tid, &comm));
        let cgroups = self.cgroups.as_mut();
        let cgroup = cgroups.and_then(|all| all.describe(identity.cgroup, identity.cpu_cgroup));
        Arc::new(Thread {
            comm: whole_name.unwrap_or(comm),
            tid,
            task: None,
            pid: Some(Pid(identity.pid)),
            parent: (identity.parent > 0).then_some(Pid(identity.parent)),
            role: abi::role(role),
            in_kernel: identity.in_kernel != 0,
            allowed_cpus: Some(identity.allowed_cpus),
            container: cgroup.as_ref().and_then(|cgroup| self.containers.holding(&cgroup.path)),
            cgroup,
        })
    }

    pub fn trim(&mut self) {
        self.cgroups.iter_mut().for_each(Cgroups::trim);
        self.containers.trim();
    }
}
