//! `peeka stat`

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::args::{self, LiveArgs, TargetArgs};
use crate::cli::capture::signals::Signals;
use crate::cli::capture::{DEFAULT_DURATION, Live};
use crate::cli::messages::usage;
use crate::cli::output::{OutputArgs, TableOrJson};
use crate::live::counters::Counters;
use crate::live::{UntracedChildren, now};
use crate::model::{Capture, PerfEvent, Window};
use crate::render::counts;

const EXAMPLES: &str = "\
Examples:
  peeka stat -- make -j8                          a command and its descendants
  sudo peeka stat -p 4242 --per-thread -e cs      context switches of each thread, over 5 s
  sudo peeka stat -C 2-3 -e cycles,instructions   two CPUs";

const DEFAULT_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults,\
                              cycles,instructions,branches,branch-misses";

/// Count hardware and software events, as `perf stat`
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("cgroup", |arg| arg.hide(true)), mut_arg("max_tasks", |arg| arg.hide(true)))]
#[command(mut_arg("realtime", |arg| arg.hide(true)), mut_arg("command", args::without_dashes))]
pub struct Args {
    /// The events to count; `peeka events` lists them
    #[arg(short, long, value_name = "EVENTS", value_delimiter = ',')]
    #[arg(default_value = DEFAULT_EVENTS, value_parser = PerfEvent::named)]
    event: Vec<&'static PerfEvent>,
    /// A count for each running thread; a later thread counts for the one that created it
    #[arg(long, conflicts_with = "cpu")]
    per_thread: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    output: OutputArgs<TableOrJson>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.live.refuse_stray_id()?;
    let target = args.target.target(!args.live.command.is_empty());
    if target.names_cgroup() {
        return Err(usage(
            "stat does not count by cgroup, pod or container; use --pid with --children",
        ));
    }
    if !target.cpus.is_empty() && (target.lists_ids() || target.comm.is_some()) {
        return Err(usage(
            "stat counts for CPUs or for threads; give --cpu alone, or leave it out",
        ));
    }
    if args.per_thread && target.command {
        return Err(usage("--per-thread needs running threads; start the command, and give --pid"));
    }
    let mut out = args.output.open(None)?;
    let signals = Signals::install()?;
    let mut children = UntracedChildren::of(&target);
    let counters = Counters::open(&args.event, &target, args.per_thread)?;
    let start = now();
    let mut live = Live::begin(&args.live, signals, &target, start, DEFAULT_DURATION)?;
    live.wait_for_end();
    let (window, counts) = (Window::new(start, now()), counters.read()?);

    let mut notices = counters.notices();
    children.look_again();
    notices.extend(children.notice());
    let capture = Capture { source: "live", window, notices, ..Capture::default() };
    let palette = out.palette;
    match args.output.format() {
        TableOrJson::Table => counts::table(&mut out, palette, &capture, &counts)?,
        TableOrJson::Json => counts::json(&mut out, &capture, &counts)?,
    }
    out.finish()?;
    Ok(live.exit_code())
}
