//! `peeka diff`

mod input;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use anyhow::{Result, bail};
use clap::ValueEnum;

use self::input::{CaptureFile, Input, name_of};
use crate::cli::args::{TargetArgs, parse_window};
use crate::cli::files::FileId;
use crate::cli::messages::usage;
use crate::cli::output::{Format, Output, OutputArgs};
use crate::cli::waits;
use crate::diff::capture::compare_captures;
use crate::diff::report::Diff;
use crate::diff::{Options, Scaling, compare_profiles};
use crate::model::Window;
use crate::render::diff::{Comparison, flame, html, json, text};
use crate::why::Scope;

const STATUS_IF_WORSE: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  peeka diff monday.data tuesday.data              two of `peeka sched record -g`
  peeka diff app.data --time ,86400 --time 86400,  two parts of one
  peeka diff old.pb.gz new.pb.gz -o diff.svg       a differential flame graph of two profiles
  peeka diff main.folded branch.folded --check     a gate for CI";

/// What got worse or better between two captures or profiles
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("all", |arg| arg.help("All that the files have")))]
pub struct Args {
    /// A recording, a perf.data, a text trace, or a folded or pprof profile (- for stdin)
    before: PathBuf,
    /// Another of the same kind [default: BEFORE again, with two of --time]
    after: Option<PathBuf>,
    /// Only this part, in seconds; give it twice, for BEFORE and for AFTER
    #[arg(long, value_name = "START,END", value_parser = parse_window)]
    time: Vec<Window>,
    /// Exit with status 3 if something got worse
    #[arg(long)]
    check: bool,
    /// Report only what grew or shrank by more than this
    #[arg(long, value_name = "PERCENT", default_value = "25", value_parser = parse_percent)]
    threshold: f64,
    /// What to allow for
    #[arg(long, value_name = "FOR", value_enum, default_value_t)]
    scale: ScaleArg,
    /// The first N changes and functions, changed or not [default: 10 changed ones as text]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    output: OutputArgs<DiffFormat>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum ScaleArg {
    /// A different length, and a different load
    #[default]
    Load,
    /// A different length only
    Length,
    /// Nothing, for two runs that did the same work
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum DiffFormat {
    #[default]
    #[value(aliases = ["table", "txt"])]
    Text,
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    /// A differential flame graph
    Svg,
    /// One self-contained page
    #[value(alias = "htm")]
    Html,
}

impl Format for DiffFormat {
    const JSON: Self = Self::Json;
}

pub fn run(args: Args) -> Result<ExitCode> {
    let times = args.times()?;
    let out = args.open_output()?;
    let diff = &compare(&args, times)?;

    let (before_name, after_name) = (&name_of(&args.before), &name_of(args.after()));
    let comparison = Comparison { diff, before_name, after_name, top: args.top };
    let written = write(out, args.output.format(), &comparison);
    // A reader that has left early, as `head` does, must not open the gate.
    if args.check && diff.has_worse() && written.as_ref().err().is_none_or(is_broken_pipe) {
        return Ok(ExitCode::from(STATUS_IF_WORSE));
    }
    written.map(|()| ExitCode::SUCCESS)
}

fn compare(args: &Args, times: [Window; 2]) -> Result<Diff> {
    let before = Input::open(&args.before)?;
    let after = args.after.as_deref().filter(|&after| after != args.before);
    let after = after.map(Input::open).transpose()?;
    match (&before, after.as_ref().unwrap_or(&before)) {
        (Input::Capture(before), Input::Capture(after)) => {
            compare_files(args, [before, after], times)
        }
        (Input::Profile(before), Input::Profile(after)) => {
            if args.target.is_given() || !args.time.is_empty() {
                return Err(usage(
                    "a profile has no threads or times to choose; leave those flags out",
                ));
            }
            compare_profiles(before, after, args.options())
        }
        (Input::Capture(file), _) | (_, Input::Capture(file)) => {
            // It may be no capture either, which is the more useful thing to say.
            file.analyse(&Scope::default(), Window::default())?;
            bail!(
                "one file is a capture, and the other a profile; make a profile of the capture \
                 with `peeka top --input FILE -o FILE.pprof`, or likewise with offcpu"
            )
        }
    }
}

fn compare_files(args: &Args, files: [&CaptureFile; 2], times: [Window; 2]) -> Result<Diff> {
    let scope = &Scope::of(args.target.target(false), None);
    let (before, after) = thread::scope(|threads| {
        let before = threads.spawn(|| files[0].analyse(scope, times[0]));
        let after = files[1].analyse(scope, times[1]);
        (before.join().expect("the analysis does not panic"), after)
    });
    compare_captures(before?, after?, args.options())
}

fn write(mut out: Output, format: DiffFormat, comparison: &Comparison) -> Result<()> {
    let layout = waits::layout(&out, usize::MAX);
    match format {
        DiffFormat::Text => text::write(&mut out, &layout, comparison)?,
        DiffFormat::Json => json::write(&mut out, comparison)?,
        DiffFormat::Svg => flame::write(&mut out, comparison)?,
        DiffFormat::Html => html::write(&mut out, comparison)?,
    }
    out.finish()
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}

impl Args {
    fn after(&self) -> &Path {
        self.after.as_deref().unwrap_or(&self.before)
    }

    fn times(&self) -> Result<[Window; 2]> {
        match self.time[..] {
            [before, after] => Ok([before, after]),
            [] if self.after.is_some() => Ok([Window::ALWAYS; 2]),
            [] => Err(usage("give a second file, or two parts of this one with two of --time")),
            _ => Err(usage(
                "give --time twice, for BEFORE and for AFTER; `--time ,` is a whole file",
            )),
        }
    }

    fn options(&self) -> Options {
        let scaling = match self.scale {
            ScaleArg::Load => Scaling::LengthAndLoad,
            ScaleArg::Length => Scaling::Length,
            ScaleArg::None => Scaling::None,
        };
        Options { scaling, threshold: self.threshold }
    }

    /// An output guards one input, so it is given the one that it would overwrite.
    fn open_output(&self) -> Result<Output> {
        let named = self.output.output.as_deref().filter(|&path| path != Path::new("-"));
        let destination = named.map_or_else(|| FileId::of_open(io::stdout()), FileId::of_input);
        let is_before = destination.is_some() && destination == FileId::of_input(&self.before);
        self.output.open(Some(if is_before { &self.before } else { self.after() }))
    }
}

/// Returns a share, so 0.1 for `10` or `10%`.
fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or_else(|| "give a percentage, such as 10".into())
}
