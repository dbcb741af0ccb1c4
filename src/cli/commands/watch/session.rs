//! One spell of tracing: its events go to the analysis, and to the past that an incident saves.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::args::Args;
use super::reporter::Reporter;
use super::windows::Windows;
use crate::cli::exporter::{self, Exporter};
use crate::cli::messages::warn;
use crate::cli::recording::open_waits::still_open;
use crate::cli::waits;
use crate::live::{self, LiveFeed};
use crate::model::{Batch, Capture, Contents, Event, Feed, Nanos, Next, OpenWaits, Request};
use crate::model::{Target, Timestamp};
use crate::trace::recording::Flight;
use crate::watch::{CpuShare, Detail, Detector};
use crate::why::report::Report;

/// The past takes at most this fraction of the memory, as a few copies may be on their way to the disk.
const PAST_ONE_IN_MEMORY: u64 = 16;
/// It also leaves room in the directory for the parts of a file that are added at the end.
const PAST_ONE_IN_DIRECTORY: u64 = 2;
/// After a rest, the threads have been found again by this time.
const WAKING_TIME: Nanos = Nanos::millis(250);
/// Rests are mentioned at most this often.
const REST_NOTICE_INTERVAL: Nanos = Nanos::millis(600_000);
/// No more notices than this are remembered as having been printed, and so no more are printed.
const MAX_NOTICES: usize = 32;

/// What outlasts a session.
pub struct Lasting {
    pub detector: Detector,
    pub exporter: Exporter,
    pub reporter: Reporter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Watching,
    /// The kernel keeps its totals, and sends no events.
    Resting,
    /// Events come again, and the next window begins at this time.
    Waking(Timestamp),
}

pub struct Session {
    feed: LiveFeed,
    detail: Detail,
    state: State,
    windows: Windows,
    past: Flight,
    batch: Batch,
    /// All events up to then have been taken.
    complete_until: Timestamp,
    /// What has been missed since the start, and in this window.
    missed: Capture,
    missed_in_window: Capture,
    /// The time up to which blind time has been counted.
    stepped_at: Timestamp,
    rest_notice_due: Timestamp,
    printed_notices: FxHashSet<String>,
}

impl Session {
    pub fn start(args: &Args, target: &Target, detail: Detail) -> Result<Self> {
        let scope = waits::live_scope(target.clone());
        let request = Request { ready: args.ready.into(), ..waits::sparing(scope.request()) };
        let request = if args.listen.is_some() { exporter::with_metrics(request) } else { request };
        let feed = LiveFeed::start(&with_detail(request, detail), &args.live.options())?;
        let header = feed.header();
        let max_bytes =
            (args.max_memory.0 / PAST_ONE_IN_MEMORY).min(args.max_size.0 / PAST_ONE_IN_DIRECTORY);
        Ok(Self {
            detail,
            state: if detail == Detail::Totals { State::Resting } else { State::Watching },
            windows: Windows::new(header, scope),
            past: Flight::new(header, args.last, max_bytes.try_into()?)?,
            batch: Batch::default(),
            complete_until: header.start,
            missed: Capture::default(),
            missed_in_window: Capture::default(),
            stepped_at: header.start,
            rest_notice_due: header.start,
            printed_notices: FxHashSet::default(),
            feed,
        })
    }

    pub fn start_time(&self) -> Timestamp {
        self.feed.header().start
    }

    pub fn detail(&self) -> Detail {
        self.detail
    }

    /// Takes what has happened, and returns how long the session can be left alone.
    pub fn step(&mut self, lasting: &mut Lasting) -> Result<Nanos> {
        let Next::After(pause) = self.feed.poll(&mut self.batch)? else {
            unreachable!("a live feed does not end by itself")
        };
        self.take_batch(&mut lasting.exporter)?;
        let (now, end) = (live::now(), self.complete_until);
        let since_last_step = now - std::mem::replace(&mut self.stepped_at, now);
        if self.state != State::Watching {
            lasting.exporter.meter.add_blind_time(since_last_step);
        }
        match self.state {
            State::Watching if self.windows.is_due(end) => self.look(lasting)?,
            State::Waking(start) if end >= start => {
                self.windows.skip(end, &mut lasting.detector);
                (self.state, self.missed_in_window) = (State::Watching, Capture::default());
            }
            State::Resting if lasting.exporter.is_reading_due() => {
                self.read_totals(&mut lasting.exporter)?;
                self.windows.skip(end, &mut lasting.detector);
            }
            _ => {}
        }
        Ok(pause)
    }

