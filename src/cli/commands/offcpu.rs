//! `peeka offcpu`

use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use crate::analysis::profile::{FunctionOrder, Profiler, Scope, WAITING, WaitFilter};
use crate::cli::args::{self, SourceArgs};
use crate::cli::capture::{DEFAULT_DURATION, Run};
use crate::cli::messages::usage;
use crate::cli::output::OutputArgs;
use crate::cli::profile::{self, LayerArgs, ProfileFormat};
use crate::cli::waits;
use crate::model::{Activity, Contents, Nanos, Pid, Request, TotalsRequest};
use crate::render::profile::{NO_STACKS, dot, json, ranked, table, tree};
use crate::why::{self, Analyzer};

const EXAMPLES: &str = "\
Examples:
  sudo peeka offcpu -p 4242                       where one process waits, over 5 s
  sudo peeka offcpu -p 4242 --working             without its waits for work
  sudo peeka offcpu --state D --min-block 10ms    long waits for disks and in the kernel
  sudo peeka offcpu -o waits.svg -- ./server      a flame graph of a command
  peeka offcpu -i peeka.data --by function        from `peeka sched record -g`";

const DEFAULT_STACKS: usize = 8;
const COLUMNS: usize = 100;

/// Where threads wait, by stack
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only time in these states [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_enum)]
    pub state: Vec<StateArg>,
    /// Leave out the waits for work, such as those of an idle pool
    #[arg(long)]
    pub working: bool,
    /// Only waits at least this long, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = args::parse_duration)]
    pub min_block: Option<Nanos>,
    /// Only waits at most this long
    #[arg(long, value_name = "TIME", value_parser = args::parse_positive_duration)]
    pub max_block: Option<Nanos>,
    #[command(flatten)]
    pub layers: LayerArgs,
    /// What a row is
    #[arg(long, value_enum, default_value_t)]
    pub by: By,
    /// Only the first N rows of the text [default: 8 stacks, or the functions above 0.5%]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Show every frame of a stack, with its file and line
    #[arg(long)]
    pub full_stacks: bool,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub output: OutputArgs<ProfileFormat>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum By {
    #[default]
    Stack,
    Function,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum StateArg {
    /// Blocked on a lock, a timer, a socket and the like; also S
    #[value(alias = "S")]
    Sleep,
    /// Blocked on a block device
    Io,
    /// Blocked in any other D state
    Uninterruptible,
    /// io and uninterruptible
    #[value(name = "D")]
    D,
    /// sleep, io and uninterruptible
    Blocked,
    /// Waiting for a CPU
    Runnable,
    /// Waiting for its cgroup's CPU quota
    Throttled,
    /// runnable and throttled
    #[value(name = "R")]
    R,
}

impl StateArg {
    fn covers(self, activity: Activity) -> bool {
        match self {
            Self::Sleep => activity == Activity::Sleep,
            Self::Io => activity == Activity::Io,
            Self::Uninterruptible => activity == Activity::Uninterruptible,
            Self::D => matches!(activity, Activity::Io | Activity::Uninterruptible),
            Self::Blocked => activity.is_blocked(),
            Self::Runnable => activity == Activity::Runnable,
            Self::Throttled => activity == Activity::Throttled,
            Self::R => activity.is_queued(),
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let lengths = args.min_block.unwrap_or_default()..=args.max_block.unwrap_or(Nanos::MAX);
    if lengths.is_empty() {
        return Err(usage("--min-block is above --max-block; swap them, or check their units"));
    }
    let is_wanted = |&activity: &Activity| {
        args.state.is_empty() || args.state.iter().any(|state| state.covers(activity))
    };
    let activities = WAITING.into_iter().filter(is_wanted).collect();
    let target = args.source.target();
    let tasks = target.has_whole_processes();
    let mut request = Request {
        target,
        totals: Some(TotalsRequest { distribution: None, waits: lengths.clone() }),
        events: Contents { wait_samples: true, tasks, ..Contents::default() },
        cgroups: args.output.format() == ProfileFormat::Pprof,
        ..Request::default()
    };
    let input = args.source.input.input.as_deref();
    let scope = why::Scope {
        target: request.target.clone(),
        native: args.layers.native.shown,
        ..why::Scope::default()
    };
    if args.working {
        request.events = Contents { tasks, ..scope.request().events };
    }
    let mut out = profile::open(&args.output, input)?;
    let mut run = Run::start(&args.source, &request, DEFAULT_DURATION)?;
    let mut profiler = Profiler::new(Scope {
        period: None,
        waits: Some(WaitFilter { activities, lengths }),
        layers: args.layers.into(),
        without: input.is_none().then(Pid::own),
        ..Scope::default()
    })
    .with_native(args.layers.native.shown);
    let mut analyzer = args.working.then(|| Analyzer::new(run.header(), scope));
    let mut capture = run.until_end(|batch| {
        if let Some(analyzer) = &mut analyzer {
            analyzer.add(&batch.events);
        }
        profiler.add(batch);
        Ok(())
    })?;
    capture.notices.extend(absences(&run.header().contents));
    let mut profile = profiler.profile(capture.lost_events > 0);
    if let Some(analyzer) = &mut analyzer {
        let report = waits::conclude(analyzer, &mut capture);
        let idle_of = |tid| {
            let times = report.threads.iter().filter(|time| time.thread.tid == tid);
            times.map(|time| time.idle).sum()
        };
        profile.leave_out_idle(|stack| report.idle_places.contains(stack), idle_of);
    }
    capture.notices.extend_from_slice(&profile.notices);

    let (palette, order) = (out.palette, FunctionOrder::OwnTime);
    match (args.output.format(), args.by) {
        (ProfileFormat::Table, By::Stack) => {
            let (rows, full) = (args.top.unwrap_or(DEFAULT_STACKS), args.full_stacks);
            let layout = ranked::Layout { palette, rows, columns: COLUMNS, full };
            ranked::write(&mut out, layout, &profile, &capture)?;
        }
        (ProfileFormat::Table, By::Function) => {
            let layout = table::Layout { palette, order, rows: args.top };
            table::write(&mut out, layout, &profile, &capture)?;
        }
        (ProfileFormat::Json, by) => {
            let functions = (by == By::Function).then(|| profile.functions(order));
            json::write_off_cpu(&mut out, &profile, functions.as_deref(), &capture)?;
        }
        (ProfileFormat::Tree, _) => {
            let layout = table::Layout { palette, order, rows: args.top };
            tree::write(&mut out, layout, &profile, &capture)?;
        }
        (ProfileFormat::Dot, _) => dot::write(&mut out, args.top, &profile, &capture)?,
        (format, _) => profile::export(&mut out, format, &profile, run.header(), &capture)?,
    }
    out.finish()?;
    Ok(run.exit_code())
}

/// What a file lacks for this report.
fn absences(contents: &Contents) -> impl Iterator<Item = String> {
    let absences = [
        (contents.wait_samples, NO_STACKS),
        (contents.exact_states, "Here io counts as uninterruptible, and throttled as runnable."),
    ];
    absences.into_iter().filter(|absence| !absence.0).map(|absence| absence.1.into())
}
