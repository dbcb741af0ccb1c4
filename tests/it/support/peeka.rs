//! Runs the real binary.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{Outcome, Process, run};

/// The binary under test: $PEEKA, or else the one that Cargo built.
pub fn peeka_path() -> PathBuf {
    env::var_os("PEEKA").unwrap_or_else(|| env!("CARGO_BIN_EXE_peeka").into()).into()
}

/// A command line, from words separated by spaces: `peeka("sched lat -d 1").pid(pid).json()`.
pub fn peeka(words: &str) -> Peeka {
    Peeka::default().args(words.split_whitespace())
}

#[must_use]
#[derive(Clone, Default)]
pub struct Peeka {
    wrapper: Vec<OsString>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
}

impl Peeka {
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn pid(self, pid: u32) -> Self {
        self.arg("--pid").arg(pid.to_string())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Runs it through another program, such as `unshare`.
    pub fn under(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.wrapper.extend(wrapper.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Runs it as the user `nobody`, with only these capabilities, as in `["bpf", "perfmon"]`.
    pub fn by_nobody(self, capabilities: &[&str]) -> Self {
        let kept: String = capabilities.iter().map(|name| format!(",+{name}")).collect();
        self.under(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])
            .under([format!("--inh-caps=-all{kept}"), format!("--ambient-caps=-all{kept}")])
    }

    pub fn command(self) -> Command {
        let mut words = self.wrapper.into_iter().chain([peeka_path().into()]).chain(self.args);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).envs(self.env);
        command
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        run(&mut self.command())
    }

    #[track_caller]
    pub fn run_with_stdin(self, input: impl AsRef<[u8]>) -> Outcome {
        let mut process = Process::spawn(&mut self.command());
        process.send(input);
        process.wait()
    }

    /// The stdout of a run that must succeed.
    #[track_caller]
    pub fn text(self) -> String {
        self.run().text()
    }

    /// Adds `--json`, and parses the report.
    #[track_caller]
    pub fn json(self) -> Value {
        self.with_flag("--json").run().json()
    }

    /// Adds `--json`, and parses the stream.
    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        self.with_flag("--json").run().json_lines()
    }

    /// Starts it in the background, and returns once tracing has begun.
    #[track_caller]
    pub fn start(self) -> Process {
        let mut process = Process::spawn(&mut self.with_flag("--verbose").command());
        process.wait_for_line("peeka: tracing");
        process
    }

    /// Adds one of peeka's own flags, which go before any `-- COMMAND`.
    fn with_flag(mut self, flag: &str) -> Self {
        if !self.args.iter().any(|arg| arg == flag) {
            let end = self.args.iter().position(|arg| arg == "--").unwrap_or(self.args.len());
            self.args.insert(end, flag.into());
        }
        self
    }
}
