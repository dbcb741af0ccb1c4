//! Decodes Perfetto's bundles, each of which has some ftrace events of one CPU.
//!
//! Perfetto usually stores switches and wakings in a compact form, as one array for each field.
//! That form leaves out the task that is on the CPU, which the switch before it tells.

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::model::{Cpu, Pid, Priority, Tid, Timestamp, WakeContext, WakeStage};
use crate::perfetto_schema::{CLONE_THREAD, CompactSched, FtraceEvent, FtraceEventBundle};
use crate::perfetto_schema::{SchedWake, Tracepoint, UNKNOWN_TID};
use crate::trace::import::{Raw, RawKind, Task, cpu_id, thread_id};
use crate::trace::state;
use crate::trace::tracepoints::wake_context;
use crate::trace::unsorted::Collector;

#[derive(Default)]
pub struct Bundles {
    cpus: FxHashMap<Cpu, CpuState>,
    pub unreadable: u64,
}

#[derive(Default)]
struct CpuState {
    /// The series of packets that its bundles come in.
    sequence_id: u32,
    occupant: Option<Task>,
    previous_event: Option<Raw>,
}

struct Decoded {
    raw: Raw,
    /// Its current task is still to be filled in.
    is_compact: bool,
}

impl Bundles {
    /// Packets are missing from a sequence, or with `None` from any.
    pub fn lose(&mut self, sequence_id: Option<u32>, collector: &mut Collector) {
        for (&cpu, state) in &mut self.cpus {
            if sequence_id.is_none_or(|id| id == state.sequence_id) {
                state.occupant = None;
                collector.lose(cpu, 1);
            }
        }
    }

    pub fn add(
        &mut self,
        bundle: &FtraceEventBundle,
        sequence_id: u32,
        collector: &mut Collector,
    ) -> Result<()> {
        let Some(cpu) = cpu_id(bundle.cpu) else {
            self.unreadable += 1;
            return Ok(());
        };
        let mut decoder = EventDecoder { cpu, collector, events: Vec::new(), unreadable: 0 };
        decoder.add_bundle(bundle);
        let EventDecoder { mut events, unreadable, .. } = decoder;
        self.unreadable += unreadable;
        events.sort_by_key(|event| event.raw.time);

        let state = self.cpus.entry(cpu).or_default();
        state.sequence_id = sequence_id;
        if bundle.lost_events == Some(true) {
            state.occupant = None;
            collector.lose(cpu, 1);
        }
        for Decoded { mut raw, is_compact } in events {
            if is_compact {
                raw.current = state.occupant.unwrap_or(Task::unnamed(Tid::UNKNOWN));
            }
            if let RawKind::Switch(_) = raw.kind {
                state.occupant = Some(raw.subject);
            }
            let previous = state.previous_event.replace(raw);
            if !previous.is_some_and(|previous| stands_in_for(&raw, &previous)) {
                collector.add(raw)?;
            }
        }
        Ok(())
    }
}

/// Perfetto's viewer knows only sched_waking. So where `peeka export` has a wakeup without a
/// waking, it repeats the wakeup as one. A real waking comes before its wakeup.
fn stands_in_for(event: &Raw, previous: &Raw) -> bool {
    matches!(event.kind, RawKind::Wake(WakeStage::Waking, ..))
        && matches!(previous.kind, RawKind::Wake(WakeStage::Wakeup | WakeStage::New, ..))
        && (event.time, event.subject.tid) == (previous.time, previous.subject.tid)
}

struct EventDecoder<'a> {
    cpu: Cpu,
    collector: &'a mut Collector,
    events: Vec<Decoded>,
    unreadable: u64,
}

