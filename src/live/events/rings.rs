//! Reads the event rings of bpf/rings.h, and merges them into time order.
//!
//! Events are usually decoded where they lie, as they are released. Queued on the way, they would
//! pass megabytes a second through the cache, and evict both the analysis and the traced program.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::{Ordering, fence};

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::cells::{decode, is_call, length, switch};
use super::identity::Describer;
use super::ring_sizes::FULL_RING_BYTES;
use crate::live::bpf::abi::{PeekaSkel, types};
use crate::live::bpf::shared::{SharedArray, field};
use crate::live::host::now;
use crate::model::{Cpu, Event, EventKind, Nanos, Tid, Timestamp};

/// By this time, other CPUs see what a hook stored before it read the clock.
pub const SETTLING: Nanos = Nanos::millis(2);
/// Unreleased events may take up this share of their ring.
const KEPT_ONE_IN: u64 = 8;

type Cells = SharedArray<types::event>;

/// One CPU's events that have been seen and not released.
#[derive(Default)]
struct Lane {
    cpu: Cpu,
    /// Those that could not stay in the ring. They come first.
    spilled: VecDeque<Event>,
    /// The rest are at these positions.
    tail: u64,
    head: u64,
    /// Where its ring lies among the cells of all CPUs.
    first_cell: u64,
    ring_cells: u64,
    /// The cell at the tail has given its call, and has yet to give its switch.
    is_past_call: bool,
    /// The time of the last that was decoded.
    latest: Timestamp,
    /// The CPU will write no more events up to here.
    complete_until: Timestamp,
    lost_events: u64,
    /// The kernel's count at the last poll, and when the ring was last spilled.
    announcements: u32,
    spilled_announcements: u32,
}

impl Lane {
    fn cell(&self, cells: &Cells, position: u64) -> types::event {
        cells.get((self.first_cell + (position & (self.ring_cells - 1))) as usize)
    }

    fn oldest_in_ring(&self, cells: &Cells) -> Option<Timestamp> {
        (self.tail < self.head).then(|| Timestamp(self.cell(cells, self.tail).time))
    }

    #[inline(always)]
    fn decode_next(&mut self, cells: &Cells, describer: &mut Describer) -> EventKind {
        let position = self.tail;
        let cell = self.cell(cells, position);
        self.latest = Timestamp(cell.time);
        if std::mem::take(&mut self.is_past_call) {
            self.tail += length(&cell);
            return switch(&cell);
        }
        if is_call(&cell) {
            self.is_past_call = true;
        } else {
            self.tail += length(&cell);
        }
        decode(&cell, |offset| self.cell(cells, position + offset), describer)
    }

    fn spill(&mut self, cells: &Cells, describer: &mut Describer) {
        while let Some(time) = self.oldest_in_ring(cells) {
            let kind = self.decode_next(cells, describer);
            self.spilled.push_back(Event { time, cpu: self.cpu, kind });
        }
        self.spilled_announcements = self.announcements;
        // A CPU that is always found in a hook still writes in order.
        self.complete_until = self.complete_until.max(self.latest - Nanos(1));
    }
}

pub struct Rings {
    states: SharedArray<types::cpu_state>,
    cells: Cells,
    lanes: Vec<Lane>,
    samples: VecDeque<Event>,
    /// Recoveries, and other events that come from no ring.
    others: VecDeque<Event>,
    released_until: Timestamp,
}

impl Rings {
    /// Lays out rings of these sizes, one for each CPU. No event can be written before that.
    pub fn map(skeleton: &PeekaSkel<'_>, sizes: &[u32]) -> Result<Self> {
        let states = SharedArray::map(&skeleton.maps.cpu_states)?;
        let cells = Cells::map(&skeleton.maps.cells)?;
        let mut lanes = Vec::new();
        let mut first_cell = 0;
        for (cpu, &ring_cells) in sizes.iter().enumerate() {
            states.store(cpu, field!(types::cpu_state, first_cell), first_cell);
            states.store(cpu, field!(types::cpu_state, ring_cells), ring_cells);
            lanes.push(Lane {
                cpu: Cpu(cpu as u16),
                first_cell: first_cell.into(),
                ring_cells: ring_cells.into(),
                ..Lane::default()
            });
            first_cell += ring_cells;
        }
        Ok(Self {
            states,
            cells,
            lanes,
            samples: VecDeque::new(),
            others: VecDeque::new(),
            released_until: Timestamp::default(),
        })
    }

    /// The size of the smallest ring that has had an event, as a share of the full size.
    pub fn smallest_in_use(&self) -> f64 {
        let in_use = self.lanes.iter().filter(|lane| lane.head > 0);
        let full_cells = FULL_RING_BYTES / size_of::<types::event>();
        in_use.map(|lane| lane.ring_cells as f64 / full_cells as f64).fold(1.0, f64::min)
    }

