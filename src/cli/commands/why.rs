//! `peeka why`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::analysis::profile::{self, Period, Profiler, WaitFilter};
use crate::cli::args::{NativeArg, SourceArgs};
use crate::cli::capture::{DEFAULT_DURATION, Run};
use crate::cli::messages::usage;
use crate::cli::output::{Format, OutputArgs};
use crate::cli::waits;
use crate::model::{Header, Timestamp};
use crate::render;
use crate::render::why::html::Page;
use crate::render::why::text;
use crate::why::{Analyzer, RULES, Scope, SingleWaits};

const DEFAULT_TOP: usize = 5;
const WAITS_ON_A_PAGE: usize = 3;

const EXAMPLES: &str = "\
Examples:
  sudo peeka why -p 4242                              why one process is slow, over 5 s
  sudo peeka why --tid 4250 --worst 1 -d 30s          one thread's worst wait, step by step
  peeka why -i app.data --tid 4250 --at 86401.739038  the wait at a time from lat or timehist
  sudo peeka why -p 4242 -o report.html               one page to pass on";

fn findings_and_examples() -> String {
    let kinds: String =
        RULES.iter().map(|rule| format!("  {:<11}{}\n", rule.kind, rule.meaning)).collect();
    format!("Findings:\n{kinds}\n{EXAMPLES}")
}

/// The causes of lost time, ranked, and where the working time goes
#[derive(Debug, clap::Args)]
#[command(after_help = findings_and_examples())]
pub struct Args {
    /// Explain the wait of --tid at this time, as `sched lat` or `sched timehist` prints it
    #[arg(long, value_name = "TIME", requires = "tid", conflicts_with = "worst")]
    at: Option<Timestamp>,
    /// Explain the N worst stalls, of any kind
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    worst: Option<u16>,
    /// The first N findings, in full [default: 5 as text, cut to fit a terminal; else all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    native: NativeArg,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    output: OutputArgs<WhyFormat>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum WhyFormat {
    #[default]
    #[value(aliases = ["table", "txt"])]
    Text,
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    /// One self-contained page, with charts and flame graphs
    #[value(alias = "htm")]
    Html,
}

impl Format for WhyFormat {
    const JSON: Self = Self::Json;
}

impl Args {
    fn single_waits(&self) -> Result<SingleWaits> {
        Ok(match (self.at, self.worst) {
            (Some(_), _) if self.source.input.input.is_none() => {
                return Err(usage(
                    "--at needs the recording that has that time; give --input FILE, or catch a wait now with --worst 1",
                ));
            }
            (Some(_), _) if self.source.target.tids().len() > 1 => {
                return Err(usage("--at explains one thread's wait; give one --tid"));
            }
            (Some(time), _) => SingleWaits::At(time),
            (None, Some(count)) => SingleWaits::Worst(count.into()),
            _ if self.output.format() == WhyFormat::Html => SingleWaits::Worst(WAITS_ON_A_PAGE),
            _ => SingleWaits::None,
        })
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = args.output.format();
    let scope = Scope {
        single_waits: args.single_waits()?,
        native: args.native.shown,
        ..waits::scope(&args.source)
    };
    let mut out = args.output.open(args.source.input.input.as_deref())?;
    let mut request = scope.request();
    if args.source.input.input.is_none() && matches!(scope.single_waits, SingleWaits::None) {
        // Only single waits and a page's flame graphs need all that.
        request = waits::sparing(request);
    }
    let mut run = Run::start(&args.source, &request, DEFAULT_DURATION)?;
    let header = run.header().clone();
    let mut profilers = (format == WhyFormat::Html).then(|| profilers(&header, &scope));
    let mut analyzer = Analyzer::new(&header, scope);
    let mut capture = run.until_end(|batch| {
        analyzer.add(&batch.events);
        for profiler in profilers.iter_mut().flatten() {
            profiler.add(batch);
        }
        Ok(())
    })?;
    let report = waits::conclude(&mut analyzer, &mut capture);
    if let Some(time) = args.at {
        let (window, tid) = (capture.window, args.source.target.tids()[0]);
        let is_inside = time <= window.end && window.start - time < SingleWaits::PRINTED_PRECISION;
        ensure!(
            is_inside,
            "{time} is outside the capture; give a time from {} to {}",
            window.start,
            window.end
        );
        ensure!(
            !report.single_waits.is_empty(),
            "thread {tid} has no wait by {time}; `peeka sched timehist --tid {tid}` lists its waits"
        );
    }

    let scope_notice = run.children_notice();
    let top = args.top.unwrap_or(if format == WhyFormat::Text { DEFAULT_TOP } else { usize::MAX });
    if let Some(profilers) = profilers {
        let [off_cpu, on_cpu] =
            &profilers.map(|profiler| profiler.profile(capture.lost_events > 0));
        Page { header: &header, capture: &capture, report: &report, off_cpu, on_cpu }
            .write(&mut out, top)?;
    } else if format == WhyFormat::Json {
        render::why::json::why(&mut out, &capture, &report, top, scope_notice.as_deref())?;
    } else if args.at.is_some() || args.worst.is_some() {
        let layout = waits::layout(&out, top);
        text::write_waits(&mut out, &layout, &report, &capture)?;
    } else {
        // It moves up from the foot of the report to the verdict.
        capture.notices.retain(|notice| Some(notice) != scope_notice.as_ref());
        let layout = waits::layout(&out, top);
        let write = if args.top.is_some() { text::write } else { text::write_on_one_screen };
        write(&mut out, &layout, &report, &capture, scope_notice.as_deref())?;
    }
    out.finish()?;
    Ok(run.exit_code())
}

/// For the flame graphs: off the CPU, and on it.
fn profilers(header: &Header, scope: &Scope) -> [Profiler; 2] {
    let common = profile::Scope { without: scope.own, ..profile::Scope::default() };
    let period = header.contents.cpu_sample_interval.map(Period::Time);
    [
        profile::Scope { waits: Some(WaitFilter::default()), ..common.clone() },
        profile::Scope { period, ..common },
    ]
    .map(|profiled| Profiler::new(profiled).with_native(scope.native))
}
