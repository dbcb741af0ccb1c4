//! A Perfetto trace. From its ftrace events the viewer derives CPU tracks, thread states and the
//! arrows from wakers. Stacks and findings come on top of those.

mod findings;
mod packets;
mod stacks;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use super::script::kernel_name;
use crate::analysis::cast::Actors;
use crate::model::{Contents, Cpu, Event, EventKind, State, Thread, Tid, Timestamp};
use crate::model::{Wake, WakeContext, WakeStage};
use crate::perfetto_schema::{self as schema, CLONE_THREAD, FtraceEvent, FtraceEventBundle};
use crate::perfetto_schema::{Process, ProcessTree, SchedMigrateTask, SchedSwitch, SchedWake};
use crate::perfetto_schema::{TaskNewtask, TracePacket, Tracepoint, UNKNOWN_TID};
use crate::why::report::Report;
use packets::write_packet;
use stacks::Stacks;

/// An empty packet, with which every export begins. Nothing that Perfetto records does.
pub const EXPORT_MARK: &[u8] = b"\x0a\x02\x50\x01";

const EVENTS_PER_BUNDLE: usize = 512;

pub struct Perfetto {
    has_wakings: bool,
    bundles: BTreeMap<Cpu, FtraceEventBundle>,
    /// Where and when the latest ftrace event was.
    latest: (Cpu, Timestamp),
    /// Threads whose process is told when they next run, which is after any event that creates them.
    undescribed: BTreeMap<Tid, Arc<Thread>>,
    stacks: Stacks,
}

impl Perfetto {
    pub fn begin(out: &mut dyn Write, contents: &Contents) -> io::Result<Self> {
        out.write_all(EXPORT_MARK)?;
        Ok(Self {
            has_wakings: contents.wakings,
            bundles: BTreeMap::new(),
            latest: Default::default(),
            undescribed: BTreeMap::new(),
            stacks: Stacks::default(),
        })
    }

