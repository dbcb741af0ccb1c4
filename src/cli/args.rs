//! The flags that commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::messages::usage;
use crate::live::Options;
use crate::model::{ContainerFilter, Cpu, Nanos, Pid, Ready, Target, Tid, Timestamp, Window};

/// Which threads to report on. With none of these, the whole machine.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Target (default: the whole machine)")]
pub struct TargetArgs {
    /// These processes: all their threads, later ones too
    #[arg(short, long, value_name = "LIST", value_parser = parse_pids)]
    pid: Vec<IdList<Pid>>,
    /// These threads
    #[arg(short, long, value_name = "LIST", value_parser = parse_tids)]
    tid: Vec<IdList<Tid>>,
    /// Add the descendants of --pid
    #[arg(long)]
    pub children: bool,
    /// Threads with this name
    #[arg(long, value_name = "NAME")]
    pub comm: Option<String>,
    /// Threads in this cgroup or below it
    #[arg(long, value_name = "PATH")]
    pub cgroup: Option<PathBuf>,
    /// Threads in this Kubernetes pod on this node: NAME, NAMESPACE/NAME or its uid
    #[arg(long, value_name = "NAME", conflicts_with = "cgroup")]
    pod: Option<String>,
    /// Threads in this container, by its name or its id
    #[arg(long, value_name = "NAME", conflicts_with = "cgroup")]
    container: Option<String>,
    /// What happens on these CPUs, such as 0,2-5
    #[arg(short = 'C', long, value_name = "LIST", value_parser = parse_cpus)]
    pub cpu: Option<CpuList>,
    /// The whole machine, even with a COMMAND
    #[arg(short, long, conflicts_with_all = ["pid", "tid", "comm", "cgroup", "pod", "container"])]
    pub all: bool,
}

#[derive(Clone, Debug)]
pub struct CpuList(Vec<Cpu>);

/// The ids in one word of the command line.
#[derive(Clone, Debug)]
pub struct IdList<Id> {
    ids: Vec<Id>,
}

impl<Id: Copy> IdList<Id> {
    pub fn join(lists: &[Self]) -> Vec<Id> {
        lists.iter().flat_map(|list| &list.ids).copied().collect()
    }
}

impl TargetArgs {
    pub fn tids(&self) -> Vec<Tid> {
        IdList::join(&self.tid)
    }

    pub fn add_pids(&mut self, pids: impl IntoIterator<Item = Pid>) {
        self.pid.push(IdList { ids: pids.into_iter().collect() });
    }

    /// Whether any flag names a target, be it the whole machine.
    pub fn is_given(&self) -> bool {
        self.all || !self.target(false).names_nothing()
    }

    /// A command is the target unless another is named.
    pub fn target(&self, has_command: bool) -> Target {
        let container =
            ContainerFilter { pod: self.pod.clone(), container: self.container.clone() };
        let named = Target {
            pids: IdList::join(&self.pid),
            tids: self.tids(),
            children: self.children,
            command: false,
            comm: self.comm.clone(),
            cgroup: self.cgroup.clone(),
            container: Some(container).filter(|filter| *filter != ContainerFilter::default()),
            cpus: self.cpu.clone().map_or_else(Vec::new, |list| list.0),
            all: self.all,
        };
        Target { command: has_command && named.names_nothing() && !self.all, ..named }
    }
}

/// How to capture from the running kernel.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Capture")]
pub struct LiveArgs {
    /// Stop after this long: 500ms, 2m, or bare seconds
    #[arg(short, long, value_name = "TIME", value_parser = parse_positive_duration)]
    pub duration: Option<Nanos>,
    /// Track at most this many threads at once; the rest are counted as untracked
    #[arg(long, value_name = "N", default_value_t = Options::DEFAULT_MAX_TASKS, value_parser = clap::value_parser!(u32).range(1..=1 << 22))]
    pub max_tasks: u32,
    /// Run peeka at a real-time priority, so that it loses no events on a saturated machine
    #[arg(long)]
    pub realtime: bool,
    /// Say when tracing begins, and show libbpf's and the verifier's messages
    #[arg(short, long)]
    pub verbose: bool,
    /// Start this command, trace it from its first instruction, and stop when it ends
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

/// Lets COMMAND follow the flags without `--`, for the commands that perf has too. Elsewhere a stray
/// word, as in `peeka why nginx`, must not start a program as root.
pub fn without_dashes(command: clap::Arg) -> clap::Arg {
    command.last(false).trailing_var_arg(true)
}

impl LiveArgs {
    /// Fails for `-p $(pidof nginx)` without its quotes, whose second id reads as a COMMAND.
    pub fn refuse_stray_id(&self) -> anyhow::Result<()> {
        match self.command.first().and_then(|word| parse_id(word.to_str()?).ok()) {
            None => Ok(()),
            Some(id) => Err(usage(format!(
                "{id} is no command; give ids to --pid as one word, with commas or in quotes"
            ))),
        }
    }

    pub fn options(&self) -> Options {
        Options { max_tasks: self.max_tasks, verbose: self.verbose, realtime: self.realtime }
    }
}

impl Default for LiveArgs {
    fn default() -> Self {
        let Options { max_tasks, verbose, realtime } = Options::default();
        Self { duration: None, max_tasks, realtime, verbose, command: Vec::new() }
    }
}

/// A file to read instead of the running kernel.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Capture")]
pub struct InputArgs {
    /// Read a recording, or a file of perf, ftrace, trace-cmd or Perfetto (- for stdin)
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["duration", "command"])]
    pub input: Option<PathBuf>,
    /// Only this part of the input, in seconds; either end may be left out
    #[arg(long, value_name = "START,END", requires = "input", value_parser = parse_window)]
    pub time: Option<Window>,
}

