//! Sorts any number of events in bounded memory, and then reads them as often as is needed.
//!
//! Events that do not fit in memory go to a temporary file, in sorted runs. If the runs overlap in
//! time, they are merged into a second file. Events of the same time stay in the order they came.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::encoding::{EVENT_BYTES, decode, encode};
use crate::model::Window;
use crate::trace::import::Raw;

const EVENTS_PER_RUN: usize = 1 << 19;
const MAX_EVENTS: usize = 1 << 26;
/// Events are read and written so many at a time.
const EVENTS_PER_BLOCK: usize = 1024;

const NO_ROOM: &str = "a large trace is sorted in $TMPDIR, and that has failed; set TMPDIR to a \
                       directory with more room, or cut the trace";

pub struct Sorter {
    events_per_run: usize,
    held: Vec<Raw>,
    file: Option<EventFile>,
    runs: Vec<Run>,
}

struct Run {
    /// Where its events are in the file.
    indexes: Range<usize>,
    times: Window,
}

impl Default for Sorter {
    fn default() -> Self {
        Self { events_per_run: EVENTS_PER_RUN, held: Vec::new(), file: None, runs: Vec::new() }
    }
}

impl Sorter {
    pub fn push(&mut self, raw: Raw) -> Result<()> {
        if self.held.len() == self.events_per_run {
            self.write_run()?;
            self.check_runs()?;
        }
        self.held.push(raw);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.file.is_none() {
            self.held.sort_by_key(|raw| raw.time);
            return Ok(Sorted::new(Place::Memory(self.held)));
        }
        self.write_run()?;
        drop(self.held);
        let file = self.file.context(NO_ROOM)?;
        let runs_in_file = Sorted::new(file.into_place().context(NO_ROOM)?);
        if self.runs.windows(2).all(|pair| pair[0].times.end <= pair[1].times.start) {
            return Ok(runs_in_file);
        }
        let merged = merge(&runs_in_file, &self.runs).context(NO_ROOM)?;
        runs_in_file.check()?;
        Ok(Sorted::new(merged))
    }

    fn write_run(&mut self) -> Result<()> {
        self.held.sort_by_key(|raw| raw.time);
        let (Some(first), Some(last)) = (self.held.first(), self.held.last()) else {
            return Ok(());
        };
        let times = Window::new(first.time, last.time);
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(EventFile::create().context(NO_ROOM)?),
        };
        let start = file.count;
        for raw in self.held.drain(..) {
            file.push(&raw).context(NO_ROOM)?;
        }
        self.runs.push(Run { indexes: start..file.count, times });
        Ok(())
    }

    fn check_runs(&self) -> Result<()> {
        ensure!(
            self.runs.len() * self.events_per_run < MAX_EVENTS,
            "a trace that must be sorted may have {MAX_EVENTS} events; cut it, or record with \
             `peeka sched record` or perf"
        );
        if let [.., earlier, later] = &self.runs[..] {
            ensure!(
                earlier.times != later.times,
                "it repeats the same times over and over; give one trace, once"
            );
        }
        Ok(())
    }
}

fn merge(events: &Sorted, runs: &[Run]) -> io::Result<Place> {
    let mut merged = EventFile::create()?;
    let mut passes: Vec<_> =
        runs.iter().map(|run| events.pass_over(run.indexes.clone()).peekable()).collect();
    // Of two events with the same time, that of the earlier run comes first.
    let mut next_times = BinaryHeap::new();
    for (run, pass) in passes.iter_mut().enumerate() {
        next_times.extend(pass.peek().map(|raw| Reverse((raw.time, run))));
    }
    while let Some(Reverse((_, run))) = next_times.pop() {
        if let Some(raw) = passes[run].next() {
            merged.push(&raw)?;
        }
        next_times.extend(passes[run].peek().map(|raw| Reverse((raw.time, run))));
    }
    merged.into_place()
}

/// A temporary file that is being written.
struct EventFile {
    file: File,
    block: Vec<u8>,
    count: usize,
}

