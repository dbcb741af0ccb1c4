//! `--debuginfod`, and the caches that are read with or without it. docs/stacks.md explains them.

mod caches;
mod downloader;
pub mod helper;

use std::{env, fs};

use anyhow::{Context, Result};
use clap::{ArgMatches, FromArgMatches};

use self::caches::Caches;
use self::downloader::HelperProcess;
use super::args::parse_positive_duration;
use super::messages::usage;
use crate::model::Nanos;
use crate::symbols::{Debuginfod, Downloader};

/// The commands that name frames. The UI does too.
const COMMANDS: [&str; 8] =
    ["offcpu", "top", "locks", "why", "diff", "export", "record", "timehist"];
/// Each `.urls` file here lists servers. Distributions put their own there.
const SERVER_LISTS: &str = "/etc/debuginfod";
/// Naming waits for a download, and the samples of this long can wait for their names.
const DEFAULT_TIME_LIMIT: Nanos = Nanos::millis(20_000);

#[derive(clap::Args, Debug, Default)]
#[group(skip)]
struct Args {
    /// Download the names of stripped files, from this server or from those of $DEBUGINFOD_URLS
    #[arg(long, value_name = "URL", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(help_heading = "Names")]
    debuginfod: Option<String>,
    /// Spend at most this long on all downloads together [default: 20s]
    #[arg(long, value_name = "TIME", requires = "debuginfod", value_parser = parse_positive_duration)]
    #[arg(help_heading = "Names")]
    debuginfod_timeout: Option<Nanos>,
}

/// Adds the flags to peeka itself, which is the UI, and to each command that names frames.
pub fn add_flags(peeka: clap::Command) -> clap::Command {
    fn add_below(command: clap::Command) -> clap::Command {
        command.mut_subcommands(|each| match COMMANDS.contains(&each.get_name()) {
            true => <Args as clap::Args>::augment_args(each),
            false => add_below(each),
        })
    }
    <Args as clap::Args>::augment_args(add_below(peeka))
}

/// Tells the symbolizer where debug files may come from. Call it before tracing begins.
pub fn prepare(all: &ArgMatches) -> Result<()> {
    let mut matches = all;
    while let Some((_, inner)) = matches.subcommand() {
        matches = inner;
    }
    let has_flag = matches.ids().any(|id| id == "debuginfod");
    let args = if has_flag { Args::from_arg_matches(matches)? } else { Args::default() };

    let caches = Caches::find();
    let mut downloader: Option<Box<dyn Downloader>> = None;
    if let Some(given) = args.debuginfod {
        let no_cache = "--debuginfod needs a cache: set HOME or DEBUGINFOD_CACHE_PATH";
        let settings = helper::Args {
            cache: caches.of_user.clone().context(no_cache)?,
            time_limit: args.debuginfod_timeout.unwrap_or(DEFAULT_TIME_LIMIT),
            // The UI has the terminal.
            quiet: all.subcommand().is_none(),
            servers: servers(&given)?,
        };
        downloader = Some(Box::new(HelperProcess::start(&settings)?));
    }
    Debuginfod { caches: caches.all(), downloader }.install();
    Ok(())
}

/// The flag's, or else the environment's, or else the system's, as sudo clears the environment.
fn servers(given: &str) -> Result<Vec<String>> {
    let list = match given {
        "" => env::var("DEBUGINFOD_URLS").unwrap_or_else(|_| servers_of_system()),
        _ => given.into(),
    };
    // Words such as `ima:ignore` are settings for other clients.
    let urls = list.split_whitespace().filter(|word| !word.starts_with("ima:"));
    let urls: Vec<String> = urls.map(|url| url.trim_end_matches('/').into()).collect();
    let has_scheme = |url: &&String| url.starts_with("https://") || url.starts_with("http://");
    if let Some(odd) = urls.iter().find(|url| !has_scheme(url)) {
        return Err(usage(format!(
            "the debuginfod server {odd} must begin with https:// or http://"
        )));
    }
    if urls.is_empty() {
        return Err(usage("no debuginfod server is known: name one with --debuginfod=URL"));
    }
    Ok(urls)
}

fn servers_of_system() -> String {
    let entries = fs::read_dir(SERVER_LISTS).into_iter().flatten().flatten();
    let mut lists: Vec<_> = entries.map(|entry| entry.path()).collect();
    lists.retain(|path| path.extension().is_some_and(|extension| extension == "urls"));
    lists.sort();
    let texts: Vec<_> = lists.iter().filter_map(|path| fs::read_to_string(path).ok()).collect();
    texts.join("\n")
}
