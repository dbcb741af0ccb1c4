//! `peeka diff`

mod input;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use self::input::Input;
use crate::cli::files::FileId;
use crate::cli::output::{Format, Output, OutputArgs};
use crate::diff::{self, Options, Scaling};
use crate::render::diff::{Comparison, flame, html, json, text};

const STATUS_IF_WORSE: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  peeka diff old.pb.gz new.pb.gz -o diff.svg    a differential flame graph of two profiles
  peeka diff main.folded branch.folded --check  a gate for CI";

/// What got worse or better between two profiles
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A folded or pprof profile (- for stdin)
    before: PathBuf,
    /// Another of the same kind
    after: PathBuf,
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
    let out = args.open_output()?;
    let before = Input::open(&args.before)?;
    let after = Input::open(&args.after)?;
    let (before_name, after_name) = (&before.name.clone(), &after.name.clone());
    let diff =
        &diff::compare_profiles(&before.read_profile()?, &after.read_profile()?, args.options())?;

    let comparison = Comparison { diff, before_name, after_name, top: args.top };
    let written = write(out, args.output.format(), &comparison);
    // A reader that has left early, as `head` does, must not open the gate.
    if args.check && diff.has_worse() && written.as_ref().err().is_none_or(is_broken_pipe) {
        return Ok(ExitCode::from(STATUS_IF_WORSE));
    }
    written.map(|()| ExitCode::SUCCESS)
}

fn write(mut out: Output, format: DiffFormat, comparison: &Comparison) -> Result<()> {
    let palette = out.palette;
    match format {
        DiffFormat::Text => text::write(&mut out, palette, comparison)?,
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
        self.output.open(Some(if is_before { &self.before } else { &self.after }))
    }
}

/// Returns a share, so 0.1 for `10` or `10%`.
fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or_else(|| "give a percentage, such as 10".into())
}
