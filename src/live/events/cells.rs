//! Turns the cells of an event ring (bpf/abi.h) into the model's events.

use super::calls;
use super::identity::Describer;
use crate::live::bpf::abi::{self, types};
use crate::model::{Cpu, EventKind, Migration, Nanos, Pid, Priority, Slice, Switch, Tid};
use crate::model::{Wake, WakeStage};

type Kind = types::event_kind;

/// Whether the cell holds a call, and also the switch that follows it.
#[inline(always)]
pub fn is_call(cell: &types::event) -> bool {
    matches!(types::event_kind(cell.kind.into()), Kind::EVENT_CALL | Kind::EVENT_LOCK_CALL)
}

/// The number of cells that belong to this one, with itself.
#[inline(always)]
pub fn length(cell: &types::event) -> u64 {
    1 + u64::from(u32::from(cell.kind) >= Kind::EVENT_SLICE.0)
}

#[inline(always)]
pub fn switch(cell: &types::event) -> EventKind {
    EventKind::Switch(Switch {
        prev: Tid(cell.tid),
        prev_priority: Priority(cell.priority),
        state: abi::state(cell.detail),
        next: Tid(cell.other),
        next_priority: Priority(cell.other_priority),
    })
}

/// `words` reads the next cell, for the kinds that have two.
#[inline(always)]
pub fn decode(
    cell: &types::event,
    words: impl FnOnce() -> [u64; 4],
    describer: &mut Describer,
) -> EventKind {
    let (tid, other, priority) = (Tid(cell.tid), Tid(cell.other), Priority(cell.priority));
    let wake = |stage| {
        EventKind::Wake(Wake {
            stage,
            tid,
            priority,
            target_cpu: Cpu(cell.cpu),
            throttled: cell.flag != 0,
            current: other,
            context: abi::wake_context(cell.detail),
        })
    };
    let call = |words: [u64; 4]| {
        let mut bytes = [[0; 8]; size_of::<types::call>() / 8];
        bytes[..4].copy_from_slice(&words.map(u64::to_ne_bytes));
        let call = types::call {
            number: cell.cpu,
            operation: cell.new_cpu,
            timed: cell.timed,
            has_memory: cell.flag,
            ..abi::copy_from(bytes.as_flattened())
        };
        EventKind::Blocking(calls::blocking(tid, Pid(cell.pid), &call))
    };
    match types::event_kind(cell.kind.into()) {
        Kind::EVENT_SWITCH => switch(cell),
        Kind::EVENT_WAKING => wake(WakeStage::Waking),
        Kind::EVENT_WAKEUP => wake(WakeStage::Wakeup),
        Kind::EVENT_WAKEUP_NEW => wake(WakeStage::New),
        Kind::EVENT_MIGRATION => {
            let (from, to) = (Cpu(cell.cpu), Cpu(cell.new_cpu));
            EventKind::Migration(Migration { tid, priority, from, to, current: other })
        }
        Kind::EVENT_EXIT => EventKind::Exit(tid),
        Kind::EVENT_SLICE => {
            let [wait, delay, run, _] =
                words().map(|time| (time != u64::MAX).then_some(Nanos(time)));
            let state = abi::state(cell.detail);
            EventKind::Slice(Slice { tid, priority, state, next: other, wait, delay, run })
        }
        Kind::EVENT_THREAD => {
            let mut bytes = [[0; 8]; size_of::<types::identity>() / 8];
            bytes[..4].copy_from_slice(&words().map(u64::to_ne_bytes));
            let identity = types::identity {
                in_kernel: cell.flag,
                allowed_cpus: cell.cpu,
                ..abi::copy_from(bytes.as_flattened())
            };
            EventKind::Thread(describer.thread(tid, cell.detail, &identity))
        }
        Kind::EVENT_CALL => call([0; 4]),
        Kind::EVENT_LOCK_CALL => call(words()),
        other => unreachable!("bpf/abi.h has no event kind {}", other.0),
    }
}
