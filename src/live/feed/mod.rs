//! A running capture.

mod listings;
mod programs;
mod recovery;

use anyhow::Result;
use rustc_hash::FxHashMap;

use self::listings::copy_watch_lists;
use self::programs::{Admit, Programs};
use super::Options;
use super::bpf::abi::types;
use super::bpf::kernel::Kernel;
use super::bpf::shared::read_global;
use super::events::futexes::Futexes;
use super::events::identity::Describer;
use super::events::rings::{Rings, SETTLING};
use super::host::{self, BlindSpots, now};
use super::host::{heap, privilege, targets};
use super::inspect::Inspector;
use super::pacing::courtesy::Courtesy;
use super::pacing::pressure::{Backlog, Pressure};
use super::pacing::priority;
use super::stacks::Stacks;
use super::totals::table::Table;
use crate::model::{Address, OpenWaits, Ready, Request, Timestamp, Window};
use crate::model::{Batch, Capture, Contents, Event, EventKind, Feed, Header, Nanos, Next};

const POLL_MAPS: Nanos = Nanos::millis(100);
/// While tasks exit so fast that slots are freed at least once in `POLL_MAPS`.
const POLL_BUSY_TABLE: Nanos = Nanos::millis(5);
/// These two are for rings of the full size. Smaller ones are polled as much sooner.
const POLL_RINGS: Nanos = Nanos::millis(25);
const POLL_QUIET_RINGS: Nanos = Nanos::millis(50);
const POLL_BUSY_RINGS: Nanos = Nanos::millis(2);
/// A ring that was this full is polled sooner, and one this empty later.
const BUSY: f64 = 0.25;
const QUIET: f64 = 0.05;
/// Events are a flood if they would fill a ring in this time.
const FLOOD_FILLS_RING_IN: Nanos = Nanos::millis(400);
/// While this many events wait for slow stacks, the rings are left to fill and count their losses.
const MAX_HELD_EVENTS: usize = 1 << 21;
/// Some microseconds of analysis: a batch, while the feed gives way.
const FEW_EVENTS: usize = 64;
/// Some milliseconds of analysis: the largest batch, as the rings are not polled during one.
const MANY_EVENTS: usize = 1 << 14;
/// Slots are freed when this share of them is retired: a harvest reads them all.
const HARVEST_AT_ONE_IN: u64 = 64;
/// How long the queues keep the size of their largest backlog.
const SHRINK_INTERVAL: Nanos = Nanos::millis(5_000);

/// What a capture has missed so far.
#[derive(Clone, Copy, Default)]
struct Misses {
    lost_events: u64,
    unknown_slices: u64,
    untracked_tasks: u64,
}

/// The end of the window, and the tasks as they were then.
struct Ending {
    time: Timestamp,
    listings: Vec<types::listing>,
    events: Vec<Event>,
}

pub struct LiveFeed {
    programs: Programs,
    table: Table,
    rings: Rings,
    stacks: Option<Stacks>,
    describer: Describer,
    futexes: Futexes,
    inspector: Option<Inspector>,
    blind_spots: BlindSpots,
    header: Header,
    ready: Ready,
    streams: bool,
    gives_way: bool,
    pressure: Pressure,
    recoveries: recovery::Schedule,
    polled_at: Timestamp,
    poll_due: Timestamp,
    /// It lasts while the events of one poll are delivered, and at most until the next is due.
    courtesy: Courtesy,
    /// The events up to then are ready, and not all delivered.
    ready_until: Option<Timestamp>,
    /// The introductions of the threads that were there at the start, until the first poll.
    opening: Vec<Event>,
    untracked_at_start: u64,
    freed_slots: u64,
    /// When a poll last found enough retired slots to free them.
    crowded_at: Timestamp,
    shrunk_at: Timestamp,
    checkpoint: (Timestamp, Misses),
    ending: Option<Ending>,
}

