//! `peeka locks`

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::cli::args::{NativeArg, SourceArgs};
use crate::cli::capture::{DEFAULT_DURATION, Run};
use crate::cli::output::{OutputArgs, TableOrJson};
use crate::cli::waits;
use crate::render;
use crate::why::{Analyzer, Scope};

const DEFAULT_TOP: usize = 10;

const EXAMPLES: &str = "\
Examples:
  sudo peeka locks -p 4242              the locks that one process waits for, over 5 s
  sudo peeka locks -p 4242 --children   with its workers, and the locks that they share
  sudo peeka locks -p 4242 --kernel     the kernel's mutexes and rwsems too
  peeka locks -i app.data               from `peeka sched record -g`";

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
    let mut out = args.output.open(args.source.input.input.as_deref())?;
    let mut run = Run::start(&args.source, &request, DEFAULT_DURATION)?;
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
            args.top.unwrap_or(usize::MAX),
            args.idle,
        )?,
        TableOrJson::Table => {
            let layout = waits::layout(&out, args.top.unwrap_or(DEFAULT_TOP));
            render::why::locks::write(&mut out, &layout, &report, args.idle)?;
            writeln!(out)?;
            render::text::write_capture(&mut out, layout.palette, &capture)?;
        }
    }
    out.finish()?;
    Ok(run.exit_code())
}
