//! `peeka sched timehist`

use std::process::ExitCode;

use anyhow::Result;

use crate::analysis::run_summary::RunSummary;
use crate::analysis::timeline::{Row, Shown, Timeline};
use crate::cli::args::{self, ReadyArg, SourceArgs};
use crate::cli::capture::Run;
use crate::cli::output::{self, OutputArgs, TableOrJson};
use crate::model::{Contents, Nanos, Request, SliceFilter};
use crate::render::profile::NO_STACKS;
use crate::render::timehist::{Columns, JsonRows, Rows, TextRows};
use crate::render::{self, json};

const EXAMPLES: &str = "\
A row's time is the end of its run: the wait and the delay came before that run.

Examples:
  sudo peeka sched timehist -p 4242 --state           every slice of one process
  sudo peeka sched timehist --min-delay 5ms           only the long waits for a CPU
  sudo peeka sched timehist -p 4242 -d 5 | sort -k 4 -nr | head
  sudo peeka sched timehist -p 4242 -g --min-wait 1s  long waits, and where they were
  peeka sched timehist -i perf.data --wakeups         who woke whom";

const DEFAULT_FRAMES: usize = 5;

/// One row for each stay of a thread on a CPU, as `perf sched timehist`
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show the state in which the thread left the CPU
    #[arg(long)]
    pub state: bool,
    /// Show who ran next
    #[arg(short, long)]
    pub next: bool,
    /// Show the thread's priority
    #[arg(long)]
    pub show_prio: bool,
    /// Show where the thread waited; short waits are sampled
    #[arg(short = 'g', long, visible_alias = "stacks")]
    pub call_graph: bool,
    /// Show at most this many frames in a row of text [default: 5]
    #[arg(long, value_name = "N", requires = "call_graph")]
    pub max_stack: Option<usize>,
    /// Show who woke whom
    #[arg(short, long)]
    pub wakeups: bool,
    /// Show moves between CPUs
    #[arg(short = 'M', long)]
    pub migrations: bool,
    /// Show only a summary of run times by thread
    #[arg(short, long, conflicts_with = "with_summary")]
    pub summary: bool,
    /// Show the rows, and then the summary
    #[arg(short = 'S', long)]
    pub with_summary: bool,
    /// Only slices with at least this run-queue delay, such as 5ms
    #[arg(long, value_name = "TIME", value_parser = args::parse_duration)]
    pub min_delay: Option<Nanos>,
    /// Only slices with at least this wait
    #[arg(long, value_name = "TIME", value_parser = args::parse_duration)]
    pub min_wait: Option<Nanos>,
    #[command(flatten)]
    pub ready: ReadyArg,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub output: OutputArgs<TableOrJson>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let input = args.source.input.input.as_deref();
    let (min_wait, min_delay) =
        (args.min_wait.unwrap_or_default(), args.min_delay.unwrap_or_default());
    let request = Request {
        target: args.source.target(),
        ready: args.ready.into(),
        slices: Some(SliceFilter { min_wait, min_delay }),
        events: Contents {
            wakings: args.wakeups,
            // A file may have only these.
            wakeups: args.wakeups && input.is_some(),
            migrations: args.migrations,
            wait_samples: args.call_graph,
            ..Contents::default()
        },
        ..Request::default()
    };
    let mut out = args.output.open(input)?;
    let mut run = Run::start(&args.source, &request, None)?;
    if !args.summary && args.output.output.is_none() {
        run.hide_progress();
    }

    let format = args.output.format();
    let frames = args.max_stack.unwrap_or(DEFAULT_FRAMES);
    let columns = Columns { state: args.state, next: args.next, priority: args.show_prio, frames };
    let mut rows: Option<Box<dyn Rows>> = match format {
        _ if args.summary => None,
        TableOrJson::Table => Some(Box::new(TextRows::begin(&mut out, columns)?)),
        TableOrJson::Json => Some(Box::new(JsonRows)),
    };
    let mut summary = (args.summary || args.with_summary).then(RunSummary::default);
    let shown = Shown {
        wakeups: args.wakeups,
        migrations: args.migrations,
        only_with_their_slice: min_wait > Nanos::ZERO || min_delay > Nanos::ZERO,
    };
    let contents = run.header().contents;
    let mut timeline = Timeline::new(shown, &contents, &request.target);

    let mut capture = run.until_end(|batch| {
        for event in &batch.events {
            let Some(row) = timeline.row(event) else { continue };
            if let (Some(summary), Row::Slice { thread, slice, .. }) = (&mut summary, &row) {
                summary.add(thread, event.cpu, slice);
            }
            let Some(rows) = &mut rows else { continue };
            if let Row::Slice { held, .. } = &row {
                for earlier in held {
                    rows.write(&mut out, earlier.time, earlier.cpu, &earlier.row)?;
                }
            }
            rows.write(&mut out, event.time, event.cpu, &row)?;
        }
        if input.is_none() { out.show_so_far() } else { Ok(()) }
    })?;
    if args.migrations && !contents.migrations {
        capture.notices.push("Migrations are not in this capture.".into());
    }
    if args.call_graph && !contents.wait_samples {
        capture.notices.push(NO_STACKS.into());
    }

    if timeline.doubts_wakers {
        let doubt = "This capture does not tell interrupts from tasks, so a waker may be only \
                     the task that was interrupted.";
        capture.notices.push(doubt.into());
    }

    let threads = summary.map(RunSummary::finish);
    match format {
        TableOrJson::Json => {
            threads
                .iter()
                .flatten()
                .try_for_each(|thread| json::record(&mut out, "summary", thread))?;
            json::record(&mut out, "capture", &capture)?;
            out.finish()?;
        }
        TableOrJson::Table => {
            threads.iter().try_for_each(|threads| render::run_summary::write(&mut out, threads))?;
            out.finish()?;
            output::state_capture(&capture);
        }
    }
    Ok(run.exit_code())
}
