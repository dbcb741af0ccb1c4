//! The kinds of record and their fields.
//!
//! To extend the format, give a new kind or code the next number, or add a field to the end of a
//! record's list, with zero meaning unknown. An older reader takes a new code for the variant after
//! `else`, so that must be true of it. Then add it to docs/format.md. Nothing here may be reordered.

use std::sync::Arc;

use super::fields::{Definitions, Field, Input, Output, codes, fields, optional_codes};
use crate::model::*;
use crate::trace::{LAST_CPU, LAST_TID, Summary};

// Notes.
pub const HEADER: u8 = 1;
pub const CONTENTS: u8 = 2;
pub const SUMMARY: u8 = 3;
pub const FRAME: u8 = 4;
pub const STACK: u8 = 5;
pub const BACKUP: u8 = 6;

// Events.
pub const THREAD: u8 = 16;
const LISTED: u8 = 17;
const SWITCH: u8 = 18;
pub const WAKING: u8 = 19;
pub const WAKEUP: u8 = 20;
const WAKEUP_NEW: u8 = 21;
const MIGRATION: u8 = 22;
const LOSS: u8 = 23;
const WAIT_SAMPLE: u8 = 24;
const CPU_SAMPLE: u8 = 25;
const BLOCKING: u8 = 26;
pub const FUTEX_NAME: u8 = 27;
const COLLECTION: u8 = 28;
const RECOVERY: u8 = 29;
pub const FILE_NAME: u8 = 30;
const READINESS: u8 = 31;
const POLLS: u8 = 32;
const STOLEN: u8 = 33;
const FILE_HOLDER: u8 = 34;
const ACCEPT_QUEUE: u8 = 35;
const MEMORY_LIMIT: u8 = 36;
const TITLE: u8 = 37;
const TRACER: u8 = 38;
const TASKS: u8 = 40;
const PAUSE: u8 = 48;

// Whole records, which may grow.
fields!(Header { start, host, kernel, cpus, clock, wall_clock_offset }..Header::default());
fields!(Contents {
    switches,
    wakeups,
    wakings,
    migrations,
    exact_states,
    wait_samples,
    cpu_sample_interval,
    calls,
    kernel_locks,
    collections,
    files,
    polls,
    tasks
});
fields!(Summary { end, lost_events, untracked_tasks, unread_lines, notices, untimed_losses });
fields!(Frame { name, named, layer, module, file, line, definition_line, inlined, build_id });
fields!(
    Thread { tid, comm, pid, parent, role, in_kernel, allowed_cpus, cgroup, container }
        ..Thread::default()
);
fields!(Switch { prev, prev_priority, state, next, next_priority });
fields!(Wake { tid, priority, target_cpu, throttled, current, context }..ANY_WAKE);
fields!(Migration { tid, priority, from, to, current });
fields!(WaitSample { tid, stack, blocked_as, blocked, queued_as, queued, weight, open });
fields!(Recovery { tid, activity, since, since_switch });
fields!(CpuSample { tid, stack });
fields!(Blocking { tid, call, futex, kernel_lock, site, file, is_mmap_lock });
fields!(FutexName { pid, address, variable, shared });
fields!(Collection { tid, starts, generation });
fields!(Pause { pid, end, length, time_to_stop, cause, is_collection });
fields!(FileName { inode, name, device });
fields!(Readiness { tid, inode, kind, arrival });
fields!(Polls { tid, descriptor, previous, untold });
fields!(Stolen { tid, by_hypervisor, by_interrupts });
fields!(FileHolder { inode, pid });
fields!(AcceptQueue { pid, address, length, interval });
fields!(MemoryLimit { pid, cgroup, setting, limit, hits, refaults });
fields!(Title { pid, text });
fields!(Tracer { pid, tracer });
fields!(TaskSweep { pid, kind, interval, stacks, resources, samples, pauses });

