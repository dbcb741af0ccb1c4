//! Tasks are what a runtime schedules itself, on few threads. One that waits blocks no thread, so
//! the kernel knows nothing of it, and a capture has only samples of its state.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::thread::{Pid, Task, TaskId, TaskKind, Thread, Tid};
use super::{Activity, Nanos, Stack, Timestamp};

/// A report tells apart this many tasks that a process has started with one function.
const MAX_NAMED_OF_ENTRY: usize = 64;
const MAX_NAMED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaskState {
    /// It has a thread, which the kernel may have preempted.
    Running,
    /// It waits for the runtime to give it a thread.
    Runnable,
    /// Its thread is in a system call or in foreign code.
    SystemCall,
    Mutex,
    RwLock,
    /// It waits for room in a queue, or for somebody to take what it offers.
    Send,
    /// It waits for a connection from a pool, or for a semaphore.
    Slot,
    /// It waits for an item from a queue, or for one of several queues.
    Receive,
    /// It waits on a condition variable.
    Condition,
    /// It waits for other tasks to finish.
    Join,
    Sleep,
    /// It waits for a new connection, or for data on one that was accepted.
    Client,
    Connect,
    /// It waits for data on a connection that its process has opened.
    Read,
    /// It has sent a request, and waits for the answer.
    Answer,
    /// It waits for room in a socket or a pipe.
    Write,
    /// The garbage collector holds it up.
    Collector,
    /// It waits for anything else.
    Other,
}

impl TaskState {
    /// The nearest state of a thread.
    pub fn activity(self) -> Activity {
        match self {
            Self::Running => Activity::Running,
            Self::Runnable => Activity::Runnable,
            _ => Activity::Sleep,
        }
    }

    /// Whether it has no thread. The time of the others is also the time of some thread.
    pub fn is_off_thread(self) -> bool {
        !matches!(self, Self::Running | Self::SystemCall)
    }
}

/// What the tasks of one process were doing at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskSweep {
    pub pid: Pid,
    pub kind: TaskKind,
    /// The time that it stands for, which ends at its event.
    pub interval: Nanos,
    /// Samples and holders refer to these by their index. One is `None` if a file has lost it.
    pub stacks: Vec<Option<Arc<Stack>>>,
    /// Samples refer to these by their index.
    pub resources: Vec<Resource>,
    pub samples: Vec<TaskSample>,
    /// For each garbage collection that ended in the interval, how long it stopped all tasks.
    pub pauses: Vec<Nanos>,
}

impl TaskSweep {
    pub fn stack(&self, index: Option<usize>) -> Option<&Arc<Stack>> {
        self.stacks.get(index?)?.as_ref()
    }

    pub fn time_of(&self, sample: &TaskSample) -> Nanos {
        self.interval.scaled(sample.count.into())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskSample {
    /// `None` if it stands for a crowd.
    pub id: Option<TaskId>,
    /// The number of tasks that it stands for.
    pub count: u32,
    /// The function that the task was started with. Untrusted.
    pub entry: Arc<str>,
    pub state: TaskState,
    /// A running task has none.
    pub stack: Option<usize>,
    /// What it waits for, if that is known.
    pub resource: Option<usize>,
    /// When it was first seen in this very wait. `None` if the sweep before did not look at it.
    pub since: Option<Timestamp>,
}

/// A lock, a queue, a pool or a peer for which tasks wait.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resource {
    /// A peer has 0.
    pub address: u64,
    /// The name of a variable, or a peer's address. Untrusted.
    pub name: Option<String>,
    /// The number of items that a queue can hold.
    pub capacity: Option<u64>,
    /// Those that hold a lock or take from a queue, as far as their stacks show.
    pub holders: Vec<TaskHolder>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskHolder {
    /// `None` if only its place in the code is known.
    pub id: Option<TaskId>,
    pub entry: Arc<str>,
    pub state: TaskState,
    pub stack: Option<usize>,
    /// What it waits for itself.
    pub resource: Option<usize>,
}

/// One task, or the crowd of those that were started with the same function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskKey {
    pub pid: Pid,
    pub entry: Arc<str>,
    pub task: Task,
}

impl TaskKey {
    /// Reports show a task as they show a thread, and its entry function is its name.
    pub fn as_thread(&self) -> Thread {
        Thread {
            comm: self.entry.to_string(),
            tid: Tid::OF_TASK,
            pid: Some(self.pid),
            task: Some(self.task),
            ..Thread::default()
        }
    }
}

/// Bounds the number of keys, as a server may start a task for each request. The first few keep
/// their ids, and the rest join their crowd.
#[derive(Clone, Debug, Default)]
pub struct TaskKeys {
    named: FxHashSet<(Pid, TaskId)>,
    counts: FxHashMap<(Pid, Arc<str>), usize>,
}

impl TaskKeys {
    pub fn of(&mut self, sweep: &TaskSweep, entry: &Arc<str>, id: Option<TaskId>) -> TaskKey {
        let id = id.filter(|&id| self.names(sweep.pid, entry, id));
        TaskKey { pid: sweep.pid, entry: Arc::clone(entry), task: Task { kind: sweep.kind, id } }
    }

    fn names(&mut self, pid: Pid, entry: &Arc<str>, id: TaskId) -> bool {
        if self.named.contains(&(pid, id)) {
            return true;
        }
        if self.named.len() >= MAX_NAMED {
            return false;
        }
        let count = self.counts.entry((pid, Arc::clone(entry))).or_default();
        if *count >= MAX_NAMED_OF_ENTRY {
            return false;
        }
        *count += 1;
        self.named.insert((pid, id))
    }
}
