//! A Perfetto trace. From these ftrace events its viewer derives CPU tracks, thread states and
//! the arrows from wakers.

mod proto;

use std::collections::BTreeMap;
use std::io::{self, Write};

use prost::Message;
use rustc_hash::FxHashSet;

use super::script::kernel_name;
use crate::analysis::cast::Actors;
use crate::model::{Cpu, Event, EventKind, Ready, State, Thread, Tid, Timestamp};
use crate::model::{Wake, WakeContext, WakeStage};
use proto::*;

const EVENTS_PER_BUNDLE: usize = 512;
const CLONE_THREAD: u64 = 0x10000;

/// Stands for every task that has no id here. The kernel's own ids stop just below it.
const UNKNOWN_TID: i32 = 1 << 22;

pub struct Perfetto {
    ready: Option<Ready>,
    bundles: BTreeMap<Cpu, FtraceEventBundle>,
    /// Threads whose process is told when they next run, which is after any event that creates them.
    undescribed: FxHashSet<Tid>,
}

impl Perfetto {
    pub fn new(ready: Option<Ready>) -> Self {
        Self { ready, bundles: BTreeMap::new(), undescribed: FxHashSet::default() }
    }

    pub fn write(
        &mut self,
        out: &mut dyn Write,
        event: &Event,
        actors: Option<&Actors>,
    ) -> io::Result<()> {
        if let EventKind::Thread(thread) = &event.kind {
            self.undescribed.insert(thread.tid);
        }
        let Some(Actors { current, subject, .. }) = actors else { return Ok(()) };
        let (comm, pid) = (kernel_name(subject, event.cpu).into_owned(), id(subject.tid));
        let mut common_flags = None;
        let tracepoint = match &event.kind {
            EventKind::Switch(switch) => {
                self.describe(out, event.time, current)?;
                self.describe(out, event.time, subject)?;
                Tracepoint::SchedSwitch(SchedSwitch {
                    prev_comm: kernel_name(current, event.cpu).into_owned(),
                    prev_pid: id(current.tid),
                    prev_prio: switch.prev_priority.0.into(),
                    prev_state: state_bits(switch.state),
                    next_comm: comm,
                    next_pid: pid,
                    next_prio: switch.next_priority.0.into(),
                })
            }
            EventKind::Wake(wake) if wake.stage == WakeStage::New && subject.pid.is_some() => {
                let clone_flags = if is_leader(subject) { 0 } else { CLONE_THREAD };
                Tracepoint::TaskNewtask(TaskNewtask { pid, comm, clone_flags })
            }
            EventKind::Wake(wake) if self.makes_ready(wake) => {
                common_flags = context_bits(wake.context);
                let (prio, target_cpu) = (wake.priority.0.into(), wake.target_cpu.0.into());
                Tracepoint::SchedWaking(SchedWaking { comm, pid, prio, target_cpu })
            }
            EventKind::Migration(migration) => Tracepoint::SchedMigrateTask(SchedMigrateTask {
                comm,
                pid,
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
        let (timestamp, pid) = (event.time.0, id(current.tid).cast_unsigned());
        let events = &mut self.bundle(event.cpu).event;
        events.push(FtraceEvent { timestamp, pid, common_flags, event: Some(tracepoint) });
        if events.len() == EVENTS_PER_BUNDLE { self.write_bundle(out, event.cpu) } else { Ok(()) }
    }

    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        while let Some(&cpu) = self.bundles.keys().next() {
            self.write_bundle(out, cpu)?;
        }
        Ok(())
    }

    /// Perfetto takes readiness from sched_waking alone, so that stands for whichever is used.
    fn makes_ready(&self, wake: &Wake) -> bool {
        match wake.stage {
            WakeStage::New => true,
            WakeStage::Waking => self.ready == Some(Ready::Waking),
            WakeStage::Wakeup => self.ready == Some(Ready::Wakeup),
        }
    }

    fn bundle(&mut self, cpu: Cpu) -> &mut FtraceEventBundle {
        let empty = || FtraceEventBundle { cpu: cpu.0.into(), ..Default::default() };
        self.bundles.entry(cpu).or_insert_with(empty)
    }

    fn write_bundle(&mut self, out: &mut dyn Write, cpu: Cpu) -> io::Result<()> {
        let Some(bundle) = self.bundles.remove(&cpu) else { return Ok(()) };
        write_packet(out, TracePacket { ftrace_events: Some(bundle), ..Default::default() })
    }

    fn describe(&mut self, out: &mut dyn Write, now: Timestamp, thread: &Thread) -> io::Result<()> {
        let (true, Some(pid)) = (self.undescribed.remove(&thread.tid), thread.pid) else {
            return Ok(());
        };
        let name = thread.comm.clone();
        let mut tree = ProcessTree::default();
        if is_leader(thread) {
            let ppid = thread.parent.map(|parent| parent.0);
            tree.processes = Some(Process { pid: pid.0, ppid, cmdline: name });
        } else {
            tree.threads = Some(proto::Thread { tid: thread.tid.0, name, tgid: pid.0 });
        }
        let (process_tree, timestamp) = (Some(tree), Some(now.0));
        write_packet(out, TracePacket { process_tree, timestamp, ..Default::default() })
    }
}

/// Traces concatenate, so each packet is written as a trace of its own.
fn write_packet(out: &mut dyn Write, packet: TracePacket) -> io::Result<()> {
    out.write_all(&Trace { packet: vec![packet] }.encode_to_vec())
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
