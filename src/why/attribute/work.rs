//! Divides each thread's time into parts, and into busy periods.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::parts::{Block, Part, PartTimes, PartTotals};
use super::periods::{Edge, OpenPeriod, PeriodKey, PeriodOwner, Periods};
use crate::model::{
    Activity, Descriptor, FileKind, Nanos, Polls, Stack, Stolen, Timestamp, Window,
};
use crate::why::classify::{self, WaitReason};
use crate::why::stats::{SampledTime, Samples, TopK};
use crate::why::timeline::{Purpose, RunSample, SiteId, ThreadKey, Timeline, Wait};

/// A period with this much running has a [`Part::LongRun`].
const LONG_RUN: Nanos = Nanos::millis(10);
/// A poll that is told, and then blocks this soon, has begun no iteration.
const POLL_ENTRY: Nanos = Nanos::micros(100);
/// Past this many kinds of wait or of period, further ones get no totals of their own.
const MAX_KEYS: usize = 16_384;

/// On-CPU samples by stack. Each counts as one nanosecond.
pub type RunStacks = TopK<Arc<Stack>, 512>;

/// One thread's part of the account. Its time on a CPU and in its queues is known from the timeline.
#[derive(Clone, Debug)]
pub struct ThreadWork {
    pub parts: PartTimes,
    pub samples: RunStacks,
    /// Those of the samples that fell in a [`Part::LongRun`].
    pub long_run_samples: RunStacks,
    /// It has called the poll of an event loop without blocking there.
    pub has_polled: bool,
    period: OpenPeriod,
    last_site: Option<SiteId>,
    /// The epoll in which it was last at home.
    home_epoll: Option<Descriptor>,
}

/// A period in which a thread did little else than run.
#[derive(Clone, Debug)]
pub struct LongRun {
    pub thread: ThreadKey,
    pub window: Window,
    pub running: Nanos,
}

#[derive(Clone, Debug)]
pub struct WorkTotals {
    pub threads: FxHashMap<ThreadKey, Box<ThreadWork>>,
    pub parts: FxHashMap<Part, Box<PartTotals>>,
    pub periods: FxHashMap<PeriodKey, Periods>,
    /// These have ended since they were last taken.
    pub long_runs: Vec<LongRun>,
    start: Timestamp,
}

impl WorkTotals {
    pub fn new(start: Timestamp) -> Self {
        Self {
            threads: FxHashMap::default(),
            parts: FxHashMap::default(),
            periods: FxHashMap::default(),
            long_runs: Vec::new(),
            start,
        }
    }

    fn of(&mut self, thread: &ThreadKey) -> &mut ThreadWork {
        if !self.threads.contains_key(thread) {
            self.threads.insert(thread.clone(), Box::new(ThreadWork::new(self.start)));
        }
        self.threads.get_mut(thread).expect("it has just been inserted")
    }

    /// Adds the run before a wait, and then the wait. `reason` is that of its blocked part.
    pub fn add_wait(
        &mut self,
        timeline: &Timeline,
        thread: &ThreadKey,
        wait: &Wait,
        reason: Option<WaitReason>,
    ) {
        let site = timeline.sites.get(wait.state.site);
        let block = site.map(|site| Block {
            site: site.id,
            peer: wait.state.blocked_on.object.filter(|_| wait.state.activity == Activity::Sleep),
        });
        let purpose = site.map_or(Purpose::Undecided, |site| site.purpose);
        let home = block.filter(|_| purpose.is_idle());

        if wait.is_birth {
            self.of(thread).period.restart(Edge::Life, wait.window.start);
        } else if wait.clipped.start
            || (wait.state.activity == Activity::Unknown && wait.ready > wait.window.start)
        {
            // What came before is outside the window, or is lost.
            self.of(thread).period.restart(Edge::Window, wait.window.start);
        }
        if let Some(home) = home {
            self.end_period(timeline, thread, Edge::Home(home.site), wait.window.start, 1);
        }
        let work = self.of(thread);
        work.period.run_until(wait.window.start);
        if let Some(block) = block {
            let paused = classify::time_in_runtime_pause(timeline, wait);
            for (part, time) in
                [(Part::Paused, paused), (Part::Blocked(block), wait.blocked - paused)]
            {
                work.parts.add(part, time);
                work.period.parts.add(part, time);
            }
            work.last_site = Some(block.site);
        }
        work.period.window.end = wait.ready;
        if let Some(home) = home {
            work.period.restart(Edge::Home(home.site), wait.ready);
            work.home_epoll =
                wait.file.filter(|file| file.kind == FileKind::Epoll).map(|file| file.descriptor);
        }
        work.period.add(Part::Queued(wait.queued_as), wait.queued_window().length());

        if let Some(block) = block {
            self.add_to_part(timeline, thread, wait, block, purpose, reason);
        }
    }

    fn add_to_part(
        &mut self,
        timeline: &Timeline,
        thread: &ThreadKey,
        wait: &Wait,
        block: Block,
        purpose: Purpose,
        reason: Option<WaitReason>,
    ) {
        let is_in_epoll = wait.file.is_some_and(|file| file.kind == FileKind::Epoll);
        let answer = wait
            .arrival
            .filter(|arrival| arrival.is_answer && is_in_epoll && purpose != Purpose::Working);
        if let Some(answer) = answer {
            let span = Window::new((wait.ready - answer.since_sent).max(self.start), wait.ready);
            self.of(thread).parts.add(Part::Answer(block), span.length());
            if let Some(totals) = self.totals_of(Part::Answer(block)) {
                totals.add(wait, span);
                totals.blame_waker(timeline, thread.tid, wait, span);
            }
        }
        if let Some(totals) = self.totals_of(Part::Blocked(block)) {
            totals.add(wait, wait.blocked_window());
            if !purpose.is_idle() && reason.is_some_and(WaitReason::is_explained_by_waker) {
                totals.blame_waker(timeline, thread.tid, wait, wait.blocked_window());
            }
        }
    }