/// Everything that decides what a report sees.
#[derive(Args, Clone, Debug, Default)]
pub struct SourceArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub live: LiveArgs,
    #[command(flatten)]
    pub input: InputArgs,
}

impl SourceArgs {
    pub fn target(&self) -> Target {
        self.target.target(!self.live.command.is_empty())
    }
}

#[derive(Args, Clone, Copy, Debug)]
pub struct NativeArg {
    /// Show the native frames of a language's runtime too
    #[arg(long = "native", id = "native")]
    pub shown: bool,
}

#[derive(Args, Clone, Copy, Debug)]
pub struct ReadyArg {
    /// Where a delay begins
    #[arg(long, value_name = "EVENT", value_enum, default_value_t)]
    ready: ReadyEvent,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum ReadyEvent {
    /// From when the thread is on a run queue
    #[default]
    Wakeup,
    /// From when its waker begins, which adds the IPI and the exit from idle
    Waking,
}

impl From<ReadyArg> for Ready {
    fn from(ReadyArg { ready }: ReadyArg) -> Self {
        match ready {
            ReadyEvent::Wakeup => Self::Wakeup,
            ReadyEvent::Waking => Self::Waking,
        }
    }
}

fn parse_id(text: &str) -> Result<i32, String> {
    let id = text.trim().parse().ok().filter(|&id| id > 0);
    id.ok_or_else(|| "give ids as positive numbers, separated by commas or spaces".into())
}

pub fn parse_pid(text: &str) -> Result<Pid, String> {
    parse_id(text).map(Pid)
}

/// Commas separate ids, and so do the spaces of `pidof` and the newlines of `pgrep`.
fn parse_ids<Id>(text: &str, id: fn(i32) -> Id) -> Result<IdList<Id>, String> {
    let words = text.split(',').flat_map(str::split_whitespace);
    let ids: Vec<Id> = words.map(|word| parse_id(word).map(id)).collect::<Result<_, _>>()?;
    // What `pidof` prints when it finds nothing must not become the whole machine.
    if ids.is_empty() {
        return Err("the list is empty; give at least one id".into());
    }
    Ok(IdList { ids })
}

pub fn parse_pids(text: &str) -> Result<IdList<Pid>, String> {
    parse_ids(text, Pid)
}

fn parse_tids(text: &str) -> Result<IdList<Tid>, String> {
    parse_ids(text, Tid)
}

fn parse_cpus(text: &str) -> Result<CpuList, String> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse::<u16>().ok()?..=last.trim().parse().ok()?)
            .filter(|r| !r.is_empty())
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    let ranges = ranges.ok_or("give CPU numbers and ranges, such as 0,2-5")?;
    Ok(CpuList(ranges.into_iter().flatten().map(Cpu).collect()))
}

/// `500ms`, `2m`, or bare seconds.
pub fn parse_duration(text: &str) -> Result<Nanos, String> {
    let duration = match text.parse() {
        Ok(seconds) => std::time::Duration::try_from_secs_f64(seconds).ok(),
        Err(_) if text.starts_with('.') => humantime::parse_duration(&format!("0{text}")).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.map(Nanos::from).ok_or_else(|| "give a time such as 100us, 500ms, 5s or 2m".into())
}

pub fn parse_positive_duration(text: &str) -> Result<Nanos, String> {
    let duration = parse_duration(text)?;
    (duration > Nanos::ZERO)
        .then_some(duration)
        .ok_or_else(|| "give a time above zero, such as 5s".into())
}

pub fn parse_window(text: &str) -> Result<Window, String> {
    let (start, end) = text.split_once(',').unwrap_or((text, ""));
    let or = |text: &str, open| {
        if text.trim().is_empty() { Ok(open) } else { text.trim().parse::<Timestamp>() }
    };
    let window = Window::new(or(start, Timestamp(0))?, or(end, Timestamp::MAX)?);
    if window.start > window.end {
        return Err("the start is after the end; give START,END".into());
    }
    // A time copied from a report is cut to microseconds, and its event is meant to be inside.
    let is_cut = end.trim().split_once('.').is_some_and(|(_, fraction)| fraction.len() == 6);
    Ok(Window::new(window.start, window.end + Nanos(if is_cut { 999 } else { 0 })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_or_bare_seconds() {
        for (text, millis) in [
            ("500ms", 500),
            ("2m", 120_000),
            ("3", 3_000),
            ("0.25", 250),
            ("1.5s", 1_500),
            (".5s", 500),
        ] {
            assert_eq!(parse_duration(text), Ok(Nanos::millis(millis)), "{text}");
        }
        for bad in ["", "soon", "-1", "nan", "inf", ".", ".s"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn ids_are_separated_as_by_hand_pidof_or_pgrep() {
        for text in ["1,2,3", "1 2 3", "1\n2\n3\n", "1, 2, 3,"] {
            assert_eq!(parse_pids(text).unwrap().ids, [1, 2, 3].map(Pid), "{text:?}");
        }
        for bad in ["", " ", ",", "1 two", "1 0"] {
            assert!(parse_pids(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_window_holds_the_event_whose_printed_time_ends_it() {
        assert!(parse_window("1.000001,1.000002").unwrap().contains(Timestamp(1_000_002_900)));
        assert_eq!(parse_window(",").unwrap(), Window::ALWAYS);
        assert!(parse_window("2,1").is_err());
    }
}
