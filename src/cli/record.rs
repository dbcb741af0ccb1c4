//! `peeka sched record`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::args::SourceArgs;
use super::capture::Run;
use super::flight::{self, FlightArgs};
use super::output;
use super::recorder::{Destination, Recorder, with_all_events};
use crate::model::{Contents, Request};

const EXAMPLES: &str = "\
Examples:
  sudo peeka sched record -- sleep 5                        the whole machine, for 5 s
  sudo peeka sched record -g -p 4242 -o app.data            one process, with its stacks
  sudo peeka sched record --last 10s --trigger-delay 50ms   the 10 s before each spike
  peeka sched lat -i peeka.data                             every report reads a recording";

/// Save a capture, for any report to read with --input
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("command", |arg| arg.help("Start this command, and record the target until it ends")))]
#[command(mut_arg("cpu", |arg| arg.hide(true)), mut_arg("all", |arg| arg.help("The whole machine")))]
pub struct Args {
    /// The recording (- for stdout); an existing one is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "peeka.data")]
    pub output: PathBuf,
    /// Also save where threads wait, on which locks, and where they run
    #[arg(short = 'g', long)]
    pub stacks: bool,
    /// Accepted as perf accepts it; changes nothing
    #[arg(short = 's', long, hide = true)]
    pub stat: bool,
    #[command(flatten)]
    pub flight: FlightArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // A file that is converted keeps the stacks that it has.
    let stacks = args.stacks || args.source.input.input.is_some();
    // As in perf, a command only says how long to record.
    let mut target = args.source.target.target(false);
    if !std::mem::take(&mut target.cpus).is_empty() {
        super::warn("recording every CPU, as threads move between them; give -C to the report");
    }
    let request = with_all_events(Request {
        target,
        // `why` must see who takes a target's CPU, and whom it waits for.
        context: stacks,
        events: if stacks { Contents::default().with_causes() } else { Contents::default() },
        ..Request::default()
    });
    if let Some(length) = args.flight.last {
        return flight::run(&args, length, &request);
    }

    let destination = Destination::prepare(&args.output)?;
    let mut run = Run::start(&args.source, &request, None)?;
    let mut recorder = Recorder::begin(destination, run.header())?;
    let capture = run.until_end(|batch| recorder.write(&batch.events))?;
    recorder.finish(&capture)?;
    output::state_capture(&capture)?;
    Ok(run.exit_code())
}
