//! Sweeps over the goroutines of one process.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::all_goroutines::AllGoroutines;
use super::code::Code;
use super::holders::{Contended, Evidence, Search};
use super::layout::Layout;
use super::pauses::Pauses;
use super::program::Program;
use super::reading::Reading;
use super::roles::Role;
use super::selection::Selection;
use super::stack::{Frame, Frames};
use super::sweep::Sweep;
use super::types::Types;
use super::waits::Awaited;
use crate::model::{Nanos, TaskState, Timestamp};
use crate::symbols::Memory;

/// Holders are sought for this many locks and channels, which are those with the most waiters.
const MAX_CONTENDED: usize = 8;

pub struct Reader {
    code: Code,
    layout: Layout,
    all: AllGoroutines,
    pauses: Option<Pauses>,
    selection: Selection,
    /// The last reading of each watched goroutine, by its place in the list.
    readings: FxHashMap<usize, Arc<Reading>>,
    /// What had waiters in the last sweep.
    contended: Vec<Contended>,
    /// The stack of a running goroutine cannot be read from here. These are the on-CPU samples,
    /// since the last sweep, that were of a holder.
    running_holders: FxHashMap<Awaited, Frames>,
    /// The length of the runtime's list, which includes the goroutines that have ended.
    pub listed: usize,
}

impl Reader {
    /// It fails for a program that has not yet started its runtime, too.
    pub fn new(program: Box<dyn Program>, memory: &dyn Memory) -> Option<Self> {
        let layout = Layout::read(&Types::new(memory, program.type_tables()?, program.bias())?)?;
        let code = Code::new(program);
        Some(Self {
            all: AllGoroutines::find(memory, &layout.goroutine, &code)?,
            pauses: Pauses::find(memory, &code),
            code,
            layout,
            selection: Selection::default(),
            readings: FxHashMap::default(),
            contended: Vec::new(),
            running_holders: FxHashMap::default(),
            listed: 0,
        })
    }

    pub fn sees_pauses(&self) -> bool {
        self.pauses.is_some()
    }

    pub fn take_pauses(&mut self, memory: &dyn Memory) -> Vec<Nanos> {
        self.pauses.as_mut().and_then(|pauses| pauses.take_new(memory)).unwrap_or_default()
    }

    /// `memory` must keep no cache. Returns `None` if the process cannot be read any more.
    pub fn sweep(&mut self, memory: &dyn Memory, now: Timestamp, random: u64) -> Option<Sweep> {
        let layout = &self.layout.goroutine;
        self.listed = self.all.update(memory, layout)?;
        let surveyed = self.selection.next_survey(self.all.len());
        self.selection.add_survey(&self.all.read(memory, layout, surveyed));
        let choice = self.selection.choose(self.all.len(), random);

        let mut earlier = std::mem::take(&mut self.readings);
        let mut watched = self.all.read(memory, layout, choice.watched.into_iter());
        watched.sort_unstable_by_key(|(index, _)| *index);
        let mut all = Vec::new();
        for (index, goroutine) in watched {
            let unchanged = earlier.remove(&index).filter(|last| last.still_holds_for(&goroutine));
            let mut take = || Reading::take(memory, &self.layout, &mut self.code, goroutine, now);
            let Some(reading) = unchanged.or_else(|| take().map(Arc::new)) else { continue };
            self.readings.insert(index, Arc::clone(&reading));
            all.push(reading);
        }
        let watched_count = all.len();
        for (_, goroutine) in self.all.read(memory, layout, choice.crowd.into_iter()) {
            let reading = Reading::take(memory, &self.layout, &mut self.code, goroutine, now);
            all.extend(reading.map(Arc::new));
        }

        let mut sweep = Sweep::default();
        for (position, reading) in all.iter().enumerate() {
            let stands_for = (position >= watched_count).then_some(choice.stride as u32);
            sweep.add(&self.code, reading, stands_for);
        }
        self.add_holders(&mut sweep, memory, &all);
        Some(sweep)
    }

    fn add_holders(&mut self, sweep: &mut Sweep, memory: &dyn Memory, all: &[Arc<Reading>]) {
        self.contended = self.most_contended(all);
        let running_holders = std::mem::take(&mut self.running_holders);
        let is_any_running = all.iter().any(|reading| reading.wait.state == TaskState::Running);
        for contended in &self.contended {
            let awaited = &contended.awaited;
            if let Some(holders) = contended.holders(&mut self.code, memory, all.iter()) {
                let is_identified = holders.evidence == Evidence::Address;
                for reading in holders.readings {
                    sweep.add_holder(&self.code, awaited, reading, is_identified);
                }
            } else if is_any_running
                && let Some(frames) = running_holders.get(awaited)
                && let [.., entry, _] = &frames.list[..]
                && let Some(entry) = self.code.entry_name(entry.function.outline.code.start)
            {
                sweep.add_running_holder(&self.code, awaited, entry, frames);
            }
        }
    }

    fn most_contended(&mut self, all: &[Arc<Reading>]) -> Vec<Contended> {
        let mut waiters = FxHashMap::<&Awaited, Vec<&Reading>>::default();
        for reading in all {
            if let Some(awaited) = &reading.wait.awaited {
                waiters.entry(awaited).or_default().push(reading);
            }
        }
        let mut queues: Vec<_> = waiters.into_iter().collect();
        // Goroutines that have leaked wait for ever, and must not crowd out those that have just come.
        queues.sort_by_key(|(_, waiters)| {
            Reverse((waiters.len(), waiters.iter().map(|waiter| waiter.time).max()))
        });
        let contended = (queues.iter())
            .filter_map(|(awaited, waiters)| Contended::new(&mut self.code, awaited, waiters));
        contended.take(MAX_CONTENDED).collect()
    }

    pub fn seeks_holders(&self) -> bool {
        !self.contended.is_empty()
    }

    /// Takes note of a thread's whole stack, as the link address and stack pointer of each frame.
    pub fn add_thread_sample(&mut self, calls: &[(u64, u64)], search: &Search) {
        let frames =
            calls.iter().filter_map(|&(address, sp)| Frame::at(&mut self.code, address, sp));
        let frames = Frames { list: frames.collect(), whole: true };
        // A sweep can read the stack of a goroutine that is in a system call.
        if frames.list.iter().any(|frame| frame.function.role == Role::SystemCall) {
            return;
        }
        for contended in &self.contended {
            if contended.evidence(&mut self.code, search, &frames.list).is_some() {
                self.running_holders.insert(contended.awaited.clone(), frames.clone());
            }
        }
    }
}
