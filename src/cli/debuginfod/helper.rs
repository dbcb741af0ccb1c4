//! The process that downloads debug files into a cache, with curl. Under sudo it is not root.
//!
//! Each line of its input is a build id and a name to show. It answers each with a line, which is
//! [`DONE`] or the cause of a failure.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::cli::args::parse_positive_duration;
use crate::cli::messages::warn;
use crate::model::Nanos;
use crate::model::text::printable;
use crate::symbols::{Debuginfod, Elf};

pub const COMMAND: &str = "download-debug-files";
/// The file is in the cache now, or no server has it.
pub const DONE: &str = "done";

const MAX_FILE_BYTES: u64 = 4 << 30;
/// A server that cannot be reached must leave some time for the next.
const CONNECT_SECONDS: &str = "5";
const CHECK_INTERVAL: Duration = Duration::from_millis(10);
const CURL_TIMED_OUT: i32 = 28;

/// Download debug files for another peeka
#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(long)]
    pub cache: PathBuf,
    #[arg(long, value_parser = parse_positive_duration)]
    pub time_limit: Nanos,
    #[arg(long)]
    pub quiet: bool,
    pub servers: Vec<String>,
}

impl Args {
    /// The command line that gives these.
    pub fn words(&self) -> Vec<OsString> {
        let mut words = vec!["--cache".into(), self.cache.clone().into()];
        words.push(format!("--time-limit={:.9}", self.time_limit.as_secs_f64()).into());
        words.extend(self.quiet.then(|| "--quiet".into()));
        words.extend(self.servers.iter().map(OsString::from));
        words
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut downloads = Downloads { time_left: args.time_limit.into(), args };
    for request in io::stdin().lines() {
        let request = request?;
        let (build_id, name) = request.split_once(' ').context("a request has no name")?;
        ensure!(build_id.bytes().all(|byte| byte.is_ascii_hexdigit()), "a build id is damaged");
        let answer = match downloads.download(build_id, name) {
            Ok(()) => DONE.into(),
            Err(error) => format!("{error:#}"),
        };
        writeln!(io::stdout(), "{}", printable(&answer))?;
    }
    Ok(ExitCode::SUCCESS)
}

struct Downloads {
    args: Args,
    time_left: Duration,
}

impl Downloads {
    /// Asks each server in turn. A failure counts only if no other server has the file.
    fn download(&mut self, build_id: &str, name: &str) -> Result<()> {
        let cache = self.args.cache.clone();
        let unwritable = || format!("cannot write in {}", cache.display());
        DirBuilder::new().recursive(true).mode(0o700).create(&cache).with_context(unwritable)?;

        let mut outcome = Ok(());
        for server in self.args.servers.clone() {
            let draft = NamedTempFile::new_in(&cache).with_context(unwritable)?;
            match self.fetch(&server, build_id, name, draft.path()) {
                Ok(true) => {
                    let path = Debuginfod::path_in(&cache, build_id);
                    fs::create_dir_all(cache.join(build_id)).with_context(unwritable)?;
                    return draft.persist(path).map(drop).with_context(unwritable);
                }
                Ok(false) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Returns whether the server has the file.
    fn fetch(&mut self, server: &str, build_id: &str, name: &str, into: &Path) -> Result<bool> {
        let limit = self.args.time_limit;
        let out_of_time = || format!("the {limit} of --debuginfod-timeout are used up");
        // To curl, a limit below a millisecond is none.
        ensure!(self.time_left >= Duration::from_millis(1), out_of_time());

        let started = Instant::now();
        let url = format!("{server}/buildid/{build_id}/debuginfo");
        let output = self.run_curl(&url, name, into).context("cannot run curl")?;
        self.time_left = self.time_left.saturating_sub(started.elapsed());

        if output.stdout == b"404" {
            return Ok(false);
        }
        if output.status.code() == Some(CURL_TIMED_OUT) && self.time_left < CHECK_INTERVAL {
            self.time_left = Duration::ZERO;
            bail!(out_of_time());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", complaint.trim().trim_end_matches('.'));
        let file = Elf::new(fs::File::open(into)?);
        let is_right = file.is_ok_and(|file| Debuginfod::is_debug_file(&file, build_id));
        ensure!(is_right, "the server sent something other than the debug file");
        Ok(true)
    }

    /// Its output is the status of the server's answer.
    fn run_curl(&self, url: &str, name: &str, into: &Path) -> io::Result<Output> {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--fail", "--location", "--globoff"]);
        curl.args(["--proto", "=http,https", "--write-out", "%{http_code}"]);
        curl.args(["--connect-timeout", CONNECT_SECONDS]);
        curl.arg("--max-time").arg(format!("{:.3}", self.time_left.as_secs_f64()));
        curl.arg("--max-filesize").arg(MAX_FILE_BYTES.to_string());
        curl.arg("--output").arg(into).arg("--url").arg(url);
        curl.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = curl.spawn()?;

        let mut progress = Progress::begin(name, self.args.quiet);
        while child.try_wait()?.is_none() {
            progress.show(fs::metadata(into).map_or(0, |meta| meta.len()));
            thread::sleep(CHECK_INTERVAL);
        }
        progress.end();
        child.wait_with_output()
    }
}

/// On a terminal it is one line that keeps changing. Elsewhere it is a line for each download.
struct Progress<'a> {
    name: &'a str,
    is_on_terminal: bool,
    shown: String,
}

impl<'a> Progress<'a> {
    fn begin(name: &'a str, quiet: bool) -> Self {
        let is_on_terminal = !quiet && io::stderr().is_terminal();
        if !quiet && !is_on_terminal {
            warn(format!("downloading the names of {name}"));
        }
        Self { name, is_on_terminal, shown: String::new() }
    }

    fn show(&mut self, bytes: u64) {
        let megabytes = bytes as f64 / 1e6;
        let line = format!("Downloading the names of {}: {megabytes:.1} MB", self.name);
        if self.is_on_terminal && line != self.shown {
            _ = write!(io::stderr(), "\r{line}\x1b[K");
            self.shown = line;
        }
    }

    fn end(self) {
        if !self.shown.is_empty() {
            _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
