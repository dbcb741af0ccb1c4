//! The capture, unwinding and naming of stacks, as `peeka offcpu` and `peeka top` report them.

mod debuginfod;
mod files;
mod guest;
mod libcs;
mod servers;
mod unwinding;
mod waits;

use std::ffi::OsStr;

use serde::Deserialize;
use serde_json::Value;

use crate::support::{Peeka, assert_between, peeka, undisturbed};

pub const MS: u64 = 1_000_000;
pub const STRIPPED: &str = "Names are stripped from";

#[derive(Clone, Debug, Deserialize)]
pub struct Report {
    pub capture: Value,
    total_ns: u64,
    whole_stack_share: f64,
    pub stacks: Vec<Row>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Row {
    comm: String,
    pid: u32,
    total_ns: u64,
    waits: Option<u64>,
    still_blocked: bool,
    pub whole: bool,
    /// Leaf first.
    pub stack: Vec<String>,
}

impl Row {
    /// Whether the stack has these frames one after the other, as in `leaf < caller`.
    pub fn has(&self, calls: &str) -> bool {
        let calls: Vec<_> = calls.split(" < ").collect();
        self.stack.windows(calls.len()).any(|frames| frames == calls)
    }
}

impl Report {
    pub fn new(json: Value) -> Self {
        serde_json::from_value(json).unwrap()
    }

    pub fn of_command(command: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self::of(peeka("offcpu --").args(command))
    }

    /// It may be run more than once.
    pub fn of(peeka: Peeka) -> Self {
        Self::new(undisturbed(|| (peeka.clone().json(), ())).0)
    }

    /// Only the rows of the processes that have a thread of this name.
    pub fn of_threads(&self, comm: &str) -> Self {
        let pids: Vec<_> =
            self.stacks.iter().filter(|row| row.comm == comm).map(|row| row.pid).collect();
        self.only(|row| pids.contains(&row.pid))
    }

    pub fn of_process(&self, pid: u32) -> Self {
        self.only(|row| row.pid == pid)
    }

    fn only(&self, wanted: impl Fn(&Row) -> bool) -> Self {
        let mut report = self.clone();
        report.stacks.retain(wanted);
        report
    }

    /// The rows that have these calls; there must be some.
    #[track_caller]
    pub fn rows(&self, calls: &str) -> Vec<&Row> {
        let rows: Vec<_> = self.stacks.iter().filter(|row| row.has(calls)).collect();
        assert!(!rows.is_empty(), "no stack has {calls}:\n{}", self.listing(|_| true));
        rows
    }

    #[track_caller]
    pub fn time_in(&self, calls: &str) -> u64 {
        self.rows(calls).iter().map(|row| row.total_ns).sum()
    }

    /// At least this much time lies in whole stacks with these calls.
    #[track_caller]
    pub fn assert_waits(&self, calls: &str, least: u64) {
        let whole = self.rows(calls).into_iter().filter(|row| row.whole);
        let time: u64 = whole.map(|row| row.total_ns).sum();
        assert!(time >= least, "{time} ns in {calls}:\n{}", self.listing(|row| row.has(calls)));
    }

    #[track_caller]
    pub fn assert_whole(&self) {
        let broken = self.listing(|row| !row.whole);
        assert_between(&format!("{broken}\nThe whole share"), self.whole_stack_share, 0.99, 1);
    }

    /// All but the one about stripped files, which depends on the machine's debug packages.
    pub fn other_notices(&self) -> Vec<&str> {
        self.all_notices().filter(|notice| !notice.starts_with(STRIPPED)).collect()
    }

    /// The same, as JSON.
    pub fn notices(&self) -> String {
        serde_json::to_string(&self.other_notices()).unwrap()
    }

    pub fn notice_of_stripped_files(&self) -> Option<&str> {
        self.all_notices().find(|notice| notice.starts_with(STRIPPED))
    }

    fn all_notices(&self) -> impl Iterator<Item = &str> {
        self.capture["notices"].as_array().unwrap().iter().map(|notice| notice.as_str().unwrap())
    }

    pub fn listing(&self, wanted: impl Fn(&Row) -> bool) -> String {
        let line = |row: &Row| format!("{} {} {}\n", row.comm, row.total_ns, row.stack.join(" < "));
        let rows: String =
            self.stacks.iter().filter(|row| wanted(row)).take(40).map(line).collect();
        rows + &self.notices()
    }
}