// Parts of records, which may not.
fields!(Cgroup { path, quota });
fields!(Container { id, name, pod });
fields!(Pod { namespace, name, uid });
fields!(Quota { cgroup, runtime, period });
fields!(Tid { 0 }, if |tid| (Tid::UNKNOWN..=LAST_TID).contains(tid));
fields!(Cpu { 0 }, if |&cpu| cpu <= LAST_CPU);
fields!(Futex { pid, address, operation, value, shared, timed, layout, owner });
fields!(KernelLock { address, has_readers });
fields!(SharedPlace { device, inode, offset });
fields!(Inode { device, number });
fields!(FileUse { inode, descriptor, kind, awaits_room, is_among_sockets, turn });
fields!(Turn { awaits_answer, holds_data_back, owes_acknowledgement });
fields!(Arrival { is_answer, since_sent, round_trip, least_round_trip, has_retransmitted });
fields!(TaskSample { id, count, entry, state, stack, resource, since });
fields!(Resource { address, name, capacity, holders });
fields!(TaskHolder { id, entry, state, stack, resource });
fields!(TaskId { 0 });
fields!(Descriptor { 0 });
fields!(Site { 0 });
fields!(Bytes { 0 });
fields!(Address { 0 });
fields!(Pid { 0 });
fields!(Priority { 0 });
fields!(Nanos { 0 });
fields!(Timestamp { 0 });
fields!(StackId { 0 });
codes!(Role { 0 => Target, 1 => Context, 2 => Bystander } else Bystander);
codes!(Layer { 0 => Kernel, 1 => Native, 2 => Managed, 3 => Runtime } else Native);
codes!(WakeContext {
    0 => Unknown, 1 => Task, 2 => HardIrq, 3 => SoftIrq, 4 => Kill, 5 => Thaw
} else Unknown);
codes!(FileKind {
    0 => Other, 1 => Epoll, 2 => Stored, 3 => Pipe, 4 => Socket, 5 => Connected, 6 => Listening,
    7 => Accepted
} else Other);
codes!(TaskKind { 0 => Other, 1 => Goroutine } else Other);
codes!(TaskState {
    0 => Other, 1 => Running, 2 => Runnable, 3 => SystemCall, 4 => Mutex, 5 => RwLock, 6 => Send,
    7 => Slot, 8 => Receive, 9 => Condition, 10 => Join, 11 => Sleep, 12 => Client, 13 => Connect,
    14 => Read, 15 => Answer, 16 => Write, 17 => Collector
} else Other);
codes!(FutexOperation { 0 => Wait, 1 => WaitBitset, 2 => LockPi } else Wait);
optional_codes!(Layout {
    0 => Mutex, 1 => RwLock, 2 => Join, 3 => Semaphore, 4 => Gil, 5 => RuntimeLock,
    6 => MuslMutex, 7 => Monitor, 8 => OwnedLock, 9 => SharedLock, 10 => Permits,
    11 => Condition, 12 => Completion, 13 => Pause
});
codes!(Call {
    0 => Other, 1 => Futex, 2 => Sleep, 3 => Poll, 4 => Read, 5 => Write, 6 => Accept, 7 => Sync,
    8 => FileLock, 9 => Child, 10 => Signal, 11 => KernelLock, 12 => Connect, 13 => Fault,
    14 => Frozen
} else Other);
codes!(Activity {
    0 => Unknown, 1 => Running, 2 => Runnable, 3 => Throttled, 4 => Sleep, 5 => Io,
    6 => Uninterruptible
} else Unknown);
codes!(State {
    0 => Runnable, 1 => Preempted, 2 => Throttled, 3 => Sleeping, 4 => Uninterruptible,
    5 => IoWait, 6 => Idle, 7 => Stopped, 8 => Traced, 9 => Parked, 10 => Dead, 11 => Zombie
} else Sleeping);

/// A wake's stage is its record's kind, so that a reader can pass over a stage unread.
const ANY_WAKE: Wake = Wake {
    stage: WakeStage::Wakeup,
    tid: Tid::UNKNOWN,
    priority: Priority(0),
    target_cpu: Cpu(0),
    throttled: false,
    current: Tid::UNKNOWN,
    context: WakeContext::Unknown,
};

/// Appends an event's record, and tells whether it has one.
pub fn put_event(event: &Event, output: &mut Output) -> bool {
    macro_rules! put {
        ($kind:expr, $($field:expr),*) => {
            output.record($kind, |output| {
                event.cpu.put(output);
                $($field.put(output);)*
            })
        };
    }
    match &event.kind {
        EventKind::Thread(thread) => put!(THREAD, thread),
        EventKind::Listed { tid, activity } => put!(LISTED, tid, activity),
        EventKind::Switch(switch) => put!(SWITCH, switch),
        EventKind::Wake(wake) => match wake.stage {
            WakeStage::Waking => put!(WAKING, wake),
            WakeStage::Wakeup => put!(WAKEUP, wake),
            WakeStage::New => put!(WAKEUP_NEW, wake),
        },
        EventKind::Migration(migration) => put!(MIGRATION, migration),
        EventKind::Loss { events, until } => put!(LOSS, events, until),
        EventKind::Recovery(recovery) => put!(RECOVERY, recovery),
        EventKind::WaitSample(sample) => put!(WAIT_SAMPLE, sample),
        EventKind::CpuSample(sample) => put!(CPU_SAMPLE, sample),
        EventKind::Blocking(blocking) => put!(BLOCKING, blocking),
        EventKind::FutexName(name) => put!(FUTEX_NAME, name),
        EventKind::Collection(collection) => put!(COLLECTION, collection),
        EventKind::Pause(pause) => put!(PAUSE, pause),
        EventKind::FileName(name) => put!(FILE_NAME, name),
        EventKind::Readiness(readiness) => put!(READINESS, readiness),
        EventKind::Polls(polls) => put!(POLLS, polls),
        EventKind::Stolen(stolen) => put!(STOLEN, stolen),
        EventKind::Observation(observation) => match &**observation {
            Observation::FileHolder(holder) => put!(FILE_HOLDER, holder),
            Observation::AcceptQueue(queue) => put!(ACCEPT_QUEUE, queue),
            Observation::MemoryLimit(limit) => put!(MEMORY_LIMIT, limit),
            Observation::Title(title) => put!(TITLE, title),
            Observation::Tracer(tracer) => put!(TRACER, tracer),
        },
        EventKind::Tasks(sweep) => put!(TASKS, sweep),
        EventKind::Slice(_) | EventKind::Exit(_) => return false,
    }
    true
}

