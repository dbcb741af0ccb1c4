//! `peeka sched map`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::analysis::cast::Cast;
use crate::cli::args::SourceArgs;
use crate::cli::capture::Run;
use crate::cli::files::{self, Content};
use crate::cli::output::{self, Output};
use crate::model::{Contents, Request};
use crate::render::map::Map;

const EXAMPLES: &str = "\
A column is a CPU, and * marks the one that switched. A dot is idle, and a dash is any thread
outside the target.

Examples:
  peeka sched map -i peeka.data --time 86401.73,86401.75   who held the CPUs during a delay
  sudo peeka sched map -C 2-3 -d 100ms                     two CPUs, live";

/// What ran on each CPU, a line for each switch, as `perf sched map`
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub source: SourceArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = Request {
        target: args.source.target(),
        events: Contents { switches: true, ..Contents::default() },
        // A column must show when its CPU goes idle, whoever leaves it.
        context: true,
        ..Request::default()
    };
    let input = args.source.input.input.as_deref();
    let mut out = Output::open(args.output.as_deref(), Content::Report, input)?;
    if let Some(path) = &args.output {
        files::refuse_other_formats(path, "text", &["txt", "text"])?;
    }
    let mut run = Run::start(&args.source, &request, None)?;
    run.hide_progress();

    let mut cast = Cast::new(&request.target);
    let mut map = Map::new(out.palette, &request.target, run.header().cpus);
    let capture = run.until_end(|batch| {
        for event in &batch.events {
            if let Some(actors) = cast.apply(event) {
                map.write(&mut out, event, &actors)?;
            }
        }
        if input.is_none() { out.show_so_far() } else { Ok(()) }
    })?;
    out.finish()?;
    output::state_capture(&capture);
    Ok(run.exit_code())
}
