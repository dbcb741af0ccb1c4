//! Opens the source that the arguments name, and drives it until it is time to stop.

use std::process::ExitCode;

use anyhow::Result;

use super::args::SourceArgs;
use super::child::TracedCommand;
use super::progress::Progress;
use super::signals::Signals;
use crate::live::{self, LiveFeed};
use crate::model::{Batch, Capture, Feed, Header, Nanos, Next, Request, Target, Timestamp, Window};
use crate::trace;

/// How long a one-report command captures unless told otherwise.
pub const DEFAULT_DURATION: Option<Nanos> = Some(Nanos::millis(5_000));
const TARGET_CHECK_INTERVAL: Nanos = Nanos::millis(90);

pub struct Run {
    feed: Box<dyn Feed>,
    /// `None` for a file, which is read as fast as it comes.
    live: Option<Live>,
    batch: Batch,
    finished: bool,
}

/// What can end a live capture.
struct Live {
    signals: Signals,
    command: Option<TracedCommand>,
    target: Target,
    target_checked: Timestamp,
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
        let (feed, live): (Box<dyn Feed>, _) = match &source.input.input {
            Some(path) => {
                (trace::open(path, request, source.input.time.unwrap_or(Window::ALWAYS))?, None)
            }
            None => {
                let signals = Signals::install()?;
                let feed = LiveFeed::start(request, &source.live.options())?;
                if source.live.verbose {
                    super::warn(format!("tracing from {}", feed.header().start));
                }
                let command = TracedCommand::start(&source.live.command)?;
                let live = Live {
                    signals,
                    target: request.target.clone(),
                    target_checked: feed.header().start,
                    duration: source
                        .live
                        .duration
                        .or(default_duration.filter(|_| command.is_none())),
                    // A command has the terminal.
                    progress: Progress::new(command.is_none()),
                    command,
                };
                (Box::new(feed), Some(live))
            }
        };
        Ok(Self { feed, live, batch: Batch::default(), finished: false })
    }

    /// For a command that prints to the terminal as it goes.
    pub fn hide_progress(&mut self) {
        if let Some(live) = &mut self.live {
            live.progress = Progress::new(false);
        }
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
        let start = self.feed.header().start;
        loop {
            self.batch.clear();
            let next = self.feed.poll(&mut self.batch)?;
            fold(&mut self.batch)?;
            let Next::After(pause) = next else { break };
            let Some(live) = &mut self.live else { continue };

            let now = live::now();
            let end = live.duration.map_or(Timestamp::MAX, |duration| start + duration);
            live.progress.show(now - start, live.duration);
            live.signals.sleep(pause.min(end.min(checkpoint) - now));
            let now = live::now();
            if now >= end || live.is_over(now) {
                break;
            }
            if now >= checkpoint {
                return self.report(Feed::checkpoint, fold);
            }
        }
        self.finished = true;
        self.report(Feed::finish, fold)
    }

    fn report(
        &mut self,
        deliver: fn(&mut (dyn Feed + 'static), &mut Batch) -> Result<Capture>,
        mut fold: impl FnMut(&mut Batch) -> Result<()>,
    ) -> Result<Capture> {
        self.live.iter_mut().for_each(|live| live.progress.clear());
        self.batch.clear();
        let capture = deliver(&mut *self.feed, &mut self.batch)?;
        fold(&mut self.batch)?;
        self.batch = Batch::default();
        Ok(capture)
    }

    /// The command's status if it failed by itself.
    pub fn exit_code(&self) -> ExitCode {
        let live = self.live.as_ref().filter(|live| !live.signals.asked_to_stop());
        live.and_then(|live| live.command.as_ref())
            .map_or(ExitCode::SUCCESS, TracedCommand::exit_code)
    }
}

impl Live {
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