impl LiveFeed {
    pub fn start(request: &Request, options: &Options) -> Result<Self> {
        if options.realtime {
            privilege::check()?;
            priority::enter_real_time()?;
        }
        let pressure = Pressure::watch();
        let cpus = libbpf_rs::num_possible_cpus()?;
        targets::check(&request.target, cpus)?;
        privilege::check()?;
        privilege::check_lockdown()?;
        if request.takes_stacks() {
            host::check_proc()?;
        }
        let kernel = Kernel::probe()?;
        let mut programs = Programs::attach(request, options, &kernel, cpus)?;
        let table = Table::map(programs.skeleton(), request)?;
        let rings = Rings::map(programs.skeleton(), programs.ring_cells())?;

        // The second walk also finds what was created behind the first by a task ahead of it.
        programs.list_tasks(Admit::Targets)?;
        let listings = programs.list_tasks(Admit::Everyone)?;
        let untracked_at_start = listings.iter().filter(|listing| listing.slot == u32::MAX).count();
        copy_watch_lists(&programs, &table, &listings);
        let slots = listings.iter().filter_map(|listing| table.listed(listing));
        let start_stacks = || Stacks::start(programs.skeleton(), request, slots);
        let stacks = request.takes_stacks().then(start_stacks).transpose()?;
        pressure.include_new_threads();
        if options.realtime {
            priority::stop_passing_on_real_time()?;
        }
        let start = now();
        programs.open_window(start);
        // A thread may have moved on meanwhile, and have no event to say so.
        let mut listings = programs.list_tasks(Admit::Nobody)?;

        let mut header = header(request, &kernel, cpus, start);
        header.contents.polls = programs.counts_polls();
        let describer =
            Describer::new(request.cgroups, stacks.as_ref().map(Stacks::thread_readers));
        let mut feed = Self {
            programs,
            table,
            rings,
            stacks,
            describer,
            futexes: Futexes::default(),
            inspector: request.events.calls.then(|| Inspector::new(start)),
            header,
            blind_spots: BlindSpots::of(request),
            ready: request.ready,
            streams: request.streams(),
            gives_way: request.gives_way,
            pressure,
            recoveries: recovery::Schedule::default(),
            polled_at: start,
            poll_due: start,
            courtesy: Courtesy::default(),
            ready_until: None,
            opening: Vec::new(),
            untracked_at_start: untracked_at_start as u64,
            freed_slots: 0,
            crowded_at: Timestamp(0),
            shrunk_at: start,
            checkpoint: (start, Misses::default()),
            ending: None,
        };
        feed.backdate(&mut listings);
        feed.opening = feed.introduce(&listings, start);
        Ok(feed)
    }

    /// Names the futexes in `events[from..]`, while their processes are still known.
    fn complete_futexes(&mut self, events: &mut Vec<Event>, from: usize) {
        if self.header.contents.calls {
            let variable = |pid, at: Address| {
                let named_by_runtime = self.describer.runtimes.as_ref()?.lock_name(pid, at);
                named_by_runtime.or_else(|| self.stacks.as_ref()?.variable(pid, at.0))
            };
            self.futexes.complete(events, from, variable);
        }
    }

    /// Readies the events that are complete, and returns how full the rings were.
    fn gather_events(&mut self) -> Result<f64> {
        if !self.streams {
            return Ok(0.0);
        }
        let has_room = self.rings.spilled() < MAX_HELD_EVENTS;
        let fullness = if has_room { self.rings.poll(&mut self.describer) } else { 0.0 };
        self.rings.add_others(self.programs.take_polls());
        let until = self.rings.complete_until().min(self.stacks_until()?);
        if let Some(stacks) = &mut self.stacks {
            self.rings.add_samples(stacks.release(until));
        }
        self.ready_until = Some(until);
        Ok(fullness)
    }

    /// Delivers about `limit` of the events that are ready.
    fn deliver_ready(&mut self, limit: usize, batch: &mut Batch) {
        let Some(until) = self.ready_until else { return };
        let delivered = batch.events.len();
        batch.events.extend(std::mem::take(&mut self.opening));
        let first_left = self.rings.release(until, limit, &mut self.describer, &mut batch.events);
        batch.complete_until = first_left.map_or(until, |time| time - Nanos(1));
        self.ready_until = first_left.and(Some(until));
        self.complete_futexes(&mut batch.events, delivered);
    }

    fn deliver_events(&mut self, batch: &mut Batch) -> Result<()> {
        self.gather_events()?;
        self.deliver_ready(usize::MAX, batch);
        Ok(())
    }