    pub fn lost_events(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.lost_events).sum()
    }

    /// All events up to here have been seen.
    pub fn complete_until(&self) -> Timestamp {
        self.lanes.iter().map(|lane| lane.complete_until).min().unwrap_or(Timestamp::MAX)
    }

    /// How many events wait for their release outside the rings.
    pub fn spilled(&self) -> usize {
        self.lanes.iter().map(|lane| lane.spilled.len()).sum()
    }

    /// For each CPU, the thread that its first unreleased switch takes off it.
    pub fn first_to_leave(&mut self, describer: &mut Describer) -> impl Iterator<Item = Tid> {
        self.lanes.iter_mut().for_each(|lane| lane.spill(&self.cells, describer));
        self.lanes.iter().filter_map(|lane| {
            lane.spilled.iter().find_map(|event| match &event.kind {
                EventKind::Switch(switch) => Some(switch.prev),
                _ => None,
            })
        })
    }

    /// The threads whose first unreleased event puts them on a CPU. Nothing has woken them since.
    pub fn first_seen_entering(&mut self, describer: &mut Describer) -> FxHashSet<Tid> {
        self.lanes.iter_mut().for_each(|lane| lane.spill(&self.cells, describer));
        let mut events: Vec<&Event> = self.lanes.iter().flat_map(|lane| &lane.spilled).collect();
        events.sort_by_key(|event| event.time);
        let (mut seen, mut entering) = (FxHashSet::default(), FxHashSet::default());
        for event in events {
            match &event.kind {
                EventKind::Wake(wake) => _ = seen.insert(wake.tid),
                EventKind::Switch(switch) => {
                    seen.insert(switch.prev);
                    entering.extend(seen.insert(switch.next).then_some(switch.next));
                }
                _ => {}
            }
        }
        entering
    }

    pub fn shrink_queues(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.spilled.shrink_to_fit());
        self.samples.shrink_to_fit();
        self.others.shrink_to_fit();
    }

    /// Looks for new events and makes room for more. Returns the largest share of a ring, from 0
    /// to 1, that the new ones have taken.
    pub fn poll(&mut self, describer: &mut Describer) -> f64 {
        let settled = now() - SETTLING;
        for (cpu, lane) in self.lanes.iter_mut().enumerate() {
            lane.announcements = self.states.load(cpu, field!(types::cpu_state, announcements));
            if self.states.load(cpu, field!(types::cpu_state, in_hook)) == 0 {
                lane.complete_until = lane.complete_until.max(settled);
            }
        }
        fence(Ordering::Acquire);
        let mut fullest: f64 = 0.0;
        for (cpu, lane) in self.lanes.iter_mut().enumerate() {
            let head = self.states.load(cpu, field!(types::cpu_state, head));
            fullest = fullest.max((head - lane.head) as f64 / lane.ring_cells as f64);
            lane.head = head;
        }
        if !cfg!(target_arch = "x86_64") {
            // BPF on 5.10 has no store barrier. The hook's run-queue unlock is one, and soon follows.
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        fence(Ordering::Acquire);
        (0..self.lanes.len()).for_each(|cpu| self.make_room(cpu, settled, describer));
        fullest
    }

    /// Finds the last events of a window that is closed.
    pub fn finish(&mut self, end: Timestamp, describer: &mut Describer) {
        self.poll(describer);
        while self.complete_until() < end {
            std::thread::sleep(SETTLING.into());
            self.poll(describer);
        }
        self.lanes.iter_mut().for_each(|lane| lane.complete_until = Timestamp::MAX);
    }

    /// The kernel hears of room only here. Otherwise a loss could lie between any two cells.
    fn make_room(&mut self, cpu: usize, settled: Timestamp, describer: &mut Describer) {
        let (lane, states) = (&mut self.lanes[cpu], &self.states);
        let free_and_count_lost = |lane: &Lane| {
            fence(Ordering::Release);
            states.store(cpu, field!(types::cpu_state, tail), lane.tail);
            states.load(cpu, field!(types::cpu_state, lost_events))
        };
        let is_crowded = lane.head - lane.tail > lane.ring_cells / KEPT_ONE_IN;
        // A new thread's cgroup has to be looked up while it exists.
        let has_new_thread = lane.announcements != lane.spilled_announcements;
        let was_in_hook = lane.complete_until < settled;
        if !(is_crowded || has_new_thread || was_in_hook)
            && free_and_count_lost(lane) == lane.lost_events
        {
            return;
        }

        lane.spill(&self.cells, describer);
        // Nothing is lost from here on, and what was lost came after the last cell.
        let lost = free_and_count_lost(lane);
        if lost > lane.lost_events {
            let until = Timestamp(states.load(cpu, field!(types::cpu_state, lost_until)));
            let kind = EventKind::Loss { events: lost - lane.lost_events, until };
            lane.spilled.push_back(Event { time: lane.latest, cpu: lane.cpu, kind });
            lane.lost_events = lost;
        }
    }

    /// They must be in order. Each is released after the events of its time.
    pub fn add_samples(&mut self, samples: Vec<Event>) {
        self.samples.extend(samples);
    }

    /// Adds events that come from no ring. One that is too late for its time gets a later one.
    pub fn add_others(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            let time = event.time.max(self.released_until);
            let place = self.others.partition_point(|other| other.time <= time);
            self.others.insert(place, Event { time, ..event });
        }
    }

    /// Moves at most `limit` of the events up to a time into `events`, in order. Returns the time
    /// of the first that it had to leave.
    pub fn release(
        &mut self,
        until: Timestamp,
        limit: usize,
        describer: &mut Describer,
        events: &mut Vec<Event>,
    ) -> Option<Timestamp> {
        // Each call looks at every lane.
        let limit = limit.max(self.lanes.len());
        let first_left = merge(&mut Release { rings: self, describer, events }, until, limit);
        self.released_until = events.last().map_or(self.released_until, |event| event.time);
        first_left
    }
}