impl EventDecoder<'_> {
    fn add_bundle(&mut self, bundle: &FtraceEventBundle) {
        for event in &bundle.event {
            if let Some(tracepoint) = &event.event {
                let raw = self.whole_event(event, tracepoint);
                self.push(raw, false);
            }
        }
        let Some(compact) = &bundle.compact_sched else { return };
        // Each time is stored as the difference from the one before.
        let mut time = 0_u64;
        for (index, &delta) in compact.waking_timestamp.iter().enumerate() {
            time = time.wrapping_add(delta);
            let raw = self.compact_waking(compact, index, Timestamp(time));
            self.push(raw, true);
        }
        time = 0;
        for (index, &delta) in compact.switch_timestamp.iter().enumerate() {
            time = time.wrapping_add(delta);
            let raw = self.compact_switch(compact, index, Timestamp(time));
            self.push(raw, true);
        }
    }

    fn push(&mut self, raw: Option<Raw>, is_compact: bool) {
        match raw {
            Some(raw) => self.events.push(Decoded { raw, is_compact }),
            None => self.unreadable += 1,
        }
    }

    fn whole_event(&mut self, event: &FtraceEvent, tracepoint: &Tracepoint) -> Option<Raw> {
        let mut current = Task::unnamed(tid_of(event.pid.cast_signed())?);
        let context = context_of(event.common_flags);
        let (subject, kind) = match tracepoint {
            Tracepoint::SchedSwitch(switch) => {
                current = self.task(&switch.prev_comm, switch.prev_pid, switch.prev_prio)?;
                let next = self.task(&switch.next_comm, switch.next_pid, switch.next_prio)?;
                (next, self.switch(switch.prev_state)?)
            }
            Tracepoint::SchedWaking(wake) => self.wake(wake, WakeStage::Waking, context)?,
            Tracepoint::SchedWakeup(wake) => self.wake(wake, WakeStage::Wakeup, context)?,
            Tracepoint::SchedWakeupNew(wake) => self.wake(wake, WakeStage::New, context)?,
            Tracepoint::SchedMigrateTask(moved) => {
                let kind = RawKind::Migration(cpu_id(moved.orig_cpu)?, cpu_id(moved.dest_cpu)?);
                (self.task(&moved.comm, moved.pid, moved.prio)?, kind)
            }
            Tracepoint::SchedProcessFork(fork) => {
                (Task::unnamed(tid_of(fork.child_pid)?), RawKind::Fork)
            }
            Tracepoint::TaskNewtask(new) if new.clone_flags & CLONE_THREAD != 0 => {
                (Task::unnamed(tid_of(new.pid)?), RawKind::NewThread)
            }
            Tracepoint::TaskNewtask(new) => {
                (Task { pid: Some(Pid(new.pid)), ..Task::unnamed(tid_of(new.pid)?) }, RawKind::Fork)
            }
        };
        Some(Raw { current, ..Raw::about(subject, Timestamp(event.timestamp), self.cpu, kind) })
    }

    fn compact_switch(&mut self, all: &CompactSched, index: usize, time: Timestamp) -> Option<Raw> {
        let name = all.intern_table.get(*all.switch_next_comm_index.get(index)? as usize)?;
        let tid = *all.switch_next_pid.get(index)?;
        let next = self.task(name, tid, *all.switch_next_prio.get(index)?)?;
        let kind = self.switch(*all.switch_prev_state.get(index)?)?;
        Some(Raw::about(next, time, self.cpu, kind))
    }

    fn compact_waking(&mut self, all: &CompactSched, index: usize, time: Timestamp) -> Option<Raw> {
        let name = all.intern_table.get(*all.waking_comm_index.get(index)? as usize)?;
        let woken = self.task(name, *all.waking_pid.get(index)?, *all.waking_prio.get(index)?)?;
        let target = cpu_id(*all.waking_target_cpu.get(index)?)?;
        let context = context_of(all.waking_common_flags.get(index).copied());
        Some(Raw::about(woken, time, self.cpu, RawKind::Wake(WakeStage::Waking, target, context)))
    }

    fn switch(&mut self, prev_state: i64) -> Option<RawKind> {
        let number = prev_state.cast_unsigned();
        self.collector.clues.old_state_numbers |= state::is_old_number(number);
        state::from_number(number).map(RawKind::Switch)
    }

    fn wake(
        &mut self,
        wake: &SchedWake,
        stage: WakeStage,
        context: WakeContext,
    ) -> Option<(Task, RawKind)> {
        let kind = RawKind::Wake(stage, cpu_id(wake.target_cpu)?, context);
        Some((self.task(&wake.comm, wake.pid, wake.prio)?, kind))
    }

    fn task(&mut self, name: &[u8], tid: i32, priority: i32) -> Option<Task> {
        Some(Task {
            tid: tid_of(tid)?,
            pid: None,
            name: self.collector.importer.name(&name[..name.len().min(MAX_NAME_BYTES)]),
            priority: Priority(priority.try_into().ok()?),
        })
    }
}

/// No kernel's names are longer. One long name could otherwise be looked up for a million events.
const MAX_NAME_BYTES: usize = 256;

fn tid_of(number: i32) -> Option<Tid> {
    if number == UNKNOWN_TID { Some(Tid::UNKNOWN) } else { thread_id(number) }
}

fn context_of(common_flags: Option<u32>) -> WakeContext {
    wake_context(common_flags.map(i64::from))
}
