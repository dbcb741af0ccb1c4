//! `peeka demo`

use std::io::{self, IsTerminal, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::cli::output::palette;
use crate::live;
use crate::render::text::Style;

/// `scripts/record-demo` makes it.
const RECORDING: &[u8] = include_bytes!("../demo.data");

const STORY: &str = "\
A small service is slow, and its CPU profile shows only a background job. Three threads serve
requests, one commits them, and a ticker shares its CPU with that job.";

/// What each report answers, and its command.
const TOUR: [(&str, &str); 3] = [
    ("Who waits for a CPU?", "sched lat -s max --top 3"),
    ("Where do threads wait?", "offcpu --top 3"),
    ("Why?", "why"),
];

/// See the reports on a built-in workload
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Be the workload
    #[arg(long, hide = true)]
    workload: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.workload {
        return crate::demo::run().map(|()| ExitCode::SUCCESS);
    }
    writeln!(io::stdout(), "{STORY}")?;
    match live::check_privilege() {
        Ok(()) => live_tour(),
        Err(_) => recorded_tour(),
    }
}

fn live_tour() -> Result<ExitCode> {
    let mut workload = Command::new(env::current_exe()?)
        .args(["demo", "--workload"])
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the demo's workload")?;
    let mut ready = workload.stdout.take().expect("it is piped");
    ready.read_exact(&mut [0]).context("the demo's workload did not start")?;
    let source = format!("--pid {} -d 1s", workload.id());
    // An interrupt ends the workload too, and so the tour.
    let result = tour(&source, || workload.try_wait().is_ok_and(|status| status.is_none()));
    workload.kill()?;
    workload.wait()?;
    result
}

fn recorded_tour() -> Result<ExitCode> {
    writeln!(
        io::stdout(),
        "Without privileges this is a built-in recording; `sudo peeka demo` traces it live."
    )?;
    let directory = tempfile::tempdir().context("cannot unpack the recording; set TMPDIR")?;
    env::set_current_dir(&directory)?;
    fs::write("demo.data", RECORDING)?;
    tour("-i demo.data", || true)
}

fn tour(source: &str, mut goes_on: impl FnMut() -> bool) -> Result<ExitCode> {
    let palette = palette(io::stdout().is_terminal());
    for (question, report) in TOUR.into_iter().take_while(|_| goes_on()) {
        let command = format!("peeka {report} {source}");
        writeln!(io::stdout(), "\n{}\n$ {command}\n", palette.paint(Style::Bold, question))?;
        crate::cli::run_words(command.split(' '))?;
    }
    Ok(ExitCode::SUCCESS)
}
