//! The command line: it is parsed here, and run by one of the `commands`.
//!
//! What the commands share stands beside them. `capture` drives a source, `output` and `recording`
//! take the result, and `files` keeps those two from harming what is on the disk.

mod args;
mod capture;
mod commands;
mod debuginfod;
mod exporter;
mod files;
mod http;
mod messages;
mod output;
mod profile;
mod recording;
mod waits;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::commands::{
    attach, completions, demo, diff, doctor, events, export, hist, lat, locks, manual, map, offcpu,
    record, script, serve, stat, timehist, top, ui, watch, why,
};
use self::messages::warn;

const EXAMPLES: &str = "\
Examples:
  sudo peeka demo                       see the reports on a built-in workload
  sudo peeka why -p 4242                why one process is slow
  sudo peeka sched lat -s max           who waited longest for a CPU, and when
  sudo peeka sched timehist -p 4242     every slice of one process";

/// Finds out why threads wait: scheduler latency and off-CPU analysis with eBPF
#[derive(Debug, Parser)]
#[command(name = "peeka", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    ui: ui::Args,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Wait, run-queue delay and run time, as `perf sched` defines them
    #[command(subcommand)]
    Sched(Sched),
    Offcpu(offcpu::Args),
    Locks(locks::Args),
    Why(why::Args),
    Watch(watch::Args),
    Diff(diff::Args),
    Top(top::Args),
    Attach(attach::Args),
    /// Forget the attached process
    Detach,
    Stat(stat::Args),
    Events(events::Args),
    Export(export::Args),
    Serve(serve::Args),
    Demo(demo::Args),
    #[command(hide = true)]
    Manual(manual::Args),
    #[command(hide = true, name = debuginfod::helper::COMMAND)]
    DownloadDebugFiles(debuginfod::helper::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

#[derive(Debug, Subcommand)]
enum Sched {
    #[command(visible_alias = "latency")]
    Lat(lat::Args),
    Timehist(timehist::Args),
    Hist(hist::Args),
    Record(record::Args),
    Script(script::Args),
    Map(map::Args),
}

fn commands_and_flags() -> clap::Command {
    debuginfod::add_flags(Cli::command())
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    match cli.command {
        Some(Command::Sched(Sched::Lat(args))) => lat::run(args),
        Some(Command::Sched(Sched::Timehist(args))) => timehist::run(args),
        Some(Command::Sched(Sched::Hist(args))) => hist::run(args),
        Some(Command::Sched(Sched::Record(args))) => record::run(args),
        Some(Command::Sched(Sched::Script(args))) => script::run(args),
        Some(Command::Sched(Sched::Map(args))) => map::run(args),
        Some(Command::Export(args)) => export::run(args),
        Some(Command::Serve(args)) => serve::run(args),
        Some(Command::Manual(args)) => manual::run(args, commands_and_flags()),
        Some(Command::Offcpu(args)) => offcpu::run(args),
        Some(Command::Locks(args)) => locks::run(args),
        Some(Command::Why(args)) => why::run(args),
        Some(Command::Watch(args)) => watch::run(args),
        Some(Command::Diff(args)) => diff::run(args),
        Some(Command::Demo(args)) => demo::run(args),
        Some(Command::Top(args)) => top::run(args),
        Some(Command::Attach(args)) => attach::attach(args),
        Some(Command::Detach) => attach::detach(),
        Some(Command::Stat(args)) => stat::run(args),
        Some(Command::Events(args)) => events::run(args),
        Some(Command::DownloadDebugFiles(args)) => debuginfod::helper::run(args),
        Some(Command::Doctor(args)) => doctor::run(args),
        Some(Command::Completions(args)) => completions::run(args, commands_and_flags()),
        None if crate::tui::is_available() || !cli.ui.is_empty() => ui::run(cli.ui),
        None => Ok(commands_and_flags().print_help().map(|()| ExitCode::SUCCESS)?),
    }
}

fn run_words(words: impl IntoIterator<Item: Into<OsString> + Clone>) -> Result<ExitCode> {
    let matches = commands_and_flags().try_get_matches_from(words)?;
    debuginfod::prepare(&matches)?;
    dispatch(Cli::from_arg_matches(&matches)?)
}

pub fn main() -> ExitCode {
    capture::traced_command::remember_limits();
    let error = match run_words(std::env::args_os()) {
        Ok(code) => return code,
        Err(error) => error,
    };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        if !usage.use_stderr()
            || usage.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
        {
            usage.exit();
        }
        warn(on_one_line(usage));
        return ExitCode::from(2);
    }
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    warn(format!("{error:#}"));
    ExitCode::FAILURE
}

/// clap's message and tips, without its usage block.
fn on_one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let lines =
        lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let message = lines.collect::<Vec<_>>().join(" ").replace(" tip:", ";");
    format!("{} (see --help)", message.trim_start_matches("error: "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        commands_and_flags().debug_assert();
    }
}
