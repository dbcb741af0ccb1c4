//! What the readers of other tools' files share: tracepoints in, model events out.

use std::num::NonZeroU32;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::sampling::Resampler;
use super::{LAST_CPU, LAST_TID};
use crate::model::{Activity, Contents, Cpu, CpuSample, Event, EventKind, Migration, Nanos, Pid};
use crate::model::{Priority, Role, Stack, State, Switch, Thread, Tid, Timestamp, WaitSample};
use crate::model::{Wake, WakeContext, WakeStage};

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

    /// The one that gives such events.
    pub fn of(kind: RawKind) -> Option<Self> {
        match kind {
            RawKind::Switch(_) => Some(Self::Switch),
            RawKind::Wake(stage, ..) => Some(Self::Wake(stage)),
            RawKind::Migration(..) => Some(Self::Migration),
            RawKind::Fork | RawKind::NewThread => Some(Self::Fork),
            _ => None,
        }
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

    pub fn numbered(number: u32) -> Self {
        Self(number)
    }

    pub fn number(self) -> u32 {
        self.0
    }
}

/// Stands for what is too large to be sorted with its event, such as a stack. The reader that gave
/// it out knows what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attachment(NonZeroU32);

impl Attachment {
    /// `None` for 0.
    pub fn numbered(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    pub fn number(self) -> u32 {
        self.0.get()
    }
}

/// What one event tells of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw {
    pub time: Timestamp,
    pub cpu: Cpu,
    /// The task on the CPU: at a switch, the one that leaves.
    pub current: Task,
    /// The task that is switched to, woken, moved or created.
    pub subject: Task,
    pub kind: RawKind,
    pub attachment: Option<Attachment>,
}

impl Raw {
    /// An event that has only a subject.
    pub fn about(subject: Task, time: Timestamp, cpu: Cpu, kind: RawKind) -> Self {
        Self { time, cpu, current: Task::default(), subject, kind, attachment: None }
    }

