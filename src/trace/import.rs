//! What the readers of other tools' files share: tracepoints in, model events out.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{LAST_CPU, LAST_TID};
use crate::model::{Contents, Cpu, Event, EventKind, Migration, Pid, Priority, State, Switch};
use crate::model::{Role, Thread, Tid, Timestamp, Wake, WakeContext, WakeStage};

pub const NAMESPACE_NOTICE: &str =
    "This file was recorded inside a PID namespace; ids are those of the host.";

pub const HOW_TO_RECORD: &str = "record with `peeka sched record` or `perf sched record`";

/// A switch belongs to the task that leaves, so a file of some tasks cannot tell when a wait ended.
pub const PER_TASK_REMEDY: &str = "and so lacks most switches to them; record with perf's -a and \
                                   without -p or -t, then give --pid to peeka";

/// The tracepoints that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracepoint {
    Switch,
    Wake(WakeStage),
    Migration,
    Fork,
}

impl Tracepoint {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "sched_switch" => Self::Switch,
            "sched_waking" => Self::Wake(WakeStage::Waking),
            "sched_wakeup" => Self::Wake(WakeStage::Wakeup),
            "sched_wakeup_new" => Self::Wake(WakeStage::New),
            "sched_migrate_task" => Self::Migration,
            "sched_process_fork" => Self::Fork,
            _ => return None,
        })
    }

    pub fn add_to(self, contents: &mut Contents) {
        match self {
            Self::Switch => contents.switches = true,
            Self::Wake(WakeStage::Waking) => contents.wakings = true,
            Self::Wake(WakeStage::Wakeup) => contents.wakeups = true,
            Self::Migration => contents.migrations = true,
            Self::Wake(WakeStage::New) | Self::Fork => {}
        }
    }
}

/// A task's name, interned by [`Importer::name`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Name(u32);

impl Name {
    pub const UNKNOWN: Self = Self(0);
}

/// What one event tells of a task.
#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub tid: Tid,
    pub pid: Option<Pid>,
    pub name: Name,
    pub priority: Priority,
}

impl Task {
    pub fn unnamed(tid: Tid) -> Self {
        Self { tid, ..Self::default() }
    }
}

/// An event as the file has it, in any order.
#[derive(Clone, Copy, Debug)]
pub struct Raw {
    pub time: Timestamp,
    pub cpu: Cpu,
    /// The task on the CPU: at a switch, the one that leaves.
    pub current: Task,
    /// The task that is switched to, woken, moved or created.
    pub subject: Task,
    pub kind: RawKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawKind {
    Switch(State),
    Wake(WakeStage, Cpu, WakeContext),
    Migration(Cpu, Cpu),
    Fork,
    /// perf's own word on the subject, with its parent if it has just been created.
    Identity(Option<Pid>),
    /// How many events are missing, and until when.
    Loss(u32, Timestamp),
}

pub fn cpu_id(number: impl TryInto<u16>) -> Option<Cpu> {
    number.try_into().ok().map(Cpu).filter(|&cpu| cpu <= LAST_CPU)
}

pub fn thread_id(number: impl TryInto<i32>) -> Option<Tid> {
    number.try_into().ok().map(Tid).filter(|tid| (Tid::UNKNOWN..=LAST_TID).contains(tid))
}

/// Places each reported loss between the events of its CPU that surround it.
#[derive(Default)]
pub struct Gaps(Vec<Gap>);

#[derive(Clone, Copy, Default)]
struct Gap {
    since: Option<Timestamp>,
    lost: u32,
}

impl Gaps {
    pub fn lose(&mut self, cpu: Cpu, events: u64) {
        let gap = self.of(cpu);
        gap.lost = gap.lost.saturating_add(events.try_into().unwrap_or(u32::MAX));
    }

    pub fn has_begun(&mut self, cpu: Cpu) -> bool {
        self.of(cpu).since.is_some()
    }

    /// Notes an event, and returns the loss that it ends.
    pub fn pass(&mut self, cpu: Cpu, time: Timestamp) -> Option<Raw> {
        let gap = std::mem::replace(self.of(cpu), Gap { since: Some(time), lost: 0 });
        (gap.lost > 0).then(|| Raw {
            time: gap.since.unwrap_or(time).min(time),
            cpu,
            current: Task::default(),
            subject: Task::default(),
            kind: RawKind::Loss(gap.lost, time),
        })
    }

    /// The losses that last to the end of the file.
    pub fn close(&mut self, end: Timestamp) -> impl Iterator<Item = Raw> {
        (0..self.0.len() as u16).filter_map(move |cpu| self.pass(Cpu(cpu), end))
    }

