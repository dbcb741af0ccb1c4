//! A sample on its way from the kernel to the model: unwound first, named later.

use std::sync::Arc;

use super::ring::RawSample;
use crate::live::bpf::abi::{self, types};
use crate::model::{Collection, Cpu, CpuSample, Event, EventKind, Nanos, Pid, Tid};
use crate::model::{Timestamp, WaitSample};
use crate::runtimes::{Processes, Sighting};
use crate::symbols::{Cursor, Memory, Registers, Snapshot, Symbolizer};
use crate::symbols::{UnnamedStack, UserStack, unwind};

pub struct Unwound {
    /// Without its stack.
    event: Event,
    trace: Option<UnnamedStack>,
    /// Those of a sweep of tasks.
    task_traces: Vec<UnnamedStack>,
}

impl Unwound {
    /// `memory` is of the sample's instant, and `live_memory` of the present.
    pub fn new(
        raw: &types::sample,
        memory: &dyn Memory,
        live_memory: &dyn Memory,
        processes: &mut Processes,
    ) -> Self {
        let (tid, kind) = (Tid(raw.tid), types::sample_kind(raw.head.sample_kind.into()));
        let waiting = kind != types::sample_kind::SAMPLE_CPU;
        let kind = match waiting {
            true => EventKind::WaitSample(WaitSample {
                tid,
                stack: None,
                blocked_as: abi::activity(raw.blocked_as),
                blocked: Nanos(raw.blocked),
                queued_as: abi::activity(raw.queued_as),
                queued: Nanos(raw.queued),
                weight: Nanos(raw.weight),
                open: kind == types::sample_kind::SAMPLE_OPEN_WAIT,
            }),
            false => EventKind::CpuSample(CpuSample { tid, stack: None }),
        };
        let kernel = raw.kernel[..raw.kernel_frames as usize].to_vec();
        Self {
            event: Event { time: Timestamp(raw.time), cpu: Cpu(raw.head.cpu as u16), kind },
            trace: user_stack(raw, memory, live_memory, processes).map(|user| UnnamedStack {
                kernel,
                user,
                waiting,
            }),
            task_traces: Vec::new(),
        }
    }

    pub fn from_ring(raw: &RawSample, live_memory: &dyn Memory, processes: &mut Processes) -> Self {
        Self::new(&raw.fields, &raw.memory, live_memory, processes)
    }

    pub fn from_sighting(sighting: Sighting) -> Self {
        let in_user_space = |user| UnnamedStack { kernel: Vec::new(), user, waiting: false };
        let mut traces = sighting.stacks.into_iter().map(in_user_space);
        let is_sweep = matches!(sighting.event.kind, EventKind::Tasks(_));
        let trace = if is_sweep { None } else { traces.next() };
        Self { event: sighting.event, trace, task_traces: traces.collect() }
    }

    pub fn from_collection(raw: &types::collection) -> Self {
        let generation = u8::try_from(raw.generation).ok();
        let collection = Collection { tid: Tid(raw.tid), starts: raw.head.count != 0, generation };
        let (time, cpu) = (Timestamp(raw.time), Cpu(raw.head.cpu as u16));
        let event = Event { time, cpu, kind: EventKind::Collection(collection) };
        Self { event, trace: None, task_traces: Vec::new() }
    }

    /// The thread, if this is a wait that the end of the capture cuts.
    pub fn open_wait_of(&self) -> Option<Tid> {
        match &self.event.kind {
            EventKind::WaitSample(sample) if sample.open => Some(sample.tid),
            _ => None,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.trace.as_ref().is_some_and(|trace| trace.user.whole)
    }

    /// Frees its spare room, as one of thousands that are held at once should.
    pub fn shrunk(mut self) -> Self {
        if let Some(UnnamedStack { user, .. }) = &mut self.trace {
            user.places.shrink_to_fit();
            user.stack_pointers.shrink_to_fit();
        }
        self
    }

    pub fn without_stack(self) -> Self {
        Self { trace: None, ..self }
    }

    pub fn name(mut self, symbolizer: &mut Symbolizer) -> Event {
        if let EventKind::WaitSample(WaitSample { stack, .. })
        | EventKind::CpuSample(CpuSample { stack, .. }) = &mut self.event.kind
        {
            *stack = self.trace.map(|trace| symbolizer.name(&trace));
        }
        if let EventKind::Tasks(sweep) = &mut self.event.kind {
            let stacks = self.task_traces.iter().map(|trace| Some(symbolizer.name(trace)));
            Arc::make_mut(sweep).stacks = stacks.collect();
        }
        self.event
    }
}

fn user_stack(
    raw: &types::sample,
    memory: &dyn Memory,
    live_memory: &dyn Memory,
    all: &mut Processes,
) -> Option<UserStack> {
    let state = types::user_stack(raw.user_stack.into());
    match state {
        types::user_stack::USER_STACK_ABSENT => return Some(UserStack::none()),
        types::user_stack::USER_STACK_NO_ROOM => return None,
        _ => {}
    }
    let registers = Registers::from_saved(&raw.registers);
    let newborn = raw.switches == 0;
    let types::sample { first_sp, thread_pointer, runtime_thread, .. } = *raw;
    let runtime_thread = (runtime_thread != 0).then_some(runtime_thread);
    let snapshot = Snapshot {
        registers,
        memory,
        live_memory,
        first_sp,
        newborn,
        thread_pointer,
        runtime_thread,
    };
    let pid = Pid(raw.pid);
    all.follow(pid, Tid(raw.tid));
    let runtime = all.runtime_of(pid);
    let unwound = all.get(pid).map(|process| {
        let walk_generated =
            |at: &Cursor, stack: &mut UserStack| runtime?.walk(at, &snapshot, process, stack);
        unwind(&snapshot, process, walk_generated)
    });
    let mut calls = unwound.unwrap_or_default();
    if let Some(runtime) = runtime {
        runtime.add_frames(&snapshot, &mut calls);
    }
    let is_between_programs = state == types::user_stack::USER_STACK_IN_EXEC && !calls.whole;
    Some(if is_between_programs { UserStack::none() } else { calls })
}