    /// Takes what the kernel has, and returns how long that can be left alone.
    fn poll_kernel(&mut self, batch: &mut Batch) -> Result<Nanos> {
        if now() - self.shrunk_at >= SHRINK_INTERVAL {
            self.shrink(batch);
        }
        if let Some(stacks) = &mut self.stacks {
            stacks.probe_collectors(self.programs.skeleton());
            stacks.read_ahead(|| self.programs.list_open_waits())?;
        }
        let fullness = self.gather_events()?;
        self.review_pressure(fullness);
        self.recover_from_loss()?;
        if let Some(inspector) = &mut self.inspector {
            self.rings.add_others(inspector.survey_if_due(|| self.futexes.target_processes()));
        }
        self.table.collect_carries()?;
        let retired =
            read_global(&self.programs.counters().retired_slots).saturating_sub(self.freed_slots);
        if retired * HARVEST_AT_ONE_IN >= self.table.capacity() as u64 {
            self.harvest(batch)?;
            self.crowded_at = now();
        }
        let for_rings = |pause: Nanos| pause.scaled(self.rings.smallest_in_use());
        let pause = match self.streams {
            true if fullness > BUSY => POLL_BUSY_RINGS,
            true if fullness < QUIET => for_rings(POLL_QUIET_RINGS).max(POLL_BUSY_RINGS),
            true => for_rings(POLL_RINGS).max(POLL_BUSY_RINGS),
            false => POLL_MAPS,
        };
        let is_table_busy = now() - self.crowded_at < POLL_MAPS;
        Ok(if is_table_busy { pause.min(POLL_BUSY_TABLE) } else { pause })
    }

    /// `fullness` is the share of a ring that has filled since the last call.
    fn review_pressure(&mut self, fullness: f64) {
        let time = now();
        let previous_poll = std::mem::replace(&mut self.polled_at, time);
        let interval = (time - previous_poll).max(POLL_BUSY_RINGS);
        let ready_until = self.ready_until.unwrap_or(time).max(self.header.start);
        self.pressure.review(Backlog {
            lag: time - previous_poll.min(ready_until),
            is_flooded: FLOOD_FILLS_RING_IN.scaled(fullness) > interval
                || self.rings.spilled() > MAX_HELD_EVENTS / 4,
        });
    }

    fn stacks_until(&mut self) -> Result<Timestamp> {
        self.stacks.as_mut().map_or(Ok(Timestamp::MAX), Stacks::complete_until)
    }

    fn harvest(&mut self, batch: &mut Batch) -> Result<()> {
        self.describer.trim();
        self.freed_slots += self.table.harvest(self.header.start, &mut self.describer, batch)?;
        Ok(())
    }

    fn shrink(&mut self, batch: &mut Batch) {
        self.futexes.trim();
        self.rings.shrink_queues();
        batch.events.shrink_to_fit();
        batch.threads.shrink_to_fit();
        heap::trim();
        self.shrunk_at = now();
    }

    fn capture_until(&mut self, end: Timestamp) -> Capture {
        let counters = self.programs.counters();
        let misses = Misses {
            lost_events: self.rings.lost_events()
                + self.programs.lost_wakes()
                + read_global(&counters.lost_carries)
                + read_global(&counters.lost_polls)
                + read_global(&counters.lost_samples),
            unknown_slices: self.table.unknown_slices(),
            untracked_tasks: self.untracked_at_start + read_global(&counters.untracked_tasks),
        };
        let (start, earlier) = std::mem::replace(&mut self.checkpoint, (end, misses));
        Capture {
            source: self.header.source,
            window: Window::new(start, end),
            ready: Some(self.ready),
            lost_events: misses.lost_events - earlier.lost_events,
            unknown_slices: misses.unknown_slices - earlier.unknown_slices,
            untracked_tasks: misses.untracked_tasks - earlier.untracked_tasks,
            notices: (self.stacks.iter().flat_map(Stacks::notices))
                .chain(self.blind_spots.notices())
                .collect(),
            ..Capture::default()
        }
    }
}

impl Feed for LiveFeed {
    fn header(&self) -> &Header {
        &self.header
    }

    fn poll(&mut self, batch: &mut Batch) -> Result<Next> {
        if let Some(ending) = &self.ending {
            // What bears the time of the end must come in one batch with the last listing.
            self.ready_until = Some(ending.time - Nanos(1));
            self.deliver_ready(MANY_EVENTS, batch);
            return Ok(self.ready_until.map_or(Next::Never, |_| Next::After(Nanos::ZERO)));
        }
        let is_caught_up = self.ready_until.is_none();
        if is_caught_up || now() >= self.poll_due {
            let pause = self.poll_kernel(batch)?;
            self.poll_due = now() + pause;
            self.courtesy = Courtesy::new(self.gives_way && is_caught_up, pause);
        }
        self.courtesy.give_way();
        self.deliver_ready(if self.courtesy.lasts() { FEW_EVENTS } else { MANY_EVENTS }, batch);
        let has_more = self.ready_until.is_some();
        Ok(Next::After(if has_more { Nanos::ZERO } else { self.poll_due - now() }))
    }