    fn of(&mut self, cpu: Cpu) -> &mut Gap {
        let index = usize::from(cpu.0);
        if index >= self.0.len() {
            self.0.resize(index + 1, Gap::default());
        }
        &mut self.0[index]
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Known {
    name: Name,
    pid: Option<Pid>,
    parent: Option<Pid>,
    introduced: bool,
}

/// Turns raw events, in time order, into the model's, introducing each thread as it appears.
#[derive(Default)]
pub struct Importer {
    ids: FxHashMap<Box<[u8]>, Name>,
    names: Vec<String>,
    threads: FxHashMap<Tid, Known>,
}

impl Importer {
    pub fn name(&mut self, bytes: &[u8]) -> Name {
        if let Some(&name) = self.ids.get(bytes) {
            return name;
        }
        self.names.push(String::from_utf8_lossy(bytes).into_owned());
        let name = Name(self.names.len() as u32);
        self.ids.insert(bytes.into(), name);
        name
    }

    pub fn name_count(&self) -> usize {
        self.names.len()
    }

    pub fn forget_threads(&mut self) {
        self.threads.clear();
    }

    pub fn convert(&mut self, raw: &Raw, events: &mut Vec<Event>) {
        let Task { tid, priority, .. } = raw.subject;
        let current = raw.current.tid;
        let kind = match raw.kind {
            RawKind::Switch(state) => EventKind::Switch(Switch {
                prev: current,
                prev_priority: raw.current.priority,
                state,
                next: tid,
                next_priority: priority,
            }),
            RawKind::Wake(stage, target_cpu, context) => {
                if let (WakeStage::New, Some(known)) = (stage, self.threads.get_mut(&tid)) {
                    *known = if known.introduced { Known::default() } else { *known };
                }
                let throttled = false;
                let wake = Wake { stage, tid, priority, target_cpu, throttled, current, context };
                EventKind::Wake(wake)
            }
            RawKind::Migration(from, to) => {
                EventKind::Migration(Migration { tid, priority, from, to, current })
            }
            RawKind::Loss(events, until) => EventKind::Loss { events: events.into(), until },
            RawKind::Identity(parent) => return self.learn(raw.subject, parent),
            RawKind::Fork => {
                let pid = raw.current.pid.or_else(|| self.threads.get(&current)?.pid);
                return self.learn(raw.subject, Some(pid.unwrap_or(Pid(current.0))));
            }
        };
        // Outside a switch, the current task's name comes from the tool's cache and may be stale.
        self.introduce(raw, raw.current, matches!(kind, EventKind::Switch(_)), events);
        self.introduce(raw, raw.subject, true, events);
        if matches!(raw.kind, RawKind::Switch(state) if state.is_final()) {
            self.threads.remove(&current);
        }
        events.push(Event { time: raw.time, cpu: raw.cpu, kind });
    }

    /// Keeps what is told of a task for when it appears.
    fn learn(&mut self, task: Task, creator: Option<Pid>) {
        let mut known = self.threads.get(&task.tid).copied().unwrap_or_default();
        if known.introduced && creator.is_none() {
            return;
        } else if known.introduced {
            known = Known::default();
        }
        known.pid = task.pid.or(known.pid);
        if task.name != Name::UNKNOWN {
            known.name = task.name;
        }
        known.parent = match creator {
            Some(pid) if creator == known.pid => {
                self.threads.get(&Tid(pid.0)).and_then(|leader| leader.parent)
            }
            _ => creator.or(known.parent),
        };
        self.threads.insert(task.tid, known);
    }

    fn introduce(&mut self, raw: &Raw, task: Task, name_is_sure: bool, events: &mut Vec<Event>) {
        if !task.tid.is_thread() {
            return;
        }
        let known = self.threads.entry(task.tid).or_default();
        let name = if name_is_sure || known.name == Name::UNKNOWN { task.name } else { known.name };
        let latest = Known { name, pid: task.pid.or(known.pid), introduced: true, ..*known };
        if std::mem::replace(known, latest) != latest {
            let Known { pid, parent, .. } = latest;
            let mut thread =
                Thread { pid, parent, role: Role::Target, ..Thread::unnamed(task.tid) };
            if let Some(index) = name.0.checked_sub(1) {
                thread.comm.clone_from(&self.names[index as usize]);
            }
            let kind = EventKind::Thread(Arc::new(thread));
            events.push(Event { time: raw.time, cpu: raw.cpu, kind });
        }
    }
}
