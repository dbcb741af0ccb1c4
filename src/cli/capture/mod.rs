//! Opens the source that the arguments name, and drives it until it is time to stop.

mod progress;
pub mod signals;
pub mod traced_command;

use std::process::ExitCode;

use anyhow::Result;

use self::progress::Progress;
use self::signals::Signals;
use self::traced_command::TracedCommand;
use crate::cli::args::{LiveArgs, SourceArgs};
use crate::cli::messages::warn;
use crate::live::{self, LiveFeed, LockMeter, UntracedChildren};
use crate::model::{Batch, Capture, Event, Feed, Header, Nanos, Next, Request, Target};
use crate::model::{OpenWaits, Timestamp, Window};
use crate::trace;

/// How long a one-report command captures unless told otherwise.
pub const DEFAULT_DURATION: Option<Nanos> = Some(Nanos::millis(5_000));
const TARGET_CHECK_INTERVAL: Nanos = Nanos::millis(90);

pub struct Run {
    feed: Box<dyn Feed>,
    /// `None` for a file, which is read as fast as it comes.
    live: Option<Live>,
    /// `None` for a file.
    children: Option<UntracedChildren>,
    meter: Option<LockMeter>,
    batch: Batch,
    finished: bool,
}

/// What can end a live capture.
pub struct Live {
    signals: Signals,
    command: Option<TracedCommand>,
    target: Target,
    target_checked: Timestamp,
    start: Timestamp,
    duration: Option<Nanos>,
    progress: Progress,
}

impl Run {
    /// Starts tracing, and then the command. Without a command or `--duration`, a live capture
    /// lasts for `default_duration`, or with `None` until it is stopped or its target exits.
    pub fn start(
        source: &SourceArgs,
        request: &Request,
        default_duration: Option<Nanos>,
    ) -> Result<Self> {
        Self::start_with(source, request, default_duration, None)
    }

    /// The same, with a meter that measures over the window of a live capture.
    pub fn start_with(
        source: &SourceArgs,
        request: &Request,
        default_duration: Option<Nanos>,
        mut meter: Option<LockMeter>,
    ) -> Result<Self> {
        // The request's target may be wider than what the user named.
        let children = source.input.input.is_none().then(|| UntracedChildren::of(&source.target()));
        let (feed, live): (Box<dyn Feed>, _) = match &source.input.input {
            Some(path) => {
                (trace::open(path, request, source.input.time.unwrap_or(Window::ALWAYS))?, None)
            }
            None => {
                let signals = Signals::install()?;
                let feed = LiveFeed::start(request, &source.live.options())?;
                let (target, start) = (&request.target, feed.header().start);
                meter.iter().for_each(LockMeter::open_window);
                let (args, meter) = (&source.live, meter.as_mut());
                let live = Live::begin_with(args, signals, target, start, default_duration, meter)?;
                (Box::new(feed), Some(live))
            }
        };
        Ok(Self { feed, live, children, meter, batch: Batch::default(), finished: false })
    }

    /// For a command that prints to the terminal as it goes.
    pub fn hide_progress(&mut self) {
        self.live.iter_mut().for_each(Live::hide_progress);
    }

