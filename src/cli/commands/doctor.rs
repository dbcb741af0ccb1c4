//! `peeka doctor`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::cli::output::{OutputArgs, TableOrJson};
use crate::live::Options;
use crate::live::health::{self, Check, Status};
use crate::model::text::printable;
use crate::render::json;
use crate::render::text::{Palette, Style};

const EXAMPLES: &str = "\
It traces only itself, and exits with 1 if peeka cannot trace here.

Examples:
  sudo peeka doctor       what works on this machine
  peeka doctor --json     what this user lacks, for a script";

/// Check the kernel, privileges and optional features, and say how to mend each
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show libbpf's and the verifier's messages
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    output: OutputArgs<TableOrJson>,
}

#[derive(Serialize)]
struct Report<'a> {
    can_trace: bool,
    checks: &'a [Check],
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = args.output.open(None)?;
    let checks = &health::examine(&Options { verbose: args.verbose, ..Options::default() });
    let can_trace = checks.iter().all(|check| check.status != Status::Failed);
    let (report, palette) = (Report { can_trace, checks }, out.palette);
    match args.output.format() {
        TableOrJson::Json => json::object(&mut out, "doctor", report)?,
        TableOrJson::Table => write_table(&mut out, palette, &report)?,
    }
    out.finish()?;
    Ok(if can_trace { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn write_table(out: &mut dyn Write, palette: Palette, report: &Report<'_>) -> io::Result<()> {
    let width = report.checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    for Check { name, status, detail } in report.checks {
        let (word, style) = match status {
            Status::Ok => ("ok", Style::Plain),
            Status::Limited => ("limited", Style::Yellow),
            Status::Failed => ("FAILED", Style::Red),
            Status::Untried => ("untried", Style::Dim),
        };
        // A remedy follows its cause, and gets a line of its own.
        let detail = printable(detail).replacen("; ", &format!("\n{:1$}-> ", "", width + 11), 1);
        writeln!(out, "{}  {name:width$}  {detail}", palette.paint(style, format!("{word:7}")))?;
    }
    writeln!(out, "\npeeka {} trace here.", if report.can_trace { "can" } else { "cannot" })
}
