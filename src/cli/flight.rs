//! `peeka sched record --last`: the flight recorder.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use signal_hook::consts::SIGUSR1;

use super::args::{parse_duration, parse_positive_duration};
use super::capture::Run;
use super::recorder::{Destination, MODE, cut_short, size, unwritable};
use super::{files, output, record, warn};
use crate::analysis::trigger::{Schedule, Spike, Trigger};
use crate::live;
use crate::model::{Batch, Capture, Event, EventKind, Nanos, Request, Timestamp, Window};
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

pub fn run(args: &record::Args, length: Nanos, request: &Request) -> Result<ExitCode> {
    if args.output == Path::new("-") {
        return Err(super::usage("--last saves several files; give -o a name for them"));
    }
    // A bad path must show now, and not at the spike.
    Destination::prepare(&args.output)?;
    let signalled = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGUSR1, Arc::clone(&signalled))?;

    // A spike is explained by whoever had the CPU, which is seldom a target.
    let request = Request { context: true, ..request.clone() };
    let mut run = Run::start(&args.source, &request, None)?;
    run.hide_progress();
    let (header, threshold) = (run.header(), args.flight.trigger_delay);
    let mut recorder = FlightRecorder {
        flight: Flight::new(header, length, MAX_BYTES)?,
        trigger: threshold.map(|threshold| Trigger::new(header, request.ready, threshold)),
        signalled,
        path: &args.output,
        schedule: Schedule::new(length),
        complete_until: header.start,
    };
    let (mut capture, mut files_left) = (Capture::default(), args.flight.max_files);
    while !run.is_finished() && files_left > 0 {
        capture.extend(run.until_due(|batch| recorder.write(batch))?);
        if recorder.schedule.due().is_some() {
            match run.is_finished() {
                true => recorder.save_next(&[], &capture)?,
                false => recorder.save_during(&mut run, &capture)?,
            }
            files_left -= 1;
        } else if threshold.is_none() {
            let (file, path) = Destination::prepare(&args.output)?.claim()?;
            recorder.save(file, &path, &[], &capture, "the end of the capture")?;
        } else if files_left == args.flight.max_files {
            warn("no delay reached --trigger-delay, so nothing was saved");
        }
    }
    if files_left == 0 {
        warn("stopping, as that is the last of --max-files");
    }
    output::state_capture(&capture)?;
    Ok(run.exit_code())
}

struct FlightRecorder<'a> {
    flight: Flight,
    trigger: Option<Trigger>,
    signalled: Arc<AtomicBool>,
    path: &'a Path,
    schedule: Schedule,
    complete_until: Timestamp,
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
        if self.signalled.swap(false, Ordering::Relaxed) {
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
        self.save_next(&ending(&late.events, open_waits, end), &capture)?;
        self.write(&late).map(drop)
    }

    fn save_next(&mut self, tail: &[Event], capture: &Capture) -> Result<()> {
        let spike = self.trigger.as_mut().and_then(Trigger::take);
        let cause = match &spike {
            Some(Spike { thread, delay }) => format!(
                "a delay of {} of {}:{} that ended at {}",
                delay.length, thread.comm, thread.tid, delay.end
            ),
            None => "SIGUSR1".into(),
        };
        self.schedule.saved(live::now());
        let (file, path) = create_numbered(self.path)?;
        self.save(file, &path, tail, capture, &cause)?;
        if let Some(Spike { thread, delay }) = spike {
            let input = shell_word(&path.to_string_lossy());
            warn(format!(
                "explain it: peeka why -i {input} --tid {} --at {}",
                thread.tid, delay.end
            ));
        }
        Ok(())
    }

    fn save(
        &mut self,
        file: File,
        path: &Path,
        tail: &[Event],
        capture: &Capture,
        cause: &str,
    ) -> Result<()> {
        let mut capture = capture.clone();
        capture.notices.push(format!("The flight recorder saved this for {cause}."));
        let bytes = self.flight.save(file, tail, &capture).with_context(|| cut_short(path))?;
        warn(format!("saved {path:?} ({}) for {cause}", size(bytes)));
        Ok(())
    }
}

/// A file's last events: `late`, and the samples of the waits that outlast them, drawn out to `end`.
fn ending(late: &[Event], open_waits: Vec<Event>, end: Timestamp) -> Vec<Event> {
    let resumed: FxHashMap<_, _> = (late.iter())
        .filter_map(|event| match &event.kind {
            EventKind::Switch(switch) => Some((switch.next, event.time)),
            _ => None,
        })
        .collect();
    let still_open = open_waits.into_iter().filter_map(|mut event| {
        let EventKind::WaitSample(sample) = &mut event.kind else { return None };
        let sampled = std::mem::replace(&mut event.time, end);
        sample.prolong(end - sampled);
        resumed.get(&sample.tid).is_none_or(|&time| time < sampled).then_some(event)
    });
    late.iter().cloned().chain(still_open).collect()
}

/// The first of FILE.1, FILE.2 and so on that does not exist.
fn create_numbered(base: &Path) -> Result<(File, PathBuf)> {
    let mut number = 0u64;
    loop {
        number += 1;
        let path = base.with_added_extension(number.to_string());
        match files::create_new(&path, MODE) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((created.with_context(|| unwritable(&path))?, path)),
        }
    }
}
