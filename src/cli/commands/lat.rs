//! `peeka sched lat`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use crate::analysis::groups::{GroupBy, Groups};
use crate::analysis::latency::{Latency, SortKey};
use crate::cli::args::{self, IdList, ReadyArg, SourceArgs};
use crate::cli::capture::{DEFAULT_DURATION, Run};
use crate::cli::messages::usage;
use crate::cli::output::{OutputArgs, TableOrJson};
use crate::cli::recording::recorder::{Destination, Recorder, with_all_events};
use crate::model::{Metric, Nanos, Per, Pid, Request, Timestamp, TotalsRequest};
use crate::render;

const EXAMPLES: &str = "\
Examples:
  sudo peeka sched lat -s max                 the worst delays on the machine, over 5 s
  sudo peeka sched lat --pid 4242 -p -d 30s   each thread of one process
  sudo peeka sched lat --top 5 --interval 1s  a short table every second
  sudo peeka sched lat -- make -j8            a command and its descendants
  peeka sched lat -i perf.data                a file from perf, ftrace or peeka";

/// Run-queue delay by task, as `perf sched latency`
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("pid", |pid| pid.short(None)))]
pub struct Args {
    /// Sort by these keys [default: avg,max,switch,runtime]
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',', value_enum)]
    pub sort: Vec<Sort>,
    /// One row for each thread, instead of each name
    #[arg(long, visible_alias = "pids", conflicts_with = "by")]
    pub per_thread: bool,
    /// Alone, --per-thread, as in perf; with a list, --pid
    #[arg(short = 'p', value_name = "LIST", num_args = 0..=1, value_parser = args::parse_pids)]
    pub short_p: Option<Vec<IdList<Pid>>>,
    /// What a row is
    #[arg(long, value_enum, default_value_t)]
    pub by: By,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Report on each interval of this length, until stopped or --duration has passed
    #[arg(long, value_name = "TIME", conflicts_with = "input", value_parser = args::parse_positive_duration)]
    pub interval: Option<Nanos>,
    #[command(flatten)]
    pub ready: ReadyArg,
    /// Also save the events behind the report, as `sched record` does
    #[arg(long, value_name = "FILE", conflicts_with_all = ["input", "interval"])]
    pub record: Option<PathBuf>,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub output: OutputArgs<TableOrJson>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum By {
    #[default]
    Name,
    Thread,
    Process,
    Cgroup,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Sort {
    /// The longest delay
    Max,
    /// The mean delay
    Avg,
    /// The number of switches
    Switch,
    /// Time on a CPU
    Runtime,
    /// The id, lowest first
    Pid,
    /// The 99th percentile of delay
    P99,
    /// The sum of the delays
    Total,
}

impl From<Sort> for SortKey {
    fn from(sort: Sort) -> Self {
        match sort {
            Sort::Max => Self::Max,
            Sort::Avg => Self::Avg,
            Sort::Switch => Self::Switch,
            Sort::Runtime => Self::Runtime,
            Sort::Pid => Self::Pid,
            Sort::P99 => Self::P99,
            Sort::Total => Self::Total,
        }
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let bare_p = args.short_p.as_ref().is_some_and(Vec::is_empty);
    args.source.target.add_pids(IdList::join(&args.short_p.take().unwrap_or_default()));
    let by = match args.by {
        _ if bare_p || args.per_thread => GroupBy::Thread,
        By::Name => GroupBy::Name,
        By::Thread => GroupBy::Thread,
        By::Process => GroupBy::Process,
        By::Cgroup => GroupBy::Cgroup,
    };
    let request = Request {
        target: args.source.target(),
        ready: args.ready.into(),
        totals: Some(TotalsRequest::with(Some((Metric::Delay, Per::Thread)))),
        cgroups: by == GroupBy::Cgroup,
        ..Request::default()
    };
    let request = if args.record.is_some() { with_all_events(request) } else { request };
    let destination = args.record.as_ref().map(|path| Destination::prepare(path, None));
    let destination = destination.transpose()?;
    let input = args.source.input.input.as_deref();
    let mut out = args.output.open(input)?;
    let recording = destination.as_ref().and_then(Destination::entry);
    if recording.zip(out.entry()).is_some_and(|(recording, report)| recording.is_same_as(report)) {
        return Err(usage("--record and -o name the same file; give each its own"));
    }
    let mut run =
        Run::start(&args.source, &request, DEFAULT_DURATION.filter(|_| args.interval.is_none()))?;
    let mut recorder = destination.map(|to| Recorder::begin(to, run.header())).transpose()?;

    let sort = Vec::from_iter(args.sort.iter().copied().map(SortKey::from));
    let mut checkpoint = run.header().start;
    while !run.is_finished() {
        // After a stall, one long interval rather than a burst of empty ones.
        checkpoint = args.interval.map_or(Timestamp::MAX, |interval| {
            let due = checkpoint + interval;
            if due > crate::live::now() { due } else { crate::live::now() + interval }
        });
        let mut groups = Groups::new(by);
        let capture = run.until(checkpoint, |batch| {
            groups.add(batch.threads.drain(..));
            recorder.iter_mut().try_for_each(|recorder| recorder.write(&batch.events))
        })?;
        recorder.take().into_iter().try_for_each(|recorder| recorder.finish(&capture))?;
        let latency = Latency::new(groups, &sort);
        match args.output.format() {
            TableOrJson::Json => render::latency::json(&mut out, &capture, &latency, args.top)?,
            TableOrJson::Table => {
                let shows_sleepers = run.header().target.lists_ids();
                let table = render::latency::Table {
                    palette: out.palette,
                    top: args.top,
                    shows_sleepers,
                    input,
                };
                table.write(&mut out, &capture, &latency)?;
                if !run.is_finished() {
                    writeln!(out)?;
                }
            }
        }
        if !run.is_finished() {
            out.show_so_far()?;
        }
    }
    out.finish()?;
    Ok(run.exit_code())
}
