//! What text, trace.dat and Perfetto traces share: their events may come in any order, and they do
//! not say what they lack.
//!
//! So a [`Collector`] takes in the whole trace and sorts it. The sorted events are looked through
//! for flaws, and only then does a [`Reader`] deliver the first. One trace thus gives one report,
//! whichever of these forms it has.

mod chain;
mod encoding;
mod pids;
mod store;

use std::iter::Peekable;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::flaws::Flaws;
use super::import::{Gaps, Importer, NAMESPACE_NOTICE, Occupants, Raw, RawKind, Tracepoint};
use super::sampling::{Survey, Unit};
use super::{BATCH_EVENTS, Source, Summary};
use crate::model::{Cpu, Event, Header, Stack, State};
use pids::Pids;
use store::{Pass, Sorted, Sorter};

const MAX_NAME_BYTES: usize = 128 << 20;

/// What single events tell about the trace as a whole.
#[derive(Default)]
pub struct Clues {
    /// The ids before an event are not those within it.
    pub in_namespace: bool,
    pub old_state_numbers: bool,
    pub overwritten: bool,
}

#[derive(Default)]
pub struct Collector {
    pub header: Header,
    pub summary: Summary,
    pub importer: Importer,
    pub clues: Clues,
    events: Sorter,
    gaps: Gaps,
    survey: Survey,
    breaks_as_written: chain::BreakCounter,
    has_events: bool,
}

impl Collector {
    /// `source` is the name of the format, for reports.
    pub fn new(source: &'static str) -> Self {
        Self { header: Header { source, ..Header::default() }, ..Self::default() }
    }

    /// Adds an event of the scheduler. Those of one CPU should come in time order.
    pub fn add(&mut self, raw: Raw) -> Result<()> {
        if let Some(tracepoint) = Tracepoint::of(raw.kind) {
            tracepoint.add_to(&mut self.header.contents);
        }
        self.header.contents.wait_samples |= raw.attachment.is_some();
        self.summary.end = self.summary.end.max(raw.time);
        self.breaks_as_written.add(&raw);
        self.has_events = true;
        if let Some(loss) = self.gaps.pass(raw.cpu, raw.time) {
            self.push(loss)?;
        }
        self.push(raw)
    }

    pub fn add_sample(&mut self, raw: Raw, unit: Unit) -> Result<()> {
        let RawKind::Sample { period } = raw.kind else { return Ok(()) };
        if !self.survey.add(unit, period, raw.current.tid, raw.cpu, raw.time) {
            return Ok(());
        }
        self.summary.end = self.summary.end.max(raw.time);
        self.push(raw)
    }

    /// Adds what is no event, and so has no bearing on the window.
    pub fn push(&mut self, raw: Raw) -> Result<()> {
        ensure!(
            self.importer.name_bytes() <= MAX_NAME_BYTES,
            "the names of its threads take over 128 MiB; cut it"
        );
        self.events.push(raw)
    }

    /// Events of this CPU are missing before the next that is added.
    pub fn lose(&mut self, cpu: Cpu, events: u64) {
        // This is how trace-cmd and Perfetto tell of overwritten events.
        self.clues.overwritten |= !self.gaps.has_begun(cpu);
        self.gaps.lose(cpu, events);
    }

    /// Ends the events of one set of buffers. Those of another may follow.
    pub fn end_buffers(&mut self) -> Result<()> {
        let mut gaps = std::mem::take(&mut self.gaps);
        for loss in gaps.close(self.summary.end) {
            self.push(loss)?;
        }
        Ok(())
    }

    pub fn has_scheduler_events(&self) -> bool {
        self.has_events
    }

    /// Call it after the last sample. Tells whether there are samples to report on.
    pub fn end_samples(&mut self) -> bool {
        self.importer.resampler = self.survey.conclude();
        let Some(resampler) = &self.importer.resampler else { return false };
        self.header.contents.cpu_sample_interval = Some(resampler.interval);
        self.summary.notices.extend(resampler.notice());
        true
    }

    /// The attachment of an event is the number of its stack, counting from 1.
    pub fn finish(mut self, stacks: Vec<Arc<Stack>>) -> Result<(Reader, Flaws)> {
        self.end_buffers()?;
        let sorted = self.events.finish()?;
        let first = sorted.pass().find(|raw| !raw.kind.is_description());
        let flaws = find_flaws(&sorted, &self.breaks_as_written, self.clues.overwritten);
        let pids = match self.clues.in_namespace {
            true => Pids::default(),
            false => Pids::among(sorted.pass()),
        };
        sorted.check()?;
        self.header.start = first.context("it has no events")?.time;
        if self.clues.in_namespace {
            self.summary.notices.push(NAMESPACE_NOTICE.into());
        }
        let reader = Reader {
            header: self.header,
            summary: self.summary,
            importer: self.importer,
            clues: self.clues,
            stacks,
            pids,
            occupants: Occupants::default(),
            unread: sorted.pass().peekable(),
            sorted,
        };
        Ok((reader, flaws?))
    }
}

fn find_flaws(sorted: &Sorted, as_written: &chain::BreakCounter, wrapped: bool) -> Result<Flaws> {
    let is_schedulers =
        |raw: &Raw| !raw.kind.is_description() && !matches!(raw.kind, RawKind::Sample { .. });
    let events = sorted.pass().filter(is_schedulers);
    let followed = chain::check(events.clone(), as_written)?;
    let mut flaws = Flaws::default();
    flaws.check_states(events.clone());
    // A filter leaves CPUs without events for as long as its threads are elsewhere.
    let has_all_cpus_events = followed.is_none();
    if let Some(followed) = followed {
        flaws.follow_only(followed);
    }
    if has_all_cpus_events || wrapped {
        flaws.check_cpus(events, wrapped);
    }
    Ok(flaws)
}

pub struct Reader {
    header: Header,
    summary: Summary,
    importer: Importer,
    clues: Clues,
    stacks: Vec<Arc<Stack>>,
    pids: Pids,
    occupants: Occupants,
    sorted: Sorted,
    unread: Peekable<Pass>,
}

impl Source for Reader {
    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        for mut raw in self.unread.by_ref().take(BATCH_EVENTS) {
            if self.clues.old_state_numbers && raw.kind == RawKind::Switch(State::Parked) {
                raw.kind = RawKind::Switch(State::Dead);
            }
            if self.clues.in_namespace {
                self.occupants.replace_current(&mut raw);
            } else {
                self.pids.complete(&mut raw);
            }
            let stack = raw.attachment.and_then(|it| self.stacks.get(it.number() as usize - 1));
            self.importer.convert(&raw, stack.cloned(), events);
        }
        let more = self.unread.peek().is_some();
        self.sorted.check()?;
        Ok(more)
    }

    fn summary(&self) -> Summary {
        self.summary.clone()
    }
}
