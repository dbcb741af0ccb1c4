//! A child process that cannot hang a test or outlive it.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::iter::successors;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::Truth;

const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(5);

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Outcome {
    Process::spawn(command).wait()
}

/// Its output goes to files, so it never blocks on a reader. Its stdin is a pipe.
pub struct Process {
    description: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let description = format!("{command:?}");
        command.stdin(Stdio::piped());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|e| panic!("cannot start {description}: {e}"));
        Self { description, child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its only child, that child's only child, and so on.
    pub fn descendants(&self) -> Vec<u32> {
        let all = procfs::process::all_processes().unwrap().filter_map(|p| p.ok()?.stat().ok());
        let child_of: HashMap<_, _> = all.map(|stat| (stat.ppid as u32, stat.pid as u32)).collect();
        successors(Some(self.pid()), |pid| child_of.get(pid).copied()).skip(1).collect()
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Waits for a condition that must come true before the process ends.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let over = self.has_ended() || Instant::now() > deadline;
            if condition(self) {
                return;
            }
            assert!(!over, "{} never gave {what}:\n{}", self.description, self.stderr());
            sleep(POLL);
        }
    }

    /// Waits for a line on stderr that starts with `prefix`.
    #[track_caller]
    pub fn wait_for_line(&mut self, prefix: &str) {
        self.wait_until(prefix, |process| process.stderr().lines().any(|l| l.starts_with(prefix)));
    }

    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
    }

    /// Lets a held workload go, and waits until its fault is in place.
    #[track_caller]
    pub fn release(&mut self) {
        self.send("\n");
        self.wait_for_line("ready");
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Ends it with SIGTERM, after which peeka and the workloads still report.
    #[track_caller]
    pub fn stop(mut self) -> Outcome {
        if !self.has_ended() {
            self.signal(Signal::SIGTERM);
        }
        self.wait()
    }

    /// Closes its stdin and waits for it to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        drop(self.child.stdin.take());
        assert!(self.ends_within(PATIENCE), "{} hangs:\n{}", self.description, self.stderr());
        Outcome {
            description: self.description.clone(),
            status: self.child.wait().unwrap(),
            stdout: self.stdout(),
            stdout_bytes: fs::read(&self.stdout).unwrap(),
            stderr: self.stderr(),
        }
    }

    fn ends_within(&mut self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        while !self.has_ended() && Instant::now() < deadline {
            sleep(POLL);
        }
        self.has_ended()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.has_ended() {
            // Gently at first: it may have a cgroup to remove.
            self.signal(Signal::SIGTERM);
            if !self.ends_within(Duration::from_secs(2)) {
                self.signal(Signal::SIGKILL);
                self.ends_within(PATIENCE);
            }
        }
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

/// What a finished process left.
pub struct Outcome {
    description: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        let Self { description, status, stderr, .. } = &self;
        assert_eq!(status.code(), Some(code), "{description}: {status}\n{stderr}");
        self
    }

    /// The one line of a run that must fail with this exit status.
    #[track_caller]
    pub fn error(self, code: i32) -> String {
        let Self { description, stderr, .. } = self.exits_with(code);
        assert_eq!(stderr.lines().count(), 1, "{description} must give one line:\n{stderr}");
        stderr
    }

    /// The stdout of a run that must succeed.
    #[track_caller]
    pub fn text(self) -> String {
        self.success().stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        parse(&self.text())
    }

    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        self.text().lines().map(parse).collect()
    }

    /// What a planted workload says happened.
    #[track_caller]
    pub fn truth(self) -> Truth {
        serde_json::from_value(self.json()).unwrap()
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|e| panic!("not JSON ({e}):\n{text}"))
}
