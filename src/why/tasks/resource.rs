//! The waiting of tasks for one lock, queue, pool or peer.

use super::site::Site;
use crate::model::{Resource, TaskKey, TaskState};
use crate::why::stats::TopK;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ResourceKind {
    Mutex,
    RwLock,
    FullQueue,
    /// A queue that hands out tokens or connections, or else jobs to idle workers.
    EmptyQueue,
    Pool,
    Peer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceKey {
    pub kind: ResourceKind,
    pub address: u64,
    pub name: Option<String>,
}

impl ResourceKey {
    /// `state` is that of a task that waits for the resource.
    pub fn of(resource: &Resource, state: TaskState) -> Option<Self> {
        let kind = match state {
            TaskState::Mutex => ResourceKind::Mutex,
            TaskState::RwLock => ResourceKind::RwLock,
            TaskState::Send => ResourceKind::FullQueue,
            TaskState::Receive => ResourceKind::EmptyQueue,
            TaskState::Slot => ResourceKind::Pool,
            TaskState::Connect | TaskState::Read | TaskState::Answer | TaskState::Write => {
                ResourceKind::Peer
            }
            _ => return None,
        };
        Some(Self { kind, address: resource.address, name: resource.name.clone() })
    }
}

/// One task, or a crowd, in one place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TaskAt {
    pub task: TaskKey,
    pub site: Site,
    /// What it waits for there.
    pub awaits: Option<ResourceKey>,
}

#[derive(Clone, Debug, Default)]
pub struct ResourceTotals {
    pub capacity: Option<u64>,
    pub waiters: TopK<TaskAt>,
    /// The waiters' time, by who held the resource meanwhile.
    pub holders: TopK<TaskAt>,
}
