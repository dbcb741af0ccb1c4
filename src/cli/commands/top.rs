//! `peeka top`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::attach::Attachment;
use crate::analysis::profile::{FunctionOrder, Period, Profiler, Scope, WaitFilter};
use crate::cli::args::{self, InputArgs, SourceArgs};
use crate::cli::capture::Run;
use crate::cli::messages::{usage, warn};
use crate::cli::output::OutputArgs;
use crate::cli::profile::{self, LayerArgs, ProfileFormat};
use crate::live::{self, counters};
use crate::model::{Capture, Contents, Nanos, PerfEvent, Pid, Request, Timestamp};
use crate::model::{CpuSampling, SampledEvent, TotalsRequest, Uncounted, Window};
use crate::render::profile::{dot, json::Snapshots, table, tree};
use crate::tui::{self, Opening, Plan};

const EXAMPLES: &str = "\
On a terminal it opens the UI, or with --cycles, --duration or a COMMAND prints one table.
On a pipe it prints a line of JSON every second.

Examples:
  sudo peeka top -p 4242                                 the UI, on one process
  sudo peeka top -p 4242 | jq '.functions[:5]'           the five busiest functions
  sudo peeka top --wall -o wall.svg -- ./server          running and waiting in one flame graph
  sudo peeka top -p 4242 -e page-faults --period 10 -d 5 who touches new memory";

pub const DEFAULT_INTERVAL: Nanos = Nanos::millis(10);
const SNAPSHOT_INTERVAL: Nanos = Nanos::millis(1_000);
/// Between the checkpoints of a report that is written only at its end.
const MERGE_INTERVAL: Nanos = Nanos::millis(10_000);
const SHORTEST_INTERVAL: Nanos = Nanos::micros(100);

/// Where threads run, by function
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("input", |input| input.short(None)))]
pub struct Args {
    /// CPU time between samples: seconds, or a time such as 1ms [default: 0.01]
    #[arg(short, long, value_name = "TIME", conflicts_with = "input")]
    #[arg(value_parser = parse_interval)]
    interval: Option<Nanos>,
    /// Stop after N snapshots, of one second each; -1 for never
    #[arg(short, long, value_name = "N", default_value_t = -1, conflicts_with = "input")]
    #[arg(allow_negative_numbers = true, value_parser = parse_cycles)]
    cycles: i64,
    /// The order of the functions [default: own; with --wall, own-time]
    #[arg(short, long, value_name = "KEY", value_enum)]
    sort: Option<Sort>,
    /// Only the first N functions [default: in a table, those above 0.5%]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Add the time that threads spend off the CPU
    #[arg(long)]
    wall: bool,
    /// Sample this event, and not the CPU clock; `peeka events` lists them
    #[arg(short, long, requires = "period", conflicts_with_all = ["interval", "wall", "input"])]
    #[arg(value_parser = PerfEvent::named)]
    event: Option<&'static PerfEvent>,
    /// Take a sample every N occurrences of the event
    #[arg(long, value_name = "N", requires = "event")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..1 << 62))]
    period: Option<u64>,
    /// Include peeka's own threads
    #[arg(long)]
    no_filter_peeka: bool,
    #[command(flatten)]
    layers: LayerArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: OutputArgs<ProfileFormat>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Sort {
    /// Samples with the function on top
    Own,
    /// Samples with the function anywhere
    Total,
    /// As own, with the off-CPU time of --wall
    OwnTime,
    /// As total, with the off-CPU time of --wall
    TotalTime,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if let Ok(cycles) = u64::try_from(args.cycles) {
        let limit = Nanos(SNAPSHOT_INTERVAL.0.saturating_mul(cycles));
        args.source.live.duration = Some(args.source.live.duration.unwrap_or(limit).min(limit));
    }
    let attachment = args.attachment()?;
    args.source.target.add_pids(attachment.as_ref().map(Attachment::pid));
    if args.wants_ui() {
        return open_ui(&args, attachment.is_some());
    }
    let input = args.source.input.input.clone();
    let mut out = profile::open(&args.output, input.as_deref())?;
    let is_stream = args.output.output.is_none() && !out.is_terminal;
    let default_format = if is_stream { ProfileFormat::Json } else { ProfileFormat::Table };
    let format = args.output.chosen_format().unwrap_or(default_format);

    if let Some(attachment) = attachment {
        warn(format!("showing the attached process {attachment}; `peeka detach` forgets it"));
    }
    let request = Request { cgroups: format == ProfileFormat::Pprof, ..args.request()? };
    let mut run = Run::start(&args.source, &request, None)?;
    let mut profiler = Profiler::new(args.scope_for(&run.header().contents)?)
        .with_native(args.layers.native.shown);
    let start = run.header().start;
    let top_id = format!("top_{:x}", start.0);
    let snapshots = Snapshots { top_id, order: args.order(), rows: args.top };
    if format == ProfileFormat::Json && args.output.output.is_none() {
        run.hide_progress();
    }

    let capture = &mut Capture::default();
    while !run.is_finished() {
        let checkpoint = match format {
            ProfileFormat::Json => next_snapshot(start),
            _ => live::now() + MERGE_INTERVAL,
        };
        let latest = run.until(checkpoint, |batch| {
            profiler.add(batch);
            Ok(())
        })?;
        capture.extend(latest);
        if !run.is_finished() {
            profiler.merge_exited();
            if format != ProfileFormat::Json {
                continue;
            }
        }
        let open_waits = match args.wall && !run.is_finished() {
            true => run.open_waits(|batch| profiler.add(batch))?,
            false => Vec::new(),
        };
        let profile = profiler.profile_with(&open_waits, capture.lost_events > 0);
        match format {
            ProfileFormat::Json => snapshots.write(&mut out, &profile, capture)?,
            ProfileFormat::Table => {
                let layout =
                    table::Layout { palette: out.palette, order: args.order(), rows: args.top };
                table::write(&mut out, layout, &profile, capture)?;
            }
            ProfileFormat::Tree => {
                let layout =
                    table::Layout { palette: out.palette, order: args.order(), rows: args.top };
                tree::write(&mut out, layout, &profile, capture)?;
            }
            ProfileFormat::Dot => dot::write(&mut out, args.top, &profile, capture)?,
            _ => profile::export(&mut out, format, &profile, run.header(), capture)?,
        }
        if !run.is_finished() {
            out.show_so_far()?;
        }
    }
    out.finish()?;
    Ok(run.exit_code())
}

fn open_ui(args: &Args, attached: bool) -> Result<ExitCode> {
    let InputArgs { input, time } = args.source.input.clone();
    let plan = Plan {
        request: args.request()?,
        options: args.source.live.options(),
        input: input.map(|path| (path, time.unwrap_or(Window::ALWAYS))),
        scope: args.scope(),
        native: args.layers.native.shown,
        ..Plan::default()
    };
    let by_total = matches!(args.sort, Some(Sort::Total | Sort::TotalTime));
    tui::run(plan, Opening::Capture { attached, by_total }).map(|()| ExitCode::SUCCESS)
}

impl Args {
    fn wants_ui(&self) -> bool {
        let (output, live) = (&self.output, &self.source.live);
        let wants_report = output.chosen_format().is_some() || output.output.is_some();
        !wants_report && live.duration.is_none() && live.command.is_empty() && tui::is_available()
    }

