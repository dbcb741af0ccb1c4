//! The one interface between the sources and the reports.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::{Capture, Contents, Cpu, Distribution, Event, Header, Metric, Nanos, Ready, Slice};
use super::{Target, ThreadTotals, Tid, Timestamp};

/// What a report needs. A live feed loads nothing else.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub target: Target,
    pub ready: Ready,
    pub totals: Option<TotalsRequest>,
    pub slices: Option<SliceFilter>,
    /// A file may have fewer kinds, or deliver more: its header tells.
    pub events: Contents,
    pub cpu_sampling: CpuSampling,
    /// A live feed yields the CPU between small batches, for an analysis that takes long.
    pub gives_way: bool,
    /// After the first burst, a live feed takes fewer stacks of waits.
    pub spares_stacks: bool,
    /// A live feed can stop its events for a while, at a small cost for each.
    pub can_pause: bool,
    /// Threads outside the target are traced too, as [`super::Role::Context`].
    pub context: bool,
    /// Threads come with their cgroups.
    pub cgroups: bool,
    /// In a file, these threads are targets too, even if it was recorded for others.
    pub extra_tids: Vec<Tid>,
}

impl Request {
    /// Whether it asks for any event, and so for the introduction of threads.
    pub fn streams(&self) -> bool {
        self.slices.is_some() || self.events != Contents::default() || self.takes_stacks()
    }

    pub fn takes_stacks(&self) -> bool {
        let samples_cpu = self.events.cpu_sample_interval.is_some();
        self.events.wait_samples || samples_cpu || self.cpu_sampling.event.is_some()
    }
}

/// How a live feed takes on-CPU samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuSampling {
    /// Is sampled instead of the CPU clock of [`Contents::cpu_sample_interval`].
    pub event: Option<SampledEvent>,
    /// Peeka's own threads are sampled too.
    pub own_threads: bool,
}

/// A perf event by the kernel's numbers, and the occurrences from one sample to the next.
#[derive(Clone, Copy, Debug)]
pub struct SampledEvent {
    pub kind: u32,
    pub config: u64,
    pub period: u64,
}

#[derive(Clone, Debug)]
pub struct TotalsRequest {
    pub distribution: Option<(Metric, Per)>,
    /// Only waits of these lengths add to a thread's off-CPU times.
    pub waits: RangeInclusive<Nanos>,
}

impl TotalsRequest {
    pub fn with(distribution: Option<(Metric, Per)>) -> Self {
        Self { distribution, waits: Nanos::ZERO..=Nanos::MAX }
    }
}

/// What a distribution is kept for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Thread,
    Cpu,
}

/// A threshold above zero passes no slice in which that time is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct SliceFilter {
    pub min_wait: Nanos,
    pub min_delay: Nanos,
}

impl SliceFilter {
    pub fn passes(&self, slice: &Slice) -> bool {
        slice.wait.unwrap_or_default() >= self.min_wait
            && slice.delay.unwrap_or_default() >= self.min_delay
    }
}

/// What a feed has delivered. Feeds append to it.
#[derive(Debug, Default)]
pub struct Batch {
    pub events: Vec<Event>,
    pub threads: Vec<ThreadTotals>,
    pub cpus: Vec<(Cpu, Distribution)>,
    /// A live feed has delivered every event up to then. Naming stacks can hold events back.
    pub complete_until: Timestamp,
}

impl Batch {
    pub fn clear(&mut self) {
        self.events.clear();
        self.threads.clear();
        self.cpus.clear();
    }
}

/// When a feed is worth polling again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    After(Nanos),
    /// The file has ended, or the live feed that was stopped.
    Never,
}

/// Which of the waits that are under way get a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenWaits {
    All,
    /// Those that have begun since the last time.
    New,
}

/// A running capture, or the replay of one.
pub trait Feed {
    fn header(&self) -> &Header;

    /// Delivers the next events, and the totals of threads that have exited. Never sleeps,
    /// but may [give way](Request::gives_way).
    fn poll(&mut self, batch: &mut Batch) -> Result<Next>;

    /// Delivers all totals up to now, and describes the time since the last checkpoint.
    fn checkpoint(&mut self, batch: &mut Batch) -> Result<Capture>;

    /// Delivers the events up to now. Returns samples of the waits that are still under way, for a
    /// report that cannot await their ends: their real samples follow. A file has none.
    fn open_waits(&mut self, _which: OpenWaits, _batch: &mut Batch) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }

    /// Ends a live capture's window. Polls then deliver what is left of it, until they say
    /// [`Next::Never`]. That takes less memory than leaving a backlog to [`Self::finish`].
    fn stop(&mut self) -> Result<()> {
        Ok(())
    }

    /// The last checkpoint: ends the capture, and delivers the remaining events too.
    fn finish(&mut self, batch: &mut Batch) -> Result<Capture>;
}
