//! `peeka sched record`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::args::{self, SourceArgs};
use crate::cli::capture::Run;
use crate::cli::capture::signals::SaveRequest;
use crate::cli::messages::warn;
use crate::cli::output;
use crate::cli::recording::flight::{self, FlightArgs};
use crate::cli::recording::recorder::{Destination, Recorder, with_all_events};
use crate::model::{Contents, Request};

const EXAMPLES: &str = "\
Examples:
  sudo peeka sched record -- sleep 5                        the whole machine, for 5 s
  sudo peeka sched record -g -- ./server                    a command, with its stacks
  sudo peeka sched record -g -p 4242 -o app.data            one process, with its stacks
  sudo peeka sched record --last 10s --trigger-delay 50ms   the 10 s before each spike
  peeka sched lat -i peeka.data                             every report reads a recording";

/// Save a capture, for any report to read with --input
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("command", |arg| {
    let help = "Start this command, and record until it ends; with -g it is the default target";
    args::without_dashes(arg).help(help)
}))]
#[command(mut_arg("cpu", |arg| arg.hide(true)), mut_arg("all", |arg| arg.help("The whole machine, even with -g and a COMMAND")))]
pub struct Args {
    /// The recording (- for stdout); an existing file is moved to FILE.old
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
    args.source.live.refuse_stray_id()?;
    let request = request(&args);
    // Its default action would end peeka, and leave the COMMAND running.
    let save_request = SaveRequest::install()?;
    if let Some(length) = args.flight.last {
        let plan = flight::Plan { flags: &args.flight, length, path: &args.output, save_request };
        return flight::run(plan, &args.source, &request);
    }

    let destination = Destination::prepare(&args.output, args.source.input.input.as_deref())?;
    let mut run = Run::start(&args.source, &request, None)?;
    let mut recorder = Recorder::begin(destination, run.header())?;
    let capture = run.until_end(|batch| {
        if save_request.take() {
            warn("SIGUSR1 saves a file only with --last; this recording goes on");
        }
        recorder.write(&batch.events)
    })?;
    recorder.finish(&capture)?;
    output::state_capture(&capture);
    Ok(run.exit_code())
}

fn request(args: &Args) -> Request {
    // A file that is converted keeps the stacks that it has.
    let stacks = args.stacks || args.source.input.input.is_some();
    let mut target_args = args.source.target.clone();
    if target_args.cpu.take().is_some() {
        warn("recording every CPU, as threads move between them; give -C to the report");
    }
    // As in perf, a command only says how long to record. But stacks tell much about a process,
    // so those of the whole machine must be asked for.
    let command_is_target = args.stacks && !args.source.live.command.is_empty();
    with_all_events(Request {
        target: target_args.target(command_is_target),
        // `why` must see who takes a target's CPU, and whom it waits for.
        context: stacks,
        events: if stacks { Contents::default().with_causes() } else { Contents::default() },
        ..Request::default()
    })
}
