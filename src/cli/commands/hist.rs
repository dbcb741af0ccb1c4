//! `peeka sched hist`

use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use crate::analysis::groups::GroupBy;
use crate::analysis::histograms::{Histograms, Split};
use crate::cli::args::{ReadyArg, SourceArgs};
use crate::cli::capture::{DEFAULT_DURATION, Run};
use crate::cli::output::{OutputArgs, TableOrJson};
use crate::model::{Metric, Request, TotalsRequest};
use crate::render;

const EXAMPLES: &str = "\
Examples:
  sudo peeka sched hist                         run-queue delay on the whole machine, over 5 s
  sudo peeka sched hist --by cgroup             the same for each service or container
  sudo peeka sched hist --of run --by thread -p 4242";

/// The distribution of delay, wait or run time
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Which time
    #[arg(long, value_enum, default_value_t)]
    pub of: Of,
    /// One histogram for each of these, the largest total first
    #[arg(long, value_enum)]
    pub by: Option<By>,
    /// Only the first N histograms
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub ready: ReadyArg,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub output: OutputArgs<TableOrJson>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Of {
    /// From ready to running
    #[default]
    Delay,
    /// From leaving the CPU to running again
    Wait,
    /// From running to leaving the CPU
    Run,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum By {
    Thread,
    Process,
    Cpu,
    Cgroup,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let metric = match args.of {
        Of::Delay => Metric::Delay,
        Of::Wait => Metric::Wait,
        Of::Run => Metric::Run,
    };
    let split = match args.by {
        None => Split::Overall,
        Some(By::Cpu) => Split::Cpu,
        Some(By::Thread) => Split::Threads(GroupBy::Thread),
        Some(By::Process) => Split::Threads(GroupBy::Process),
        Some(By::Cgroup) => Split::Threads(GroupBy::Cgroup),
    };
    let request = Request {
        target: args.source.target(),
        ready: args.ready.into(),
        totals: Some(TotalsRequest::with(Some((metric, split.per())))),
        cgroups: split == Split::Threads(GroupBy::Cgroup),
        ..Request::default()
    };
    let mut out = args.output.open(args.source.input.input.as_deref())?;
    let mut run = Run::start(&args.source, &request, DEFAULT_DURATION)?;
    let mut histograms = Histograms::new(split);
    let capture = run.until_end(|batch| {
        histograms.add(batch);
        Ok(())
    })?;

    let mut histograms = histograms.finish();
    histograms.truncate(args.top.unwrap_or(usize::MAX));
    let palette = out.palette;
    match args.output.format() {
        TableOrJson::Json => render::histogram::json(&mut out, &capture, metric, &histograms)?,
        TableOrJson::Table => {
            render::histogram::text(&mut out, palette, &capture, metric, &histograms)?
        }
    }
    out.finish()?;
    Ok(run.exit_code())
}