    pub fn header(&self) -> &Header {
        self.feed.header()
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Hands each batch to `fold` until the capture ends.
    pub fn until_end(&mut self, fold: impl FnMut(&mut Batch) -> Result<()>) -> Result<Capture> {
        self.until(Timestamp::MAX, fold)
    }

    /// The same, but a live capture pauses at `checkpoint` with all totals delivered, and goes
    /// on at the next call. The result describes the time since the last call.
    pub fn until(
        &mut self,
        checkpoint: Timestamp,
        mut fold: impl FnMut(&mut Batch) -> Result<()>,
    ) -> Result<Capture> {
        self.until_due(|batch| fold(batch).map(|()| checkpoint))
    }

    /// The same, with the checkpoint that `fold` last named.
    pub fn until_due(
        &mut self,
        mut fold: impl FnMut(&mut Batch) -> Result<Timestamp>,
    ) -> Result<Capture> {
        loop {
            self.batch.clear();
            let next = self.feed.poll(&mut self.batch)?;
            if let Some(meter) = &mut self.meter {
                meter.follow(&self.batch.events);
            }
            let checkpoint = fold(&mut self.batch)?;
            let Next::After(pause) = next else { break };
            let Some(live) = self.live.as_mut().filter(|_| !self.finished) else { continue };

            if !live.pause(pause.min(checkpoint - live::now())) {
                self.finished = true;
                self.meter.iter().for_each(LockMeter::close_window);
                self.feed.stop()?;
            } else if live::now() >= checkpoint {
                return self.report(Feed::checkpoint, fold);
            }
        }
        self.finished = true;
        self.report(Feed::finish, fold)
    }

    /// See [`Feed::open_waits`].
    pub fn open_waits(&mut self, fold: impl FnOnce(&mut Batch)) -> Result<Vec<Event>> {
        self.batch.clear();
        let open = self.feed.open_waits(OpenWaits::All, &mut self.batch)?;
        fold(&mut self.batch);
        Ok(open)
    }

    fn report(
        &mut self,
        deliver: fn(&mut (dyn Feed + 'static), &mut Batch) -> Result<Capture>,
        mut fold: impl FnMut(&mut Batch) -> Result<Timestamp>,
    ) -> Result<Capture> {
        self.live.iter_mut().for_each(|live| live.progress.clear());
        self.batch.clear();
        let mut capture = deliver(&mut *self.feed, &mut self.batch)?;
        if let Some(children) = &mut self.children {
            if self.finished {
                children.look_again();
            }
            capture.notices.extend(children.notice());
        }
        fold(&mut self.batch)?;
        self.batch = Batch::default();
        Ok(capture)
    }

    /// Says that the target has children that are not traced. Each [`Capture`] has it too.
    pub fn children_notice(&self) -> Option<String> {
        self.children.as_ref()?.notice()
    }

    pub fn take_meter(&mut self) -> Option<LockMeter> {
        self.meter.take()
    }

    /// The command's status if it failed by itself.
    pub fn exit_code(&self) -> ExitCode {
        self.live.as_ref().map_or(ExitCode::SUCCESS, Live::exit_code)
    }
}

impl Live {
    /// Starts the command, once the capture has begun at `start`.
    pub fn begin(
        args: &LiveArgs,
        signals: Signals,
        target: &Target,
        start: Timestamp,
        default_duration: Option<Nanos>,
    ) -> Result<Self> {
        Self::begin_with(args, signals, target, start, default_duration, None)
    }

    fn begin_with(
        args: &LiveArgs,
        signals: Signals,
        target: &Target,
        start: Timestamp,
        default_duration: Option<Nanos>,
        meter: Option<&mut LockMeter>,
    ) -> Result<Self> {
        if args.verbose {
            warn(format!("tracing from {start}"));
        }
        let command = TracedCommand::start(&args.command, meter)?;
        Ok(Self {
            signals,
            target: target.clone(),
            target_checked: start,
            start,
            duration: args.duration.or(default_duration.filter(|_| command.is_none())),
            // A command has the terminal.
            progress: Progress::new(command.is_none()),
            command,
        })
    }

    pub fn hide_progress(&mut self) {
        self.progress = Progress::new(false);
    }

    /// The target, for a capture that starts when the command is already running.
    pub fn target_from_now_on(&self) -> Target {
        match self.command.as_ref().filter(|_| self.target.command) {
            Some(command) => {
                Target { pids: vec![command.pid()], children: true, ..Target::default() }
            }
            None => self.target.clone(),
        }
    }

    pub fn wait_for_end(&mut self) {
        while self.pause(TARGET_CHECK_INTERVAL) {}
        self.progress.clear();
    }

    pub fn exit_code(&self) -> ExitCode {
        let command = self.command.as_ref().filter(|_| !self.signals.asked_to_stop());
        command.map_or(ExitCode::SUCCESS, TracedCommand::exit_code)
    }

    /// Sleeps for at most `time`, and tells whether the capture goes on.
    pub fn pause(&mut self, time: Nanos) -> bool {
        let now = live::now();
        let end = self.duration.map_or(Timestamp::MAX, |duration| self.start + duration);
        self.progress.show(now - self.start, self.duration);
        if time > Nanos::ZERO {
            self.signals.sleep(time.min(end - now));
        }
        let now = live::now();
        now < end && !self.is_over(now)
    }

    fn is_over(&mut self, now: Timestamp) -> bool {
        if self.signals.asked_to_stop() {
            return true;
        }
        if let Some(command) = &mut self.command {
            return command.has_ended();
        }
        if now - self.target_checked < TARGET_CHECK_INTERVAL {
            return false;
        }
        self.target_checked = now;
        live::has_exited(&self.target)
    }
}