/// Numbered queues, each in time order.
trait Queues {
    fn count(&self) -> usize;
    fn front(&self, index: usize) -> Option<Timestamp>;
    /// Passes on the front of a queue, whose time is given.
    fn take(&mut self, index: usize, time: Timestamp);
}

/// The lanes, then the samples, and last the others.
struct Release<'a> {
    rings: &'a mut Rings,
    describer: &'a mut Describer,
    events: &'a mut Vec<Event>,
}

impl Queues for Release<'_> {
    fn count(&self) -> usize {
        self.rings.lanes.len() + 2
    }

    fn front(&self, index: usize) -> Option<Timestamp> {
        let first = |queue: &VecDeque<Event>| queue.front().map(|event| event.time);
        match self.rings.lanes.get(index) {
            Some(lane) => first(&lane.spilled).or_else(|| lane.oldest_in_ring(&self.rings.cells)),
            None if index == self.rings.lanes.len() => first(&self.rings.samples),
            None => first(&self.rings.others),
        }
    }

    fn take(&mut self, index: usize, time: Timestamp) {
        let Rings { lanes, cells, samples, others, .. } = self.rings;
        let is_samples = index == lanes.len();
        match lanes.get_mut(index) {
            Some(lane) if lane.spilled.is_empty() => {
                let cpu = lane.cpu;
                Event::append(self.events, time, cpu, || lane.decode_next(cells, self.describer));
            }
            Some(lane) => self.events.extend(lane.spilled.pop_front()),
            None if is_samples => self.events.extend(samples.pop_front()),
            None => self.events.extend(others.pop_front()),
        }
    }
}

/// Of events with one time, those of an earlier queue come first.
fn merge(queues: &mut impl Queues, until: Timestamp, mut room: usize) -> Option<Timestamp> {
    let mut fronts: BinaryHeap<_> = (0..queues.count())
        .filter_map(|index| Some(Reverse((queues.front(index)?, index))))
        .collect();
    while let Some(mut first) = fronts.peek_mut() {
        let Reverse((time, index)) = *first;
        if time > until {
            break;
        }
        if room == 0 {
            return Some(time);
        }
        queues.take(index, time);
        room -= 1;
        match queues.front(index) {
            Some(next) => *first = Reverse((next, index)),
            None => _ = PeekMut::pop(first),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Times {
        queues: [VecDeque<u64>; 2],
        taken: Vec<(u64, usize)>,
    }

    impl Queues for Times {
        fn count(&self) -> usize {
            self.queues.len()
        }

        fn front(&self, index: usize) -> Option<Timestamp> {
            self.queues[index].front().copied().map(Timestamp)
        }

        fn take(&mut self, index: usize, time: Timestamp) {
            assert_eq!(self.queues[index].pop_front(), Some(time.0));
            self.taken.push((time.0, index));
        }
    }

    #[test]
    fn a_later_queue_yields_at_a_tie_and_the_future_stays_queued() {
        let mut times = Times { queues: [[2, 2, 5, 6].into(), [1, 2, 5].into()], taken: vec![] };
        let left = [2, 3, 1].map(|room| merge(&mut times, Timestamp(5), room));
        assert_eq!(left, [Some(Timestamp(2)), Some(Timestamp(5)), None]);
        assert_eq!(times.taken, [(1, 1), (2, 0), (2, 0), (2, 1), (5, 0), (5, 1)]);
        assert_eq!(times.queues.map(|queue| queue.len()), [1, 0]);
    }
}