impl EventFile {
    fn create() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, block: Vec::new(), count: 0 })
    }

    fn push(&mut self, raw: &Raw) -> io::Result<()> {
        encode(raw, &mut self.block);
        self.count += 1;
        if self.block.len() >= EVENTS_PER_BLOCK * EVENT_BYTES {
            self.file.write_all(&self.block)?;
            self.block.clear();
        }
        Ok(())
    }

    fn into_place(mut self) -> io::Result<Place> {
        self.file.write_all(&self.block)?;
        Ok(Place::File { file: self.file, count: self.count })
    }
}

enum Place {
    Memory(Vec<Raw>),
    File { file: File, count: usize },
}

/// Events in time order. A copy shares them.
#[derive(Clone)]
pub struct Sorted {
    place: Rc<Place>,
    /// What has ended a pass early.
    failure: Rc<Cell<Option<io::Error>>>,
}

impl Sorted {
    fn new(place: Place) -> Self {
        Self { place: Rc::new(place), failure: Rc::default() }
    }

    /// Goes through all the events. Call [`Self::check`] before trusting that it has.
    pub fn pass(&self) -> Pass {
        let count = match &*self.place {
            Place::Memory(events) => events.len(),
            Place::File { count, .. } => *count,
        };
        self.pass_over(0..count)
    }

    /// Fails if a pass has ended early.
    pub fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err).context(NO_ROOM)
    }

    fn pass_over(&self, indexes: Range<usize>) -> Pass {
        Pass { events: self.clone(), unread: indexes, block: Vec::new(), taken: 0 }
    }
}

#[derive(Clone)]
pub struct Pass {
    events: Sorted,
    unread: Range<usize>,
    block: Vec<u8>,
    /// The bytes of the block that have been decoded.
    taken: usize,
}

impl Iterator for Pass {
    type Item = Raw;

    #[inline]
    fn next(&mut self) -> Option<Raw> {
        let index = self.unread.next()?;
        let file = match &*self.events.place {
            Place::Memory(events) => return events.get(index).copied(),
            Place::File { file, .. } => file,
        };
        if self.taken == self.block.len() {
            let count = EVENTS_PER_BLOCK.min(self.unread.end - index);
            self.block.resize(count * EVENT_BYTES, 0);
            self.taken = 0;
            if let Err(error) = file.read_exact_at(&mut self.block, (index * EVENT_BYTES) as u64) {
                self.events.failure.set(Some(error));
                self.unread = 0..0;
                return None;
            }
        }
        let raw = decode(&self.block[self.taken..][..EVENT_BYTES]);
        self.taken += EVENT_BYTES;
        if raw.is_none() {
            self.events.failure.set(Some(io::ErrorKind::InvalidData.into()));
        }
        raw
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cpu, Tid, Timestamp};
    use crate::trace::import::{RawKind, Task};

    fn numbered(number: i32, time: u64) -> Raw {
        Raw::about(Task::unnamed(Tid(number)), Timestamp(time), Cpu(0), RawKind::Fork)
    }

    #[test]
    fn runs_in_a_file_come_back_as_from_a_stable_sort() {
        for time_of in [|n: u64| n / 3, |n: u64| n * 7_919 % 1_009 + n / 100] {
            let mut events: Vec<_> = (0..9_000).map(|n| numbered(n, time_of(n as u64))).collect();
            let mut sorter = Sorter { events_per_run: 2_500, ..Sorter::default() };
            for raw in &events {
                sorter.push(*raw).unwrap();
            }
            let sorted = sorter.finish().unwrap();
            assert!(matches!(*sorted.place, Place::File { .. }));
            events.sort_by_key(|raw| raw.time);
            assert_eq!(sorted.pass().collect::<Vec<_>>(), events);
        }
    }

    #[test]
    fn endless_repetition_is_refused_after_two_runs() {
        let mut sorter = Sorter { events_per_run: 100, ..Sorter::default() };
        let refused = (0..1_000).position(|n| sorter.push(numbered(1, n % 7)).is_err());
        assert_eq!(refused, Some(200));
    }
}