    fn checkpoint(&mut self, batch: &mut Batch) -> Result<Capture> {
        self.harvest(batch)?;
        let (listed_at, mut listings) = (now(), self.programs.list_tasks(Admit::Nobody)?);
        let window = Window::new(self.header.start, now());
        self.table.update(&mut listings, listed_at);
        let observations = self.inspect(&listings, window.end);
        self.rings.add_others(observations);
        self.table.deliver_all(window, &listings, true, &mut self.describer, batch)?;
        Ok(self.capture_until(window.end))
    }

    fn open_waits(&mut self, which: OpenWaits, batch: &mut Batch) -> Result<Vec<Event>> {
        let Some(stacks) = &mut self.stacks else { return Ok(Vec::new()) };
        stacks.sample_open_waits(which, || self.programs.list_open_waits())?;
        let (first, sampled) = (batch.events.len(), now());
        while batch.complete_until < sampled {
            std::thread::sleep(POLL_BUSY_RINGS.into());
            self.deliver_events(batch)?;
        }
        let mut open = FxHashMap::default();
        for event in &batch.events[first..] {
            match &event.kind {
                EventKind::WaitSample(sample) if sample.open => open.insert(sample.tid, event),
                // It has ended meanwhile.
                EventKind::WaitSample(sample) => open.remove(&sample.tid),
                _ => None,
            };
        }
        let open = open.into_values().cloned().collect();
        batch.events.retain(|event| !is_open_wait(event));
        Ok(open)
    }

    fn stop(&mut self) -> Result<()> {
        if self.ending.is_some() {
            return Ok(());
        }
        self.refresh_watch_lists()?;
        // Listed first: what it says matters for the threads that have no event from then on.
        let (listed_at, mut listings) = (now(), self.programs.list_tasks(Admit::Nobody)?);
        // The end lies a little ahead, so that every CPU knows of it in time.
        let end = now() + Nanos::micros(200);
        self.programs.close_window(end);
        std::thread::sleep(((end + SETTLING) - now()).into());
        self.table.update(&mut listings, listed_at);
        let mut closing = self.introduce(&listings, end);

        if let Some(stacks) = &mut self.stacks {
            stacks.finish(end, || self.programs.list_open_waits())?;
        }
        self.rings.finish(end, &mut self.describer);
        if self.header.contents.switches && self.recoveries.has_new_loss(self.rings.lost_events()) {
            let recoveries = self.recover(&listings, listed_at, end);
            closing.splice(..0, recoveries);
        }
        self.gather_events()?;
        self.ending = Some(Ending { time: end, listings, events: closing });
        Ok(())
    }

    fn finish(&mut self, batch: &mut Batch) -> Result<Capture> {
        self.stop()?;
        let Ending { time: end, listings, events: mut closing } =
            self.ending.take().expect("it has stopped");
        self.shrink(batch);
        self.deliver_events(batch)?;
        self.complete_futexes(&mut closing, 0);
        closing.extend(self.inspect(&listings, end));
        // A thread's last name comes before the sample of its open wait.
        let before_end = batch.events.iter().position(is_open_wait).unwrap_or(batch.events.len());
        batch.events.splice(before_end..before_end, closing);
        let window = Window::new(self.header.start, end);
        self.table.deliver_all(window, &listings, false, &mut self.describer, batch)?;
        Ok(self.capture_until(end))
    }
}

fn is_open_wait(event: &Event) -> bool {
    matches!(&event.kind, EventKind::WaitSample(sample) if sample.open)
}

fn header(request: &Request, kernel: &Kernel, cpus: usize, start: Timestamp) -> Header {
    let system = nix::sys::utsname::uname().ok();
    let since_epoch = std::time::UNIX_EPOCH.elapsed().ok().map(Nanos::from);
    Header {
        source: "live",
        host: system.map(|system| system.nodename().to_string_lossy().into_owned()),
        kernel: system.map(|system| system.release().to_string_lossy().into_owned()),
        cpus: cpus.try_into().ok(),
        clock: Some("monotonic".into()),
        wall_clock_offset: since_epoch.map(|wall| wall.0 as i64 - now().0 as i64),
        start,
        target: request.target.clone(),
        contents: Contents {
            exact_states: true,
            files: request.events.calls,
            kernel_locks: request.events.kernel_locks && kernel.has_contention_tracepoints(),
            ..request.events
        },
    }
}
