//! Drains the event rings of bpf/rings.h, and merges them into time order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::{Ordering, fence};

use anyhow::Result;

use super::abi::{self, PeekaSkel, types};
use super::calls;
use super::host::now;
use super::identity::Describer;
use super::shared::{SharedArray, field};
use crate::model::{Cpu, Event, EventKind, Migration, Nanos, Priority, Slice, Switch, Tid};
use crate::model::{Pid, Timestamp, Wake, WakeStage};

type Kind = types::event_kind;

/// By this time, other CPUs see what a hook stored before it read the clock.
pub const SETTLING: Nanos = Nanos::millis(2);

/// What has been taken from one CPU's ring.
#[derive(Default)]
struct Lane {
    pending: VecDeque<Event>,
    latest: Timestamp,
    /// The CPU will write no more events up to here.
    complete_until: Timestamp,
    lost_events: u64,
}

pub struct Rings {
    states: SharedArray<types::cpu_state>,
    cells: SharedArray<types::event>,
    ring_cells: usize,
    lanes: Vec<Lane>,
    samples: VecDeque<Event>,
}

impl Rings {
    pub fn map(skeleton: &PeekaSkel<'_>) -> Result<Self> {
        let states = SharedArray::map(&skeleton.maps.cpu_states)?;
        let cells = SharedArray::map(&skeleton.maps.cells)?;
        let lanes = (0..states.len()).map(|_| Lane::default()).collect();
        let ring_cells = cells.len() / states.len();
        Ok(Self { ring_cells, states, cells, lanes, samples: VecDeque::new() })
    }

    pub fn lost_events(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.lost_events).sum()
    }

    /// All events up to here are drained.
    pub fn complete_until(&self) -> Timestamp {
        self.lanes.iter().map(|lane| lane.complete_until).min().unwrap_or(Timestamp::MAX)
    }

    /// How many events are drained and not yet released.
    pub fn held(&self) -> usize {
        self.lanes.iter().map(|lane| lane.pending.len()).sum()
    }

    /// For each CPU, the thread that its first held switch takes off it.
    pub fn first_to_leave(&self) -> impl Iterator<Item = Tid> {
        self.lanes.iter().filter_map(|lane| {
            lane.pending.iter().find_map(|event| match &event.kind {
                EventKind::Switch(switch) => Some(switch.prev),
                _ => None,
            })
        })
    }

    pub fn shrink_queues(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.pending.shrink_to_fit());
        self.samples.shrink_to_fit();
    }

    /// Empties the rings, and returns how full the fullest was, from 0 to 1.
    pub fn drain(&mut self, describer: &mut Describer) -> f64 {
        let settled = now() - SETTLING;
        for (cpu, lane) in self.lanes.iter_mut().enumerate() {
            if self.states.load(cpu, field!(types::cpu_state, in_hook)) == 0 {
                lane.complete_until = lane.complete_until.max(settled);
            }
        }
        fence(Ordering::Acquire);
        let head_of = |cpu| self.states.load(cpu, field!(types::cpu_state, head));
        let heads: Vec<u64> = (0..self.lanes.len()).map(head_of).collect();
        if !cfg!(target_arch = "x86_64") {
            // BPF on 5.10 has no store barrier. The hook's run-queue unlock is one, and soon follows.
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        fence(Ordering::Acquire);
        let fullest =
            heads.iter().enumerate().map(|(cpu, &head)| self.drain_cpu(cpu, head, describer)).max();
        fullest.unwrap_or(0) as f64 / self.ring_cells as f64
    }

    /// Drains the last events of a window that is closed.
    pub fn finish(&mut self, end: Timestamp, describer: &mut Describer) {
        self.drain(describer);
        while self.complete_until() < end {
            std::thread::sleep(SETTLING.into());
            self.drain(describer);
        }
        self.lanes.iter_mut().for_each(|lane| lane.complete_until = Timestamp::MAX);
    }

    fn drain_cpu(&mut self, index: usize, head: u64, describer: &mut Describer) -> u64 {
        let (lane, cpu) = (&mut self.lanes[index], Cpu(index as u16));
        let tail = self.states.load(index, field!(types::cpu_state, tail));
        let cell_at = |position| {
            self.cells.get(index * self.ring_cells + (position as usize & (self.ring_cells - 1)))
        };
        let mut position = tail;
        while position < head {
            let cell = cell_at(position);
            position += 1;
            let words = || {
                position += 1;
                abi::words(cell_at(position - 1))
            };
            lane.latest = Timestamp(cell.time);
            lane.pending.push_back(Event {
                time: lane.latest,
                cpu,
                kind: decode(&cell, words, describer),
            });
        }
        // A CPU that is always found in a hook still writes in order.
        lane.complete_until = lane.complete_until.max(lane.latest - Nanos(1));
        fence(Ordering::Release);
        self.states.store(index, field!(types::cpu_state, tail), head);

        // Nothing is lost from here on, and what was lost came after the last cell.
        let lost = self.states.load(index, field!(types::cpu_state, lost_events));
        if lost > lane.lost_events {
            let until = Timestamp(self.states.load(index, field!(types::cpu_state, lost_until)));
            let kind = EventKind::Loss { events: lost - lane.lost_events, until };
            lane.pending.push_back(Event { time: lane.latest, cpu, kind });
            lane.lost_events = lost;
        }
        head - tail
    }

    /// They must be in order. Each is released after the events of its time.
    pub fn add_samples(&mut self, samples: Vec<Event>) {
        self.samples.extend(samples);
    }

    /// Moves at most `limit` of the drained events up to a time into `events`, in order. Returns
    /// the time of the first that it had to leave.
    pub fn release(
        &mut self,
        until: Timestamp,
        limit: usize,
        events: &mut Vec<Event>,
    ) -> Option<Timestamp> {
        // Each call looks at every lane.
        let limit = limit.max(self.lanes.len());
        let lanes = self.lanes.iter_mut().map(|lane| &mut lane.pending);
        merge(lanes.chain([&mut self.samples]).collect(), until, limit, events)
    }
}