    /// An event that has only a current task.
    pub fn of(current: Task, time: Timestamp, cpu: Cpu, kind: RawKind) -> Self {
        Self { current, ..Self::about(Task::default(), time, cpu, kind) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawKind {
    Switch(State),
    Wake(WakeStage, Cpu, WakeContext),
    Migration(Cpu, Cpu),
    Fork,
    /// A fork whose child is known to be in the process of its parent.
    NewThread,
    /// The tool's own word on the subject, with its parent if it has just been created.
    Identity(Option<Pid>),
    /// How many events are missing, and until when.
    Loss(u32, Timestamp),
    /// The current task has used so much CPU time, in the unit of the file.
    Sample {
        period: u64,
    },
    /// The code in some address space has changed, as the attachment tells.
    CodeChange,
}

impl RawKind {
    /// Whether it only describes a task. Its time may then lie outside the capture.
    pub fn is_description(self) -> bool {
        matches!(self, Self::Identity(_) | Self::CodeChange)
    }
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
        let since = gap.since.unwrap_or(time).min(time);
        let kind = RawKind::Loss(gap.lost, time);
        (gap.lost > 0).then(|| Raw::about(Task::default(), since, cpu, kind))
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

/// The task that each CPU last switched to. Inside a PID namespace, only the fields of a tracepoint
/// have the host's ids, so this tells whose any other event is.
#[derive(Default)]
pub struct Occupants(FxHashMap<Cpu, Tid>);

impl Occupants {
    pub fn follow(&mut self, raw: &Raw) {
        if let RawKind::Switch(_) = raw.kind {
            self.0.insert(raw.cpu, raw.subject.tid);
        }
    }

    pub fn of(&self, cpu: Cpu) -> Task {
        Task::unnamed(self.0.get(&cpu).copied().unwrap_or(Tid::UNKNOWN))
    }

    /// Follows the event, and takes from it the ids that are not the host's.
    pub fn replace_current(&mut self, raw: &mut Raw) {
        self.follow(raw);
        match raw.kind {
            RawKind::Switch(_) => raw.current.pid = None,
            _ => raw.current = self.of(raw.cpu),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Known {
    name: Name,
    /// The latest name that the tool has told apart from any event. Samples have no other.
    told_name: Name,
    pid: Option<Pid>,
    parent: Option<Pid>,
    introduced: bool,
}

/// About what a name takes besides its two copies.
const BYTES_PER_NAME: usize = 100;

/// Turns raw events, in time order, into the model's, introducing each thread as it appears.
#[derive(Default)]
pub struct Importer {
    ids: FxHashMap<Box<[u8]>, Name>,
    names: Vec<String>,
    name_bytes: usize,
    threads: FxHashMap<Tid, Known>,
    /// Without it, samples are left out.
    pub resampler: Option<Resampler>,
}

impl Importer {
    pub fn name(&mut self, bytes: &[u8]) -> Name {
        if let Some(&name) = self.ids.get(bytes) {
            return name;
        }
        self.names.push(String::from_utf8_lossy(bytes).into_owned());
        let name = Name(self.names.len() as u32);
        self.ids.insert(bytes.into(), name);
        self.name_bytes += 2 * bytes.len() + BYTES_PER_NAME;
        name
    }

    /// The memory that the names take.
    pub fn name_bytes(&self) -> usize {
        self.name_bytes
    }

    pub fn forget_threads(&mut self) {
        self.threads.clear();
    }

    /// The stack of a switch goes ahead of it, for `waits.rs` to take out.
    pub fn convert(&mut self, raw: &Raw, stack: Option<Arc<Stack>>, events: &mut Vec<Event>) {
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
            RawKind::Identity(parent) => return self.learn(raw.subject, parent, current),
            RawKind::Fork | RawKind::NewThread => {
                let pid = raw.current.pid.or_else(|| self.threads.get(&current)?.pid);
                let mut child = raw.subject;
                if raw.kind == RawKind::NewThread {
                    child.pid = child.pid.or(pid);
                }
                return self.learn(child, Some(pid.unwrap_or(Pid(current.0))), current);
            }
            RawKind::Sample { period } => return self.convert_sample(raw, period, stack, events),
            RawKind::CodeChange => return,
        };
        // Outside a switch, the current task's name comes from the tool's cache and may be stale.
        self.introduce(raw, raw.current, matches!(kind, EventKind::Switch(_)), events);
        self.introduce(raw, raw.subject, true, events);
        if matches!(raw.kind, RawKind::Switch(state) if state.is_final()) {
            self.threads.remove(&current);
        }
        if stack.is_some() {
            let kind = EventKind::WaitSample(empty_wait(current, stack));
            events.push(Event { time: raw.time, cpu: raw.cpu, kind });
        }
        events.push(Event { time: raw.time, cpu: raw.cpu, kind });
    }

    fn convert_sample(
        &mut self,
        raw: &Raw,
        period: u64,
        stack: Option<Arc<Stack>>,
        events: &mut Vec<Event>,
    ) {
        let mut task = raw.current;
        let Some(resampler) = self.resampler.as_mut().filter(|_| task.tid.is_thread()) else {
            return;
        };
        let count = resampler.count(period);
        if task.name == Name::UNKNOWN {
            task.name = self.threads.get(&task.tid).map_or(Name::UNKNOWN, |known| known.told_name);
        }
        self.introduce(raw, task, task.name != Name::UNKNOWN, events);
        for _ in 0..count {
            let kind = EventKind::CpuSample(CpuSample { tid: task.tid, stack: stack.clone() });
            events.push(Event { time: raw.time, cpu: raw.cpu, kind });
        }
    }

    /// Keeps what is told of a task for when it appears. If it has just been created, `creator` is
    /// the process that did so, and `creating_thread` the thread.
    fn learn(&mut self, task: Task, creator: Option<Pid>, creating_thread: Tid) {
        let mut known = self.threads.get(&task.tid).copied().unwrap_or_default();
        if creator.is_some() {
            if known.introduced {
                known = Known::default();
            }
            let parent = self.threads.get(&creating_thread);
            known.told_name = parent.map_or(Name::UNKNOWN, |parent| parent.told_name);
        }
        if task.name != Name::UNKNOWN {
            known.told_name = task.name;
        }
        if known.introduced {
            self.threads.insert(task.tid, known);
            return;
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

fn empty_wait(tid: Tid, stack: Option<Arc<Stack>>) -> WaitSample {
    WaitSample {
        tid,
        stack,
        blocked_as: Activity::Sleep,
        blocked: Nanos::ZERO,
        queued_as: Activity::Runnable,
        queued: Nanos::ZERO,
        weight: Nanos::ZERO,
        open: false,
    }
}
