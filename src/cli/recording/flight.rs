//! `peeka sched record --last`: the flight recorder.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::open_waits::still_open;
use super::recorder::{Destination, size};
use crate::analysis::trigger::{Schedule, Spike, Trigger};
use crate::cli::args::{SourceArgs, parse_duration, parse_positive_duration};
use crate::cli::capture::Run;
use crate::cli::capture::signals::SaveRequest;
use crate::cli::messages::{usage, warn};
use crate::cli::output;
use crate::live;
use crate::model::text::counted;
use crate::model::{Batch, Capture, Event, Nanos, Request, Timestamp, Window};
use crate::render::text::shell_word;
use crate::trace::recording::Flight;

const MAX_BYTES: usize = 64 << 20;
const SHORTEST: Nanos = Nanos::millis(1_000);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Flight recorder")]
pub struct FlightArgs {
    /// Keep only this much of the past, in memory; SIGUSR1 saves it as FILE.1, FILE.2 and so on
    #[arg(long, value_name = "TIME", conflicts_with = "input", value_parser = parse_length)]
    pub last: Option<Nanos>,
    /// Also save it when a target waits this long for a CPU
    #[arg(long, value_name = "TIME", requires = "last", value_parser = parse_positive_duration)]
    pub trigger_delay: Option<Nanos>,
    /// Stop after saving this many files
    #[arg(long, value_name = "N", requires = "last", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_files: u32,
}

fn parse_length(text: &str) -> Result<Nanos, String> {
    let length = parse_duration(text)?;
    (length >= SHORTEST).then_some(length).ok_or_else(|| "give a time of at least 1s".into())
}

/// What to keep, and when and where to save it.
pub struct Plan<'a> {
    pub flags: &'a FlightArgs,
    pub length: Nanos,
    pub path: &'a Path,
    pub save_request: SaveRequest,
}

pub fn run(plan: Plan<'_>, source: &SourceArgs, request: &Request) -> Result<ExitCode> {
    let Plan { flags, length, path, save_request } = plan;
    // A bad path must show now, and not at the spike.
    if path == Path::new("-") || Destination::prepare(path, None)?.entry().is_none() {
        return Err(usage("--last saves several files; give -o a name for them"));
    }

    // A spike is explained by whoever had the CPU, which is seldom a target.
    let request = Request { context: true, ..request.clone() };
    let mut run = Run::start(source, &request, None)?;
    run.hide_progress();
    let (header, threshold) = (run.header(), flags.trigger_delay);
    let mut recorder = FlightRecorder {
        flight: Flight::new(header, length, MAX_BYTES)?,
        trigger: threshold.map(|threshold| Trigger::new(header, request.ready, threshold)),
        save_request,
        path,
        schedule: Schedule::new(length),
        complete_until: header.start,
        saved_files: 0,
        failed_files: 0,
    };
    let mut capture = Capture::default();
    while !run.is_finished() && recorder.saved_files < flags.max_files {
        capture.extend(run.until_due(|batch| recorder.write(batch))?);
        if recorder.schedule.due().is_some() {
            match run.is_finished() {
                true => recorder.save_next(&[], &capture),
                false => recorder.save_during(&mut run, &capture)?,
            }
        } else if threshold.is_none() {
            recorder.save(Destination::publish, &[], &capture, "the end of the capture")?;
        } else if recorder.saved_files == 0 && recorder.failed_files == 0 {
            warn("no delay reached --trigger-delay, so nothing was saved");
        }
    }
    if recorder.saved_files == flags.max_files {
        warn("stopping, as that is the last of --max-files");
    }
    if recorder.failed_files > 0 {
        warn(format!("{} could not be saved", counted(recorder.failed_files, "file")));
    }
    output::state_capture(&capture);
    Ok(run.exit_code())
}

struct FlightRecorder<'a> {
    flight: Flight,
    trigger: Option<Trigger>,
    save_request: SaveRequest,
    path: &'a Path,
    schedule: Schedule,
    complete_until: Timestamp,
    saved_files: u32,
    failed_files: u32,
}

impl FlightRecorder<'_> {
    /// Returns when to save the next file: not before all its events are here.
    fn write(&mut self, batch: &Batch) -> Result<Timestamp> {
        self.flight.write(&batch.events)?;
        self.complete_until = self.complete_until.max(batch.complete_until);
        if let Some(trigger) = &mut self.trigger {
            trigger.apply(&batch.events);
            if let Some(time) = trigger.fired_at() {
                self.schedule.spike(time);
            }
        }
        if self.save_request.take() {
            self.schedule.request(live::now());
        }
        Ok(self.schedule.due().filter(|&due| due <= self.complete_until).unwrap_or(Timestamp::MAX))
    }

    /// Saves a file while the capture goes on, with the stacks of the threads that still wait.
    fn save_during(&mut self, run: &mut Run, capture: &Capture) -> Result<()> {
        // What happens while those are read is kept only afterwards, lest it push the spike out.
        let mut late = Batch::default();
        let open_waits = run.open_waits(|batch| std::mem::swap(batch, &mut late))?;
        let end = self.complete_until.max(late.complete_until);
        let capture = Capture { window: Window::new(capture.window.start, end), ..capture.clone() };
        let open_waits = still_open(open_waits, &late.events, end);
        self.save_next(&[&late.events[..], &open_waits].concat(), &capture);
        self.write(&late).map(drop)
    }

    /// A disk that is full now may have room at the next spike, so a failure ends nothing.
    fn save_next(&mut self, tail: &[Event], capture: &Capture) {
        let spike = self.trigger.as_mut().and_then(Trigger::take);
        let cause = match &spike {
            Some(Spike { thread, delay }) => format!(
                "a delay of {} of {}:{} that ended at {}",
                delay.length, thread.comm, thread.tid, delay.end
            ),
            None => "SIGUSR1".into(),
        };
        self.schedule.saved(live::now());
        let path = match self.save(Destination::publish_numbered, tail, capture, &cause) {
            Ok(path) => path,
            Err(error) => {
                self.failed_files += 1;
                return warn(format!("{error:#}; the recorder goes on"));
            }
        };
        self.saved_files += 1;
        if let Some(Spike { thread, delay }) = spike {
            let input = shell_word(&path.to_string_lossy());
            warn(format!(
                "explain it: peeka why -i {input} --tid {} --at {}",
                thread.tid, delay.end
            ));
        }
    }

    /// Writes a whole file, and only then lets `publish` name it.
    fn save(
        &mut self,
        publish: fn(Destination) -> Result<PathBuf>,
        tail: &[Event],
        capture: &Capture,
        cause: &str,
    ) -> Result<PathBuf> {
        let mut capture = capture.clone();
        capture.notices.push(format!("The flight recorder saved this for {cause}."));
        let failure = || format!("cannot save {:?} for {cause}", self.path);
        let destination = Destination::prepare(self.path, None).with_context(failure)?;
        let bytes = self.flight.save(destination.file(), tail, &capture).with_context(failure)?;
        let path = publish(destination).with_context(failure)?;
        warn(format!("saved {path:?} ({}) for {cause}", size(bytes)));
        Ok(path)
    }
}
