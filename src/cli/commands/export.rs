//! `peeka export`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::analysis::cast::Cast;
use crate::cli::args::{InputArgs, SourceArgs};
use crate::cli::capture::Run;
use crate::cli::files::{self, Content};
use crate::cli::messages::usage;
use crate::cli::output::{self, Output};
use crate::cli::recording::recorder::with_all_events;
use crate::model::{Ready, Request};
use crate::render::perfetto::Perfetto;

const EXTENSIONS: [&str; 5] = ["pftrace", "perfetto-trace", "perfetto", "pb", "proto"];

const EXAMPLES: &str = "\
Examples:
  peeka export -i peeka.data -o trace.pftrace                      then open it in Perfetto's UI
  peeka export -i perf.data --time 86401.7,86402 -o spike.pftrace  only a part";

/// Write a capture as a Perfetto trace, with CPU tracks, thread states and wakeups
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("input", |input| {
    let help = "A recording, a perf.data or a text trace (- for stdin)";
    input.required(true).conflicts_with(clap::builder::Resettable::Reset).help(help)
}))]
pub struct Args {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub input: InputArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let input = args.input.input.as_deref();
    let mut out = Output::open(args.output.as_deref(), Content::Events, input)?;
    if let Some(path) = &args.output {
        files::refuse_other_formats(path, "a Perfetto trace", &EXTENSIONS)?;
    }
    if out.is_terminal {
        return Err(usage("a Perfetto trace is binary; add -o trace.pftrace"));
    }
    // Only sched_waking tells the waker, and it is Perfetto's own start of a delay.
    let request = with_all_events(Request { ready: Ready::Waking, ..Request::default() });
    let source = SourceArgs { input: args.input, ..SourceArgs::default() };
    let mut run = Run::start(&source, &request, None)?;

    let mut cast = Cast::new(&request.target);
    let mut trace = Perfetto::new(run.header().contents.ready(request.ready));
    let capture = run.until_end(|batch| {
        for event in &batch.events {
            trace.write(&mut out, event, cast.apply(event).as_ref())?;
        }
        Ok(())
    })?;
    trace.finish(&mut out)?;
    out.finish()?;
    output::state_capture(&capture);
    Ok(ExitCode::SUCCESS)
}