    /// It is in force only where nothing else names a target.
    fn attachment(&self) -> Result<Option<Attachment>> {
        let is_named = self.source.target.is_given() || !self.source.live.command.is_empty();
        if is_named || self.source.input.input.is_some() { Ok(None) } else { Attachment::current() }
    }

    fn request(&self) -> Result<Request> {
        let (cpu_sample_interval, event) = match self.event.zip(self.period) {
            None => (Some(self.interval.unwrap_or(DEFAULT_INTERVAL)), None),
            Some((event, period)) if event.is_clock() => {
                (Some(check_interval(Nanos(period)).map_err(usage)?), None)
            }
            Some((event, period)) => {
                ensure!(
                    counters::probe(event)? != Err(Uncounted::NotSupported),
                    "{} is not supported on this machine; `peeka events` lists what is",
                    event.name
                );
                (None, Some(SampledEvent { kind: event.kind as u32, config: event.config, period }))
            }
        };
        Ok(Request {
            target: self.source.target(),
            totals: self.wall.then(|| TotalsRequest::with(None)),
            events: Contents {
                cpu_sample_interval,
                wait_samples: self.wall,
                ..Contents::default()
            },
            cpu_sampling: CpuSampling { event, own_threads: self.no_filter_peeka },
            ..Request::default()
        })
    }

    /// Without a period if that is the source's to tell.
    fn scope(&self) -> Scope {
        let sampled = self.event.filter(|event| !event.is_clock()).zip(self.period);
        let filters_peeka = !self.no_filter_peeka && self.source.input.input.is_none();
        Scope {
            period: sampled.map(|(event, count)| Period::Events { name: &event.name, count }),
            waits: self.wall.then(WaitFilter::default),
            layers: self.layers.into(),
            without: filters_peeka.then(Pid::own),
            ..Scope::default()
        }
    }

    fn scope_for(&self, contents: &Contents) -> Result<Scope> {
        let mut scope = self.scope();
        scope.period = scope.period.or(contents.cpu_sample_interval.map(Period::Time));
        ensure!(
            scope.period.is_some() && (contents.wait_samples || !self.wall),
            "this capture has no stack samples; make one with `peeka sched record -g`"
        );
        Ok(scope)
    }

    fn order(&self) -> FunctionOrder {
        match self.sort.unwrap_or(if self.wall { Sort::OwnTime } else { Sort::Own }) {
            Sort::Own => FunctionOrder::OwnSamples,
            Sort::Total => FunctionOrder::TotalSamples,
            Sort::OwnTime => FunctionOrder::OwnTime,
            Sort::TotalTime => FunctionOrder::TotalTime,
        }
    }
}

/// The next whole second of the capture, so that a stall causes no burst of snapshots.
fn next_snapshot(start: Timestamp) -> Timestamp {
    let passed = (live::now() - start).0 / SNAPSHOT_INTERVAL.0;
    start + Nanos((passed + 1) * SNAPSHOT_INTERVAL.0)
}

fn parse_interval(text: &str) -> Result<Nanos, String> {
    check_interval(args::parse_duration(text)?)
}

fn check_interval(interval: Nanos) -> Result<Nanos, String> {
    let too_short = || format!("samples must be at least {SHORTEST_INTERVAL} apart");
    (interval >= SHORTEST_INTERVAL).then_some(interval).ok_or_else(too_short)
}

fn parse_cycles(text: &str) -> Result<i64, String> {
    let cycles = text.parse().ok().filter(|&cycles| cycles == -1 || cycles > 0);
    cycles.ok_or_else(|| "give a number of snapshots, or -1 for no limit".into())
}
