//! Turns the cells of an event ring (bpf/abi.h) into the model's events.

use std::sync::Arc;

use super::identity::Describer;
use super::{calls, files};
use crate::live::bpf::abi::{self, types};
use crate::model::{Cpu, EventKind, Migration, Nanos, Pid, Priority, Slice, Switch, Tid};
use crate::model::{Stolen, Wake, WakeStage};

type Kind = types::event_kind;

/// The cells that follow an `EVENT_FILE_NAME`.
const NAME_CELLS: usize = size_of::<types::file_name>() / size_of::<types::event>();
/// The bit of a `call_event`'s `memory_and_timeout` that says it has a timeout.
const CALL_IS_TIMED: u8 = 0x80;

/// Whether the cell holds a call, and also the switch that follows it.
#[inline(always)]
pub fn is_call(cell: &types::event) -> bool {
    matches!(
        types::event_kind(cell.kind.into()),
        Kind::EVENT_CALL | Kind::EVENT_LOCK_CALL | Kind::EVENT_FILE_CALL
    )
}

/// The number of cells that belong to this one, with itself.
#[inline(always)]
pub fn length(cell: &types::event) -> u64 {
    match types::event_kind(cell.kind.into()) {
        Kind::EVENT_FILE_NAME => 1 + NAME_CELLS as u64,
        kind => 1 + u64::from(kind.0 >= Kind::EVENT_SLICE.0),
    }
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

/// `following` reads the cell that lies so many places after this one.
#[inline(always)]
pub fn decode(
    cell: &types::event,
    following: impl Fn(u64) -> types::event,
    describer: &mut Describer,
) -> EventKind {
    let (tid, other, priority) = (Tid(cell.tid), Tid(cell.other), Priority(cell.priority));
    let words = || abi::words(following(1));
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
        Kind::EVENT_CALL => blocking(cell, [0; 4], &types::file_use::default()),
        Kind::EVENT_LOCK_CALL => lock_call(cell, words(), describer),
        Kind::EVENT_FILE_CALL => blocking(cell, [0; 4], &abi::cell_as(&following(1))),
        Kind::EVENT_READY => {
            EventKind::Readiness(files::readiness(tid, &abi::cell_as(&following(1))))
        }
        Kind::EVENT_STOLEN => {
            let [by_hypervisor, by_interrupts, ..] = words().map(Nanos);
            EventKind::Stolen(Stolen { tid, by_hypervisor, by_interrupts })
        }
        Kind::EVENT_FILE_NAME => {
            let cells = (1..=NAME_CELLS as u64).map(following);
            let bytes: Vec<u8> = cells.flat_map(|cell| abi::bytes_of(&cell).to_vec()).collect();
            EventKind::FileName(Arc::new(files::name(tid, &abi::copy_from(&bytes))))
        }
        other => unreachable!("bpf/abi.h has no event kind {}", other.0),
    }
}

#[inline(always)]
fn lock_call(cell: &types::event, words: [u64; 4], describer: &mut Describer) -> EventKind {
    let mut event = blocking(cell, words, &types::file_use::default());
    let memory = abi::cell_as::<types::call_event>(cell).memory_and_timeout & !CALL_IS_TIMED;
    if u32::from(memory) == types::call_memory::MEMORY_OF_RUNTIME_NOTE.0
        && let EventKind::Blocking(blocking) = &mut event
        && let Some(runtimes) = &mut describer.runtimes
    {
        // The note follows the futex's address.
        let half = |index: usize| (words[1 + index / 2] >> (32 * (index % 2))) as u32;
        runtimes.explain_note(blocking, &std::array::from_fn(half));
    }
    event
}

/// `words` are the first 32 bytes of the call, of which the cell has the rest.
#[inline(always)]
fn blocking(cell: &types::event, words: [u64; 4], file: &types::file_use) -> EventKind {
    let cell: types::call_event = abi::cell_as(cell);
    let mut bytes = [[0; 8]; size_of::<types::call>() / 8];
    bytes[..4].copy_from_slice(&words.map(u64::to_ne_bytes));
    let call = types::call {
        number: cell.number,
        site: cell.site,
        operation: cell.operation,
        timed: cell.memory_and_timeout & CALL_IS_TIMED,
        has_memory: cell.memory_and_timeout & !CALL_IS_TIMED,
        ..abi::copy_from(bytes.as_flattened())
    };
    EventKind::Blocking(calls::blocking(Tid(cell.tid), Pid(cell.pid), &call, file))
}
