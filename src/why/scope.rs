//! What a report is about.

use crate::model::{Contents, Nanos, Pid, Request, Target, Thread, Tid, Timestamp, TotalsRequest};

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub target: Target,
    /// The report shows only these of the targets, or all if this is empty. The others are there
    /// to be compared with.
    pub tids: Vec<Tid>,
    /// The process of the peeka that is tracing.
    pub own: Option<Pid>,
    pub single_waits: SingleWaits,
    /// Stacks keep a language runtime's own frames.
    pub native: bool,
}

/// Which waits are explained one by one.
#[derive(Clone, Copy, Debug, Default)]
pub enum SingleWaits {
    #[default]
    None,
    /// This many of those that lose the most time.
    Worst(usize),
    /// The wait of the slice that holds this time.
    At(Timestamp),
}

impl SingleWaits {
    /// Times are printed, and so copied, in microseconds.
    pub const PRINTED_PRECISION: Nanos = Nanos::micros(1);
}

impl Scope {
    /// Widens listed threads to their processes, since only targets have locks and stacks, and a
    /// thread's lock is usually held in its process. A file cannot be asked for a thread's process,
    /// so without `process_of` the scope is everything that the file has.
    pub fn of(mut target: Target, process_of: Option<fn(Tid) -> Option<Pid>>) -> Self {
        let processes: Option<Vec<Pid>> = match process_of {
            Some(process_of) => target.tids.iter().copied().map(process_of).collect(),
            None => Some(Vec::new()),
        };
        let mut tids = Vec::new();
        if let Some(processes) = processes
            && target.pids.is_empty()
        {
            tids = std::mem::take(&mut target.tids);
            target.pids = processes;
        }
        Self { target, tids, ..Self::default() }
    }

    /// What the analysis needs of a source.
    pub fn request(&self) -> Request {
        Request {
            target: self.target.clone(),
            totals: Some(TotalsRequest::with(None)),
            events: Contents::default().with_scheduling().with_causes(),
            context: true,
            cgroups: true,
            gives_way: true,
            extra_tids: self.tids.clone(),
            ..Request::default()
        }
    }

    /// Whether a thread's waits are studied. Kernel threads mostly wait by design, so they count only
    /// when the user has named them.
    pub(super) fn covers(&self, thread: &Thread) -> bool {
        thread.is_target() && (self.names_threads() || !thread.in_kernel) && !self.is_own(thread)
    }

    /// Whether a thread that is studied also appears in the report.
    pub(super) fn shows(&self, thread: &Thread) -> bool {
        self.tids.is_empty() || self.tids.contains(&thread.tid)
    }

    /// Whether the user picked threads or processes, rather than a whole machine or cgroup.
    pub(super) fn names_threads(&self) -> bool {
        self.target.lists_ids() || self.target.comm.is_some() || !self.tids.is_empty()
    }

    pub(super) fn is_own(&self, thread: &Thread) -> bool {
        self.own.is_some() && thread.pid == self.own
    }
}
