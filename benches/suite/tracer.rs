//! Starts and stops peeka and its peers alike.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use libbpf_rs::{Link, ObjectBuilder};
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::{Process, peeka, py_spy, run, scratch};
use crate::{Options, usage};

/// A command line, in which `PID` stands for the workload. It runs in an empty directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tracer {
    EmptyHooks,
    Peeka(&'static str),
    /// A `perf ... record` command.
    Perf(&'static str),
    /// One of libbpf-tools.
    Libbpf(&'static str),
    /// At its default rate, which is also that of `peeka top`.
    PySpy,
    /// The release of perf or of libbpf-tools that scripts/fetch-peers unpacks.
    Newest(&'static Tracer),
}

pub const RUNQLAT: Tracer = Tracer::Libbpf("runqlat");
pub const OFFCPUTIME: Tracer = Tracer::Libbpf("offcputime -p PID 600");
pub const PERF_SCHED: Tracer = Tracer::Perf("sched record");
pub const LAT: Tracer = Tracer::Peeka("sched lat -d 600");
pub const TIMEHIST: Tracer = Tracer::Peeka("sched timehist");
pub const RECORD: Tracer = Tracer::Peeka("sched record");
pub const FLIGHT: Tracer = Tracer::Peeka("sched record --last 10s --trigger-delay 1m");
pub const OFFCPU: Tracer = Tracer::Peeka("offcpu -d 600 --pid PID");
pub const WHY: Tracer = Tracer::Peeka("why -d 600 --children --pid PID");
/// With its usual budget it would rest under a benchmark's load, and so look cheaper.
pub const WATCH: Tracer =
    Tracer::Peeka("watch --dir . --max-cpu 1000% --max-memory 4G --children --pid PID");
pub const TOP: Tracer = Tracer::Peeka("top --pid PID");
pub const SERVE: Tracer = Tracer::Peeka("serve --listen 127.0.0.1:0");

impl Tracer {
    /// The command without its options.
    pub fn name(self) -> String {
        let (program, words) = match self {
            Self::EmptyHooks => ("", "empty hooks"),
            Self::Peeka(words) => ("peeka ", words),
            Self::Perf(words) => ("perf ", words),
            Self::Libbpf(words) => ("", words),
            Self::PySpy => ("", "py-spy"),
            Self::Newest(tool) => return format!("newest {}", tool.name()),
        };
        format!("{program}{}", words.split(" -").next().unwrap())
    }

    /// Whether it was asked for and can run here; if it cannot, this says so.
    pub fn is_usable(self, options: &Options) -> bool {
        let name = self.name();
        match self {
            _ if !options.wants(&name) => false,
            Self::EmptyHooks | Self::Perf(_) | Self::Libbpf(_) | Self::PySpy => true,
            Self::Newest(_) => {
                let found = newest_peers().exists();
                if !found {
                    println!("  `{name}` is left out; `make bench` fetches it on Debian");
                }
                found
            }
            Self::Peeka(_) => {
                let known = peeka(&name["peeka ".len()..]).arg("--help").run().status.success();
                if !known {
                    println!("  this binary has no `{name}`");
                }
                known
            }
        }
    }

    /// Returns once tracing has begun.
    pub fn start(self, workload: u32) -> Tracing {
        self.start_from(Path::new(""), workload)
    }

    /// Runs a command of peeka's or perf's that ends by itself, just as a user would.
    pub fn run_to_its_end(self, workload: u32) {
        let fill = |words: &str| words.replace("PID", &workload.to_string());
        let mut command = match self {
            Self::Peeka(words) => peeka(&fill(words)).command(),
            Self::Perf(words) => {
                let mut command = Command::new("perf");
                // Otherwise perf copies every program that it has seen into the home directory.
                command.args(fill(words).replace(" -- ", " --no-buildid-cache -- ").split(' '));
                command
            }
            _ => unreachable!("the others run until they are stopped"),
        };
        let directory = scratch();
        run(command.current_dir(&directory)).success();
    }

    /// A peer's program is in `programs`, or on PATH if that is empty.
    fn start_from(self, programs: &Path, workload: u32) -> Tracing {
        let directory = scratch();
        let fill = |words: &str| words.replace("PID", &workload.to_string());
        let spawn = |command: &mut Command| Process::spawn(command.current_dir(&directory));
        let (mut process, mut links) = (None, Vec::new());
        match self {
            Self::Newest(tool) => return tool.start_from(&newest_peers(), workload),
            Self::EmptyHooks => links = attach_empty_hooks(directory.path()),
            Self::Peeka(words) => {
                let command = &mut peeka(&fill(words)).arg("--verbose").command();
                process.insert(spawn(command)).wait_for_line("peeka: tracing");
            }
            Self::Perf(words) => {
                // With a delay, perf says when it has begun.
                let quick = "--delay 1 --no-buildid --no-buildid-cache --no-bpf-event";
                let mut command = Command::new(programs.join("perf"));
                command.args(fill(words).split(' ')).args(quick.split(' '));
                process.insert(spawn(&mut command)).wait_for_line("Events enabled");
            }
            Self::Libbpf(words) => {
                let words = fill(words);
                let mut words = words.split(' ');
                let tool = process
                    .insert(spawn(Command::new(programs.join(words.next().unwrap())).args(words)));
                // They announce nothing reliably. A link shows that attaching has begun.
                tool.wait_until("a BPF link", |tool| usage::has_bpf_link(tool.pid()));
                sleep(Duration::from_millis(100));
            }
            Self::PySpy => {
                let mut command = Command::new(py_spy());
                command.args(fill("record -o profile.svg --pid PID").split(' '));
                let spy = process.insert(spawn(&mut command));
                spy.wait_until("its greeting", |spy| spy.stdout().contains("Sampling"));
            }
        }
        Tracing { process, _links: links, _directory: directory }
    }
}

/// A tracer at work, until dropped.
pub struct Tracing {
    process: Option<Process>,
    _links: Vec<Link>,
    _directory: TempDir,
}

impl Tracing {
    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("empty hooks have no process")
    }

    /// Ends it at once, without a report.
    pub fn kill(mut self) {
        let Some(process) = self.process.take() else { return };
        process.signal(Signal::SIGKILL);
        let outcome = process.wait();
        assert_eq!(outcome.status.code(), None, "it had ended: {}", outcome.stderr);
    }
}

impl Drop for Tracing {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            process.signal(Signal::SIGINT);
            let outcome = process.wait();
            // A tracer that failed would look cheap. perf ends by the signal itself.
            assert!(matches!(outcome.status.code(), Some(0) | None), "{}", outcome.stderr);
        }
    }
}

fn newest_peers() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("peers").join("bin")
}

fn attach_empty_hooks(directory: &Path) -> Vec<Link> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/suite/empty_hooks.bpf.c");
    let object = directory.join("empty_hooks.o");
    run(Command::new("clang").args(["-target", "bpf", "-O2", "-c", source, "-o"]).arg(&object))
        .success();
    let object = ObjectBuilder::default().open_file(object).unwrap().load().unwrap();
    object.progs_mut().map(|program| program.attach().unwrap()).collect()
}
