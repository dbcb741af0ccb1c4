//! What a capture holds, and what it misses.

use serde::Serialize;

use super::{Nanos, Target, Timestamp, Window};

/// The wake event at which a blocked thread's delay begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ready {
    #[default]
    Wakeup,
    Waking,
}

/// Kinds of event: those that a source has, or that a report asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub switches: bool,
    pub wakeups: bool,
    pub wakings: bool,
    pub migrations: bool,
    /// I/O waits and throttling are told from other D and R states.
    pub exact_states: bool,
    pub wait_samples: bool,
    /// The CPU time that one on-CPU sample stands for.
    pub cpu_sample_interval: Option<Nanos>,
    /// The system calls and futexes in which threads block. Live, only along with `switches`.
    pub calls: bool,
    /// With `calls`, the kernel's own sleeping locks.
    pub kernel_locks: bool,
    /// Runs of a runtime's garbage collector. A live feed gives them only along with stacks.
    pub collections: bool,
    /// With `calls`, their sites and files. A live feed always has them then.
    pub files: bool,
    /// With `calls`, the calls of epoll that do not block. A live feed has them if the kernel allows.
    pub polls: bool,
    /// Samples of the tasks that a runtime schedules itself. Live, only along with stacks.
    pub tasks: bool,
}

impl Contents {
    /// 99 Hz, which keeps in step with no periodic work.
    pub const USUAL_SAMPLE_INTERVAL: Nanos = Nanos(1_000_000_000 / 99);

    /// Adds every event of the scheduler.
    pub fn with_scheduling(self) -> Self {
        Self { switches: true, wakeups: true, wakings: true, migrations: true, ..self }
    }

    /// Adds where threads run and wait, and on what.
    pub fn with_causes(self) -> Self {
        Self {
            wait_samples: true,
            cpu_sample_interval: Some(Self::USUAL_SAMPLE_INTERVAL),
            calls: true,
            kernel_locks: true,
            collections: true,
            files: true,
            polls: true,
            tasks: true,
            ..self
        }
    }

    /// Leaves out all that needs a process's memory or its binaries.
    pub fn without_stacks(self) -> Self {
        Self {
            wait_samples: false,
            cpu_sample_interval: None,
            collections: false,
            tasks: false,
            ..self
        }
    }

    /// The preferred wake event if it is there, else the other.
    pub fn ready(&self, preferred: Ready) -> Option<Ready> {
        match (self.wakeups, self.wakings) {
            (true, true) => Some(preferred),
            (true, false) => Some(Ready::Wakeup),
            (false, true) => Some(Ready::Waking),
            (false, false) => None,
        }
    }
}

/// What is known before the first event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// `live`, or the format of the file.
    pub source: &'static str,
    pub host: Option<String>,
    pub kernel: Option<String>,
    pub cpus: Option<u16>,
    /// The clock of all timestamps, by the name that `perf record -k` has for it.
    pub clock: Option<String>,
    /// Nanoseconds from the Unix epoch to the clock's zero.
    pub wall_clock_offset: Option<i64>,
    /// No event is earlier.
    pub start: Timestamp,
    pub contents: Contents,
    /// What the capture is about. A replay has the file's, unless its report names another.
    pub target: Target,
}

/// The window of a report, and everything that it could not see.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Capture {
    pub source: &'static str,
    #[serde(flatten)]
    pub window: Window,
    pub ready: Option<Ready>,
    pub lost_events: u64,
    /// Slices with a time that is unknown because an event is missing.
    pub unknown_slices: u64,
    pub untracked_tasks: u64,
    /// Lines of a text trace that look like events and could not be read.
    pub unread_lines: u64,
    /// Anything else that the reader must know, one sentence each.
    pub notices: Vec<String>,
}

impl Capture {
    /// Adds the checkpoint that follows this one, or to the default the first.
    pub fn extend(&mut self, mut later: Self) {
        if *self == Self::default() {
            (self.source, self.window, self.ready) = (later.source, later.window, later.ready);
        }
        self.window.end = later.window.end;
        self.lost_events += later.lost_events;
        self.unknown_slices += later.unknown_slices;
        self.untracked_tasks += later.untracked_tasks;
        self.unread_lines += later.unread_lines;
        later.notices.retain(|notice| !self.notices.contains(notice));
        self.notices.append(&mut later.notices);
    }
}