/// Of events with one time, those of an earlier queue come first.
fn merge(
    mut queues: Vec<&mut VecDeque<Event>>,
    until: Timestamp,
    mut room: usize,
    events: &mut Vec<Event>,
) -> Option<Timestamp> {
    let front = |queue: &VecDeque<Event>, index: usize| {
        queue.front().filter(|event| event.time <= until).map(|event| Reverse((event.time, index)))
    };
    let mut fronts: BinaryHeap<_> =
        queues.iter().enumerate().filter_map(|(index, queue)| front(queue, index)).collect();
    while let Some(Reverse((time, index))) = fronts.pop() {
        if room == 0 {
            return Some(time);
        }
        let queue = &mut queues[index];
        let limit = fronts.peek().map_or((until, index), |next| next.0);
        while room > 0
            && let Some(event) = queue.pop_front_if(|event| (event.time, index) <= limit)
        {
            events.push(event);
            room -= 1;
        }
        fronts.extend(front(queue, index));
    }
    None
}

fn decode(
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
    match types::event_kind(cell.kind.into()) {
        Kind::EVENT_SWITCH => EventKind::Switch(Switch {
            prev: tid,
            prev_priority: priority,
            state: abi::state(cell.detail),
            next: other,
            next_priority: Priority(cell.other_priority),
        }),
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
        Kind::EVENT_CALL => {
            let mut bytes = [[0; 8]; size_of::<types::call>() / 8];
            bytes[..4].copy_from_slice(&words().map(u64::to_ne_bytes));
            let call = types::call {
                number: cell.cpu,
                operation: cell.new_cpu,
                timed: cell.detail,
                has_memory: cell.flag,
                ..abi::copy_from(bytes.as_flattened())
            };
            EventKind::Blocking(calls::blocking(tid, Pid(cell.other), &call))
        }
        other => unreachable!("bpf/abi.h has no event kind {}", other.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_queue_yields_at_a_tie_and_the_future_stays_queued() {
        let queue = |cpu, times: &[u64]| {
            let kind = EventKind::Exit(Tid(1));
            let event = |&time| Event { time: Timestamp(time), cpu: Cpu(cpu), kind: kind.clone() };
            times.iter().map(event).collect::<VecDeque<_>>()
        };
        let (mut first, mut second) = (queue(0, &[2, 2, 5, 6]), queue(1, &[1, 2, 5]));
        let mut events = Vec::new();
        let left = [2, 3, 1]
            .map(|room| merge(vec![&mut first, &mut second], Timestamp(5), room, &mut events));
        assert_eq!(left, [Some(Timestamp(2)), Some(Timestamp(5)), None]);
        let order: Vec<_> = events.iter().map(|event| (event.time.0, event.cpu.0)).collect();
        assert_eq!(order, [(1, 1), (2, 0), (2, 0), (2, 1), (5, 0), (5, 1)]);
        assert_eq!((first.len(), second.len()), (1, 0));
    }
}