    pub fn write(
        &mut self,
        out: &mut dyn Write,
        event: &Event,
        actors: Option<&Actors>,
    ) -> io::Result<()> {
        self.stacks.write(out, event)?;
        if let EventKind::Thread(thread) = &event.kind {
            self.undescribed.insert(thread.tid, Arc::clone(thread));
        }
        let Some(Actors { current, subject, .. }) = actors else { return Ok(()) };
        let name_of = |thread| kernel_name(thread, event.cpu).into_owned().into_bytes();
        let tracepoint = match &event.kind {
            EventKind::Switch(switch) => {
                self.describe(out, event.time, current.tid)?;
                self.describe(out, event.time, subject.tid)?;
                Tracepoint::SchedSwitch(SchedSwitch {
                    prev_comm: name_of(current),
                    prev_pid: id(current.tid),
                    prev_prio: switch.prev_priority.0.into(),
                    prev_state: state_bits(switch.state),
                    next_comm: name_of(subject),
                    next_pid: id(subject.tid),
                    next_prio: switch.next_priority.0.into(),
                })
            }
            EventKind::Wake(wake) => {
                for tracepoint in self.wake_events(wake, subject, name_of(subject)) {
                    self.push(out, event, current.tid, tracepoint)?;
                }
                return Ok(());
            }
            EventKind::Migration(migration) => Tracepoint::SchedMigrateTask(SchedMigrateTask {
                comm: name_of(subject),
                pid: id(subject.tid),
                prio: migration.priority.0.into(),
                orig_cpu: migration.from.0.into(),
                dest_cpu: migration.to.0.into(),
            }),
            EventKind::Loss { .. } => {
                self.write_bundle(out, event.cpu)?;
                self.bundle(event.cpu).lost_events = Some(true);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.push(out, event, current.tid, tracepoint)
    }

    pub fn finish(mut self, out: &mut dyn Write, report: &Report) -> io::Result<()> {
        while let Some(&cpu) = self.bundles.keys().next() {
            self.write_bundle(out, cpu)?;
        }
        while let Some(&tid) = self.undescribed.keys().next() {
            self.describe(out, report.window.end, tid)?;
        }
        findings::write(out, report)
    }

    /// Perfetto takes a thread for ready only at sched_waking or task_newtask. Where there would be
    /// neither, the wake event is repeated as a waking. peeka's reader knows to drop that one.
    fn wake_events(&self, wake: &Wake, woken: &Thread, comm: Vec<u8>) -> Vec<Tracepoint> {
        let pid = id(woken.tid);
        let fields = SchedWake {
            comm,
            pid,
            prio: wake.priority.0.into(),
            target_cpu: wake.target_cpu.0.into(),
        };
        match wake.stage {
            WakeStage::Waking => vec![Tracepoint::SchedWaking(fields)],
            WakeStage::Wakeup if self.has_wakings => vec![Tracepoint::SchedWakeup(fields)],
            WakeStage::Wakeup => {
                vec![Tracepoint::SchedWakeup(fields.clone()), Tracepoint::SchedWaking(fields)]
            }
            WakeStage::New if woken.pid.is_some() => {
                let clone_flags = if is_leader(woken) { 0 } else { CLONE_THREAD };
                let task = TaskNewtask { pid, comm: fields.comm.clone(), clone_flags };
                vec![Tracepoint::TaskNewtask(task), Tracepoint::SchedWakeupNew(fields)]
            }
            WakeStage::New => {
                vec![Tracepoint::SchedWakeupNew(fields.clone()), Tracepoint::SchedWaking(fields)]
            }
        }
    }

    fn push(
        &mut self,
        out: &mut dyn Write,
        event: &Event,
        current: Tid,
        tracepoint: Tracepoint,
    ) -> io::Result<()> {
        // Readers take events of the same time in the order of the file.
        let (latest_cpu, latest_time) =
            std::mem::replace(&mut self.latest, (event.cpu, event.time));
        if latest_time == event.time && latest_cpu != event.cpu {
            self.write_bundle(out, latest_cpu)?;
        }
        let common_flags = match &event.kind {
            EventKind::Wake(wake) => context_bits(wake.context),
            _ => None,
        };
        let events = &mut self.bundle(event.cpu).event;
        events.push(FtraceEvent {
            timestamp: event.time.0,
            pid: id(current).cast_unsigned(),
            common_flags,
            event: Some(tracepoint),
        });
        if events.len() == EVENTS_PER_BUNDLE { self.write_bundle(out, event.cpu) } else { Ok(()) }
    }

    fn bundle(&mut self, cpu: Cpu) -> &mut FtraceEventBundle {
        let empty = || FtraceEventBundle { cpu: cpu.0.into(), ..Default::default() };
        self.bundles.entry(cpu).or_insert_with(empty)
    }

    fn write_bundle(&mut self, out: &mut dyn Write, cpu: Cpu) -> io::Result<()> {
        let Some(bundle) = self.bundles.remove(&cpu) else { return Ok(()) };
        write_packet(out, TracePacket { ftrace_events: Some(bundle), ..Default::default() })
    }

    fn describe(&mut self, out: &mut dyn Write, now: Timestamp, tid: Tid) -> io::Result<()> {
        let Some(thread) = self.undescribed.remove(&tid) else { return Ok(()) };
        let Some(pid) = thread.pid else { return Ok(()) };
        let name = thread.comm.clone().into_bytes();
        let mut tree = ProcessTree::default();
        if is_leader(&thread) {
            let ppid = thread.parent.map(|parent| parent.0);
            tree.processes.push(Process { pid: pid.0, ppid, cmdline: name.clone() });
        }
        tree.threads.push(schema::Thread { tid: thread.tid.0, name, tgid: pid.0 });
        let (process_tree, timestamp) = (Some(tree), Some(now.0));
        write_packet(out, TracePacket { process_tree, timestamp, ..Default::default() })
    }
}

fn id(tid: Tid) -> i32 {
    if tid == Tid::UNKNOWN { UNKNOWN_TID } else { tid.0 }
}

fn is_leader(thread: &Thread) -> bool {
    thread.pid.is_some_and(|pid| pid.0 == thread.tid.0)
}

/// The bits of Linux 4.4, which Perfetto assumes of a trace that names no kernel.
fn state_bits(state: State) -> i64 {
    match state {
        State::Runnable | State::Throttled => 0,
        State::Sleeping => 0x1,
        State::Uninterruptible | State::IoWait => 0x2,
        State::Stopped => 0x4,
        State::Traced => 0x8,
        State::Dead => 0x10,
        State::Zombie => 0x20,
        State::Parked => 0x200,
        State::Idle => 0x402,
        State::Preempted => 0x800,
    }
}

/// ftrace's `common_flags`.
fn context_bits(context: WakeContext) -> Option<u32> {
    match context {
        WakeContext::Task | WakeContext::Kill | WakeContext::Thaw => Some(0),
        WakeContext::HardIrq => Some(0x08),
        WakeContext::SoftIrq => Some(0x10),
        WakeContext::Unknown => None,
    }
}
