//! Sweeps over the goroutines of one process.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::all_goroutines::AllGoroutines;
use super::code::Code;
use super::goroutine::Goroutine;
use super::holders::{Contended, Evidence, Search};
use super::layout::Layout;
use super::pauses::Pauses;
use super::program::Program;
use super::reading::Reading;
use super::roles::Role;
use super::selection::Selection;
use super::stack::{Frame, Frames};
use super::sweep::{Coverage, Sweep};
use super::types::Types;
use super::waits::Awaited;
use crate::model::{Nanos, TaskState, Timestamp};
use crate::symbols::Memory;

/// Holders are sought for this many locks and channels, which are those with the most waiters.
const MAX_CONTENDED: usize = 8;
/// What has had waiters is likely to have them again within this time.
const CONTENTION_MEMORY: Nanos = Nanos::millis(500);
/// An on-CPU sample tells where a holder runs for this long.
const SAMPLE_MEMORY: Nanos = Nanos::millis(100);

pub struct Reader {
    code: Code,
    layout: Layout,
    all: AllGoroutines,
    pauses: Option<Pauses>,
    selection: Selection,
    /// What the last sweep found at each place in the list that it watched.
    readings: FxHashMap<usize, Option<Arc<Reading>>>,
    /// What has had waiters lately, with the time when it last had.
    contended: Vec<(Timestamp, Contended)>,
    /// The stack of a running goroutine cannot be read from here. These are the latest on-CPU
    /// samples that were of a holder, with the time of the sweep before each.
    running_holders: FxHashMap<Awaited, (Timestamp, Frames)>,
    last_sweep: Timestamp,
    /// The length of the runtime's list, which includes the goroutines that have ended.
    pub listed: usize,
}

impl Reader {
    /// It fails for a program that has not yet started its runtime, too.
    pub fn new(program: Box<dyn Program>, memory: &dyn Memory) -> Option<Self> {
        let layout = Layout::read(&Types::new(memory, program.type_tables()?, program.bias())?)?;
        let code = Code::new(program);
        let mut reader = Self {
            all: AllGoroutines::find(memory, &layout.goroutine, &code)?,
            pauses: Pauses::find(memory, &code),
            code,
            layout,
            selection: Selection::default(),
            readings: FxHashMap::default(),
            contended: Vec::new(),
            running_holders: FxHashMap::default(),
            last_sweep: Timestamp(0),
            listed: 0,
        };
        reader.all.update(memory, &reader.layout.goroutine)?;
        for _ in 0..Selection::parts_at_start(reader.all.len()) {
            reader.survey(memory);
        }
        Some(reader)
    }

    fn survey(&mut self, memory: &dyn Memory) {
        let part = self.selection.next_survey(self.all.len());
        self.selection.add_survey(&self.all.read(memory, &self.layout.goroutine, part));
    }

    pub fn sees_pauses(&self) -> bool {
        self.pauses.is_some()
    }

    pub fn take_pauses(&mut self, memory: &dyn Memory) -> Vec<Nanos> {
        self.pauses.as_mut().and_then(|pauses| pauses.take_new(memory)).unwrap_or_default()
    }

    /// `memory` must keep no cache. Returns `None` if the process cannot be read any more.
    pub fn sweep(&mut self, memory: &dyn Memory, now: Timestamp, random: u64) -> Option<Sweep> {
        self.listed = self.all.update(memory, &self.layout.goroutine)?;
        self.survey(memory);
        let choice = self.selection.choose(self.all.len(), random);

        let mut earlier = std::mem::take(&mut self.readings);
        let mut watched = self.all.read(memory, &self.layout.goroutine, choice.watched.into_iter());
        watched.sort_unstable_by_key(|(index, _)| *index);
        let mut sweep = Sweep::default();
        let mut all = Vec::new();
        for (index, goroutine) in watched {
            let last = earlier.remove(&index);
            let coverage = if last.is_some() { Coverage::Watched } else { Coverage::NewlyWatched };
            let unchanged = last.flatten().filter(|last| last.still_holds_for(&goroutine));
            let reading = unchanged.or_else(|| self.read(memory, goroutine, now));
            self.readings.insert(index, reading.clone());
            if let Some(reading) = reading {
                sweep.add(&self.code, &reading, coverage);
                all.push(reading);
            }
        }
        for (_, goroutine) in
            self.all.read(memory, &self.layout.goroutine, choice.crowd.into_iter())
        {
            if let Some(reading) = self.read(memory, goroutine, now) {
                sweep.add(&self.code, &reading, Coverage::OneOf(choice.stride as u32));
                all.push(reading);
            }
        }
        self.last_sweep = now;
        self.add_holders(&mut sweep, memory, &all);
        Some(sweep)
    }

    fn read(
        &mut self,
        memory: &dyn Memory,
        goroutine: Goroutine,
        now: Timestamp,
    ) -> Option<Arc<Reading>> {
        Reading::take(memory, &self.layout, &mut self.code, goroutine, now).map(Arc::new)
    }

    fn add_holders(&mut self, sweep: &mut Sweep, memory: &dyn Memory, all: &[Arc<Reading>]) {
        let now = self.last_sweep;
        self.running_holders.retain(|_, (time, _)| now - *time <= SAMPLE_MEMORY);
        let mut remembered = Vec::new();
        for contended in self.most_contended(all) {
            match contended.holders(&mut self.code, memory, all.iter()) {
                Some(holders) => {
                    let is_identified = holders.evidence == Evidence::Address;
                    for reading in holders.readings {
                        sweep.add_holder(&self.code, &contended.awaited, reading, is_identified);
                    }
                }
                None => self.add_running_holder(sweep, &contended.awaited, all),
            }
            self.contended.retain(|(_, earlier)| earlier.awaited != contended.awaited);
            remembered.push((now, contended));
        }
        remembered.append(&mut self.contended);
        remembered.retain(|(time, _)| now - *time <= CONTENTION_MEMORY);
        remembered.truncate(MAX_CONTENDED);
        self.contended = remembered;
    }

    /// It is a goroutine that is running now, and that began in the same function as the sampled one.
    fn add_running_holder(&self, sweep: &mut Sweep, of: &Awaited, all: &[Arc<Reading>]) {
        let Some((_, frames)) = self.running_holders.get(of) else { return };
        let [.., entry, _] = &frames.list[..] else { return };
        let alike = all.iter().filter(|reading| {
            let start = self.code.link_address(reading.goroutine.entry);
            reading.wait.state == TaskState::Running && start == entry.function.outline.code.start
        });
        let was_sampled = |reading: &Reading| {
            (reading.goroutine.stack_low..reading.goroutine.stack_high).contains(&entry.sp)
        };
        if let Some(running) = alike.max_by_key(|reading| was_sampled(reading)) {
            sweep.add_running_holder(&self.code, of, running, frames, was_sampled(running));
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
        // Among equals, those that have just come go before those that have leaked.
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
        for (_, contended) in &self.contended {
            if contended.evidence(&mut self.code, search, &frames.list).is_some() {
                self.running_holders
                    .insert(contended.awaited.clone(), (self.last_sweep, frames.clone()));
            }
        }
    }
}