/// Appends a record's event, unless its kind is unknown. `None` if it is damaged.
#[inline]
pub fn take_event(
    kind: u8,
    time: Timestamp,
    input: &mut Input,
    events: &mut Vec<Event>,
) -> Option<()> {
    let observed = |observation| EventKind::Observation(Arc::new(observation));
    let cpu = input.take();
    let kind = match kind {
        THREAD => EventKind::Thread(input.take()?),
        LISTED => EventKind::Listed { tid: input.take()?, activity: input.take()? },
        SWITCH => {
            let switch = input.take()?;
            Event::append(events, time, cpu?, || EventKind::Switch(switch));
            return Some(());
        }
        WAKING | WAKEUP => {
            let stage = if kind == WAKING { WakeStage::Waking } else { WakeStage::Wakeup };
            let wake = Wake { stage, ..input.take()? };
            Event::append(events, time, cpu?, || EventKind::Wake(wake));
            return Some(());
        }
        WAKEUP_NEW => EventKind::Wake(Wake { stage: WakeStage::New, ..input.take()? }),
        MIGRATION => EventKind::Migration(input.take()?),
        LOSS => EventKind::Loss { events: input.take()?, until: input.take()? },
        RECOVERY => EventKind::Recovery(input.take()?),
        WAIT_SAMPLE => EventKind::WaitSample(input.take()?),
        CPU_SAMPLE => EventKind::CpuSample(input.take()?),
        BLOCKING => EventKind::Blocking(input.take()?),
        FUTEX_NAME => EventKind::FutexName(input.take()?),
        COLLECTION => EventKind::Collection(input.take()?),
        PAUSE => EventKind::Pause(input.take()?),
        FILE_NAME => EventKind::FileName(input.take()?),
        READINESS => EventKind::Readiness(input.take()?),
        POLLS => EventKind::Polls(input.take()?),
        STOLEN => EventKind::Stolen(input.take()?),
        FILE_HOLDER => observed(Observation::FileHolder(input.take()?)),
        ACCEPT_QUEUE => observed(Observation::AcceptQueue(input.take()?)),
        MEMORY_LIMIT => observed(Observation::MemoryLimit(input.take()?)),
        TITLE => observed(Observation::Title(input.take()?)),
        TRACER => observed(Observation::Tracer(input.take()?)),
        TASKS => EventKind::Tasks(input.take()?),
        _ => return Some(()),
    };
    events.push(Event { time, cpu: cpu?, kind });
    Some(())
}

/// An index into a list of the same record.
impl Field for usize {
    fn put(&self, output: &mut Output) {
        u16::try_from(*self).unwrap_or(u16::MAX).put(output);
    }

    fn take(input: &mut Input) -> Option<Self> {
        input.take::<u16>().map(Self::from)
    }
}

impl Field for Arc<str> {
    fn put(&self, output: &mut Output) {
        self.to_string().put(output);
    }

    fn take(input: &mut Input) -> Option<Self> {
        input.take::<String>().map(Self::from)
    }
}

/// A stack is stored as its id, and defined in a note when it is first used.
impl Field for Option<Arc<Stack>> {
    fn put(&self, output: &mut Output) {
        if let Some(stack) = self.as_ref().filter(|stack| output.stacks.insert(Arc::clone(stack))) {
            let frames: Vec<_> = stack.frames.iter().map(|frame| define(frame, output)).collect();
            output.note(STACK, |output| {
                stack.id.put(output);
                frames.put(output);
                stack.whole.put(output);
            });
        }
        self.as_ref().map(|stack| stack.id).put(output);
    }

    /// One whose definition was in a damaged chunk is missing, like one that was not taken.
    fn take(input: &mut Input) -> Option<Self> {
        let id: Option<StackId> = input.take()?;
        Some(id.and_then(|id| input.definitions.stacks.get(&id).cloned()))
    }
}

fn define(frame: &Arc<Frame>, output: &mut Output) -> u32 {
    if let Some(&id) = output.frames.get(frame) {
        return id;
    }
    let id = output.frames.len() as u32;
    output.frames.insert(Arc::clone(frame), id);
    output.note(FRAME, |output| {
        id.put(output);
        frame.put(output);
    });
    id
}

/// Takes in a FRAME or STACK note. `None` if it is damaged.
pub fn take_definition(kind: u8, bytes: &[u8], definitions: &mut Definitions) -> Option<()> {
    let mut input = Input { bytes, definitions };
    if kind == FRAME {
        let (id, frame) = (input.take()?, input.take()?);
        definitions.frames.insert(id, frame);
    } else {
        let (id, frames, whole): (_, Vec<u32>, _) = (input.take()?, input.take()?, input.take()?);
        let frames = frames.iter().map(|frame| definitions.frames.get(frame).cloned());
        if let Some(frames) = frames.collect() {
            definitions.stacks.insert(id, Arc::new(Stack { id, frames, whole }));
        }
    }
    Some(())
}
