//! Threads, and the ids that the kernel gives them and their surroundings.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::{Container, Nanos, container_id_in};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name(pub $number);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(
    /// A thread, as the PID namespace of the capture numbers it.
    Tid(i32)
);
id!(
    /// A process, as the PID namespace of the capture numbers it.
    Pid(i32)
);
id!(
    /// A logical CPU.
    Cpu(u16)
);
id!(
    /// The kernel's priority: under 100 is real-time, 120 is nice 0.
    Priority(i16)
);

impl Tid {
    pub const IDLE: Self = Self(0);
    /// Any task without an id here: one outside our PID namespace, or past the task limit.
    pub const UNKNOWN: Self = Self(-1);
    /// What a runtime's [`Task`] has, as the kernel does not know it.
    pub const OF_TASK: Self = Self(-2);

    /// Whether this names one thread that can wait.
    pub fn is_thread(self) -> bool {
        self.0 > 0
    }

    fn is_of_task(&self) -> bool {
        *self == Self::OF_TASK
    }
}

impl Pid {
    /// Peeka's.
    pub fn own() -> Self {
        Self(std::process::id().cast_signed())
    }
}

/// What a runtime calls the tasks that it schedules itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaskKind {
    Goroutine,
    /// A kind that a later peeka has recorded.
    Other,
}

impl TaskKind {
    /// What one is called, in sentences and as the JSON key of its id.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Goroutine => "goroutine",
            Self::Other => "task",
        }
    }

    /// What a runnable one waits for.
    pub fn processor(self) -> &'static str {
        match self {
            Self::Goroutine => "a P",
            Self::Other => "a thread",
        }
    }

    /// What they pass items through.
    pub fn queue(self) -> &'static str {
        match self {
            Self::Goroutine => "channel",
            Self::Other => "queue",
        }
    }
}

impl Serialize for TaskKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.noun())
    }
}

/// A task, as the runtime of its process numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TaskId(pub u64);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What stands in a report in place of a thread's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    pub kind: TaskKind,
    /// `None` for a crowd.
    pub id: Option<TaskId>,
}

impl Serialize for Task {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.kind.noun(), self.id)])
    }
}

/// How much a capture knows and tells of a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Reports are about it.
    #[default]
    Target,
    /// All its events are there, to explain the target's.
    Context,
    /// It appears only where it met a target, so its times are unknown.
    Bystander,
}

/// What is known of a thread at one time. A change makes a new value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Thread {
    /// Untrusted: a task names itself.
    pub comm: String,
    #[serde(skip_serializing_if = "Tid::is_of_task")]
    pub tid: Tid,
    /// Set if this is no thread, but a task of a runtime.
    #[serde(flatten)]
    pub task: Option<Task>,
    pub pid: Option<Pid>,
    #[serde(skip)]
    pub parent: Option<Pid>,
    #[serde(skip)]
    pub role: Role,
    #[serde(skip)]
    pub in_kernel: bool,
    /// The number of CPUs in its affinity mask.
    #[serde(skip)]
    pub allowed_cpus: Option<u16>,
    #[serde(skip)]
    pub cgroup: Option<Arc<Cgroup>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Arc<Container>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroup {
    /// From the root of its hierarchy. Untrusted.
    pub path: String,
    /// The tightest CPU limit on it or an ancestor.
    pub quota: Option<Quota>,
}

impl Cgroup {
    /// A container's short id or a systemd unit's name, whichever is innermost; else the path.
    pub fn short_name(&self) -> String {
        let name_of = |part: &str| {
            if let Some((runtime, id)) = container_id_in(part) {
                return Some(format!("{}-{}", runtime.unwrap_or("container"), &id[..12]));
            }
            (part.ends_with(".service") || part.ends_with(".scope"))
                .then(|| part.replace("\\x2d", "-"))
        };
        self.path.rsplit('/').find_map(name_of).unwrap_or_else(|| self.path.clone())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Quota {
    /// The cgroup that sets the limit.
    pub cgroup: String,
    #[serde(rename = "quota_ns")]
    pub runtime: Nanos,
    #[serde(rename = "period_ns")]
    pub period: Nanos,
}

impl Thread {
    /// Stands in for a thread that no event has introduced.
    pub fn unnamed(tid: Tid) -> Self {
        let comm = if tid == Tid::IDLE { "<idle>" } else { "<unknown>" };
        Self { comm: comm.into(), tid, role: Role::Bystander, ..Self::default() }
    }

    pub fn is_target(&self) -> bool {
        self.role == Role::Target
    }
}

/// The latest description of each tid, kept from [`super::EventKind::Thread`] events.
#[derive(Clone, Debug, Default)]
pub struct Threads(FxHashMap<Tid, Arc<Thread>>);

impl Threads {
    pub fn update(&mut self, thread: &Arc<Thread>) {
        self.0.insert(thread.tid, Arc::clone(thread));
    }

    pub fn get(&mut self, tid: Tid) -> &Arc<Thread> {
        self.0.entry(tid).or_insert_with(|| Arc::new(Thread::unnamed(tid)))
    }

    pub fn forget(&mut self, tid: Tid) -> Option<Arc<Thread>> {
        self.0.remove(&tid)
    }
}
