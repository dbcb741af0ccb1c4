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
use crate::cli::waits;
use crate::model::Request;
use crate::render::perfetto::Perfetto;
use crate::why::Analyzer;

const EXTENSIONS: [&str; 5] = ["pftrace", "perfetto-trace", "perfetto", "pb", "proto"];

const EXAMPLES: &str = "\
Examples:
  peeka export -i peeka.data -o trace.pftrace                      then open it in Perfetto's UI
  peeka export -i perf.data --time 86401.7,86402 -o spike.pftrace  only a part";

/// Write a capture as a Perfetto trace, with CPU tracks, thread states, stacks and findings
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("input", |input| {
    let help = "A recording, or a file of perf, ftrace, trace-cmd or Perfetto (- for stdin)";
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
    let source = SourceArgs { input: args.input, ..SourceArgs::default() };
    let scope = waits::scope(&source);
    let request = Request { totals: None, ..scope.request() };
    let mut run = Run::start(&source, &request, None)?;

    let mut cast = Cast::new(&request.target);
    let mut analyzer = Analyzer::new(run.header(), scope);
    let mut trace = Perfetto::begin(&mut out, &run.header().contents)?;
    let mut capture = run.until_end(|batch| {
        analyzer.add(&batch.events);
        for event in &batch.events {
            trace.write(&mut out, event, cast.apply(event).as_ref())?;
        }
        Ok(())
    })?;
    let report = waits::conclude(&mut analyzer, &mut capture);
    trace.finish(&mut out, &report)?;
    out.finish()?;
    output::state_capture(&capture);
    Ok(ExitCode::SUCCESS)
}