    /// Begins or ends a rest. Trouble that has been noticed is reported first.
    pub fn set_resting(
        &mut self,
        must_rest: bool,
        budget: CpuShare,
        lasting: &mut Lasting,
    ) -> Result<()> {
        if must_rest && self.state != State::Resting {
            if self.state == State::Watching {
                let open_waits = self.catch_up(OpenWaits::All, &mut lasting.exporter)?;
                let report = self.windows.last_look(self.complete_until);
                self.close_window(report, &open_waits, lasting)?;
            }
            self.feed.pause();
            self.state = State::Resting;
            if live::now() >= self.rest_notice_due {
                self.rest_notice_due = live::now() + REST_NOTICE_INTERVAL;
                warn(format!(
                    "over --max-cpu {budget}, so resting now and then; trouble that ends within a rest is missed"
                ));
            }
        } else if !must_rest && self.state == State::Resting && self.detail != Detail::Totals {
            self.feed.resume()?;
            self.state = State::Waking(live::now() + WAKING_TIME);
        }
        Ok(())
    }

    pub fn read_totals(&mut self, exporter: &mut Exporter) -> Result<()> {
        let capture = exporter.read(&mut self.feed)?;
        self.note_missed(capture);
        Ok(())
    }

    /// Reports on the last window, and removes everything from the kernel.
    pub fn finish(mut self, lasting: &mut Lasting) -> Result<()> {
        let capture = self.feed.finish(&mut self.batch)?;
        self.take_batch(&mut lasting.exporter)?;
        lasting.exporter.meter.settle(&capture);
        self.complete_until = capture.window.end;
        self.note_missed(capture);
        if self.state == State::Watching {
            let report = self.windows.last_look(self.complete_until);
            self.close_window(report, &[], lasting)?;
        }
        Ok(())
    }

    fn take_batch(&mut self, exporter: &mut Exporter) -> Result<()> {
        self.windows.add(&self.batch.events);
        self.past.write(&self.batch.events)?;
        exporter.meter.add(&self.batch);
        self.complete_until = self.complete_until.max(self.batch.complete_until);
        self.batch.clear();
        Ok(())
    }

    fn note_missed(&mut self, capture: Capture) {
        for notice in &capture.notices {
            if self.printed_notices.len() < MAX_NOTICES
                && self.printed_notices.insert(notice.clone())
            {
                warn(notice);
            }
        }
        for missed in [&mut self.missed, &mut self.missed_in_window] {
            // A feed repeats the notices that still hold.
            missed.notices.clear();
            missed.extend(capture.clone());
        }
    }

    fn look(&mut self, lasting: &mut Lasting) -> Result<()> {
        // Only a recording needs the stacks that the analysis has had before.
        let which = if self.windows.has_alarm() { OpenWaits::All } else { OpenWaits::New };
        let open_waits = self.catch_up(which, &mut lasting.exporter)?;
        match self.windows.look(self.complete_until, &lasting.detector) {
            Some(report) => self.close_window(report, &open_waits, lasting),
            None => Ok(()),
        }
    }

    /// Brings the analysis up to the present. Returns the samples of the waits that are under way.
    fn catch_up(&mut self, which: OpenWaits, exporter: &mut Exporter) -> Result<Vec<Event>> {
        self.read_totals(exporter)?;
        let samples = self.feed.open_waits(which, &mut self.batch)?;
        let end = self.complete_until.max(self.batch.complete_until);
        let open_waits = still_open(samples, &self.batch.events, end);
        self.take_batch(exporter)?;
        self.windows.add(&open_waits);
        Ok(open_waits)
    }

    fn close_window(
        &mut self,
        report: Report,
        open_waits: &[Event],
        lasting: &mut Lasting,
    ) -> Result<()> {
        let (missed, meter) =
            (std::mem::take(&mut self.missed_in_window), &mut lasting.exporter.meter);
        let Some(incident) = self.windows.close(report, missed, &mut lasting.detector, meter)
        else {
            return Ok(());
        };
        let mut capture = self.missed.clone();
        capture.window.end = self.complete_until;
        let (window, verdict) = (incident.capture.window, &incident.findings[0].summary);
        capture.notices.push(format!(
            "`peeka watch` saved this for what it found in --time {},{}: {verdict}.",
            window.start, window.end
        ));
        let mut recording = Vec::new();
        self.past.save(&mut recording, open_waits, &capture)?;
        lasting.reporter.report(incident, recording);
        Ok(())
    }
}

fn with_detail(request: Request, detail: Detail) -> Request {
    let events = match detail {
        Detail::Stacks => request.events,
        Detail::Events => request.events.without_stacks(),
        Detail::Totals => {
            return Request { events: Contents::default(), context: false, ..request };
        }
    };
    Request { events, can_pause: true, ..request }
}