    fn totals_of(&mut self, part: Part) -> Option<&mut PartTotals> {
        let has_room = self.parts.len() < MAX_KEYS || self.parts.contains_key(&part);
        let new = || Box::new(PartTotals::new(self.start));
        has_room.then(|| &mut **self.parts.entry(part).or_insert_with(new))
    }

    /// An event loop's period is one iteration, whether or not its poll blocks.
    pub fn add_polls(
        &mut self,
        timeline: &Timeline,
        thread: &ThreadKey,
        polls: &Polls,
        now: Timestamp,
    ) {
        let work = self.of(thread);
        if work.home_epoll.is_some_and(|home| home != polls.descriptor) {
            return;
        }
        work.has_polled |= polls.untold > 0;
        let Some(previous) = polls.previous else {
            return work.period.restart(Edge::Poll, now);
        };
        if polls.untold == 0 && previous > work.period.window.start + LONG_RUN {
            // Polls were not counted before then.
            work.period.window.start = previous;
        }
        if polls.untold > 0 && previous >= work.period.window.end {
            self.end_period(timeline, thread, Edge::Poll, previous, polls.untold.into());
            self.of(thread).period.restart(Edge::Poll, previous);
        }
        self.end_period(timeline, thread, Edge::Poll, now, 1);
        self.of(thread).period.restart(Edge::Poll, now);
    }

    pub fn add_sample(&mut self, thread: &ThreadKey, sample: &RunSample) {
        self.of(thread).samples.add(Arc::clone(&sample.stack), one(sample));
    }

    pub fn add_stolen(&mut self, thread: &ThreadKey, stolen: &Stolen) {
        let work = self.of(thread);
        for (part, time) in [
            (Part::StolenByHypervisor, stolen.by_hypervisor),
            (Part::StolenByInterrupts, stolen.by_interrupts),
        ] {
            work.parts.add(part, time);
            work.period.stolen.add(part, time);
        }
    }

    /// Ends a thread's last period, as the thread or the window has ended.
    pub fn end_last_period(
        &mut self,
        timeline: &Timeline,
        thread: &ThreadKey,
        edge: Edge,
        time: Timestamp,
    ) {
        if self.threads.contains_key(thread) {
            self.end_period(timeline, thread, edge, time, 1);
            self.of(thread).period.restart(Edge::Window, Timestamp::MAX);
        }
    }

    /// Ends what stands for `count` equal periods.
    fn end_period(
        &mut self,
        timeline: &Timeline,
        thread: &ThreadKey,
        end: Edge,
        time: Timestamp,
        count: u64,
    ) {
        let Some(work) = self.threads.get_mut(thread) else { return };
        let period = &mut work.period;
        period.run_until(time);
        let length = period.window.length();
        if length == Nanos::ZERO
            || (period.start == Edge::Poll && end != Edge::Poll && length < POLL_ENTRY)
        {
            return;
        }

        let running = period.parts.of(Part::Running);
        let is_whole = period.start != Edge::Window && end != Edge::Window;
        if is_whole && count == 1 && running >= LONG_RUN {
            period.parts.remove(Part::Running, running);
            period.parts.add(Part::LongRun, running);
            work.parts.add(Part::LongRun, running);
            for sample in timeline.samples_of(thread.tid, period.window) {
                work.long_run_samples.add(Arc::clone(&sample.stack), one(sample));
            }
            // Unless its polls were counted, this may have been many iterations of a loop.
            if work.home_epoll.is_none() || end == Edge::Poll {
                self.long_runs.push(LongRun {
                    thread: thread.clone(),
                    window: period.window,
                    running,
                });
            }
        }

        let owner = match (period.start, end) {
            (Edge::Home(site), _) | (_, Edge::Home(site)) => PeriodOwner::Site(site),
            _ => work.last_site.map_or(PeriodOwner::Thread(thread.serial), PeriodOwner::Site),
        };
        let key = PeriodKey { owner, start: period.start, end };
        let is_worth_a_key = matches!(owner, PeriodOwner::Site(_)) || end == Edge::Poll;
        if is_worth_a_key && (self.periods.len() < MAX_KEYS || self.periods.contains_key(&key)) {
            self.periods.entry(key).or_default().add(period.window, count, &period.parts);
        }
    }
}

impl ThreadWork {
    fn new(start: Timestamp) -> Self {
        let period = OpenPeriod {
            start: Edge::Window,
            window: Window::new(start, start),
            parts: PartTimes::default(),
            stolen: PartTimes::default(),
        };
        Self {
            parts: PartTimes::default(),
            samples: TopK::default(),
            long_run_samples: TopK::default(),
            has_polled: false,
            period,
            last_site: None,
            home_epoll: None,
        }
    }
}

fn one(sample: &RunSample) -> SampledTime {
    SampledTime { time: Nanos(1), samples: Samples::one(sample.time) }
}
