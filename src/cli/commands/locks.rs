//! `peeka locks`

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::cli::args::{NativeArg, SourceArgs};
use crate::cli::capture::{DEFAULT_DURATION, Run};
use crate::cli::messages::usage;
use crate::cli::output::{OutputArgs, TableOrJson};
use crate::cli::waits;
use crate::live::LockMeter;
use crate::model::LockReadings;
use crate::render;
use crate::render::why::lock_rows::lock_rows;
use crate::why::{Analyzer, Scope};

const DEFAULT_TOP: usize = 10;

const EXAMPLES: &str = "\
Examples:
  sudo peeka locks -p 4242                   the locks that one process waits for, over 5 s
  sudo peeka locks -p 4242 --children        with its workers, and the locks that they share
  sudo peeka locks -p 4242 --kernel          the kernel's mutexes and rwsems too
  sudo peeka locks --acquisitions -- ./app   count every acquisition, contended or not
  peeka locks -i app.data                    from `peeka sched record -g`";

/// Contended locks, their waiters and their holders
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Also list the kernel's own sleeping locks (Linux 5.19 and later)
    #[arg(long)]
    kernel: bool,
    /// Also list condvars, joins and parked pools
    #[arg(long)]
    idle: bool,
    /// Also count every acquisition of pthread and Python locks, contended or not, with uprobes
    #[arg(long, conflicts_with = "input")]
    acquisitions: bool,
    /// Only the first N locks [default: 10 in a table, else all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    native: NativeArg,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: OutputArgs<TableOrJson>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let scope = Scope { native: args.native.shown, ..waits::scope(&args.source) };
    let mut request = scope.request();
    (request.events.kernel_locks, request.events.collections) = (args.kernel, false);
    request.events.tasks = false;
    let mut out = args.output.open(args.source.input.input.as_deref())?;
    let mut run = Run::start_with(&args.source, &request, DEFAULT_DURATION, meter(&args)?)?;
    let contents = run.header().contents;
    if !contents.calls {
        bail!("this file does not say what threads block on; record with `peeka sched record -g`");
    }
    let mut analyzer = Analyzer::new(run.header(), scope);
    let mut capture = run.until_end(|batch| {
        analyzer.add(&batch.events);
        Ok(())
    })?;
    let mut report = waits::conclude(&mut analyzer, &mut capture);
    report.locks.retain(|lock| args.kernel || !lock.kind.is_in_kernel());
    let mut readings = match run.take_meter() {
        Some(meter) => meter.finish(capture.window)?,
        None => LockReadings::default(),
    };
    capture.notices.append(&mut readings.notices);
    let rows = lock_rows(&report.locks, &readings);
    if args.kernel && !contents.kernel_locks {
        capture.notices.push(
            "Kernel locks are missing: they need the contention tracepoints of Linux 5.19.".into(),
        );
    }

    match args.output.format() {
        TableOrJson::Json => render::why::json::locks(
            &mut out,
            &capture,
            &report,
            &rows,
            args.top.unwrap_or(usize::MAX),
            args.idle,
        )?,
        TableOrJson::Table => {
            let layout = waits::layout(&out, args.top.unwrap_or(DEFAULT_TOP));
            render::why::locks::write(&mut out, &layout, &report, &rows, args.idle)?;
            writeln!(out)?;
            render::text::write_capture(&mut out, layout.palette, &capture)?;
        }
    }
    out.finish()?;
    Ok(run.exit_code())
}

/// A file has nothing to measure.
fn meter(args: &Args) -> Result<Option<LockMeter>> {
    if args.source.input.input.is_some() {
        return Ok(None);
    }
    let mut meter = LockMeter::start();
    if args.acquisitions {
        let target = args.source.target();
        let is_narrowed = target.comm.is_some() || target.names_cgroup();
        let names_processes = !target.pids.is_empty() || target.command;
        if !names_processes || is_narrowed || !target.tids.is_empty() || !target.cpus.is_empty() {
            return Err(usage(
                "--acquisitions counts in whole processes; name them with --pid or a COMMAND alone",
            ));
        }
        meter.count_acquisitions(&target)?;
    }
    Ok(Some(meter))
}
