//! The kernel's own counters, as a reference for peeka's.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{assert_between, in_guest};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub name: String,
    pub voluntary: u64,
    pub involuntary: u64,
    pub run_ns: u64,
    pub runq_ns: u64,
}

/// The counters of a process's threads, by tid.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot(pub BTreeMap<u32, Counters>);

impl Snapshot {
    /// Waits until every thread of the process is asleep or stopped, so the counters are final.
    #[track_caller]
    pub fn at_rest(pid: u32) -> Self {
        let deadline = Instant::now() + Duration::from_secs(30);
        let mut earlier = None;
        loop {
            match Self::read_if_asleep(pid) {
                Some(now) if earlier.as_ref() == Some(&now) => return now,
                now => earlier = now,
            }
            assert!(Instant::now() < deadline, "process {pid} never came to rest");
            sleep(Duration::from_millis(10));
        }
    }

    fn read_if_asleep(pid: u32) -> Option<Self> {
        let tasks = procfs::process::Process::new(pid.cast_signed()).ok()?.tasks().ok()?;
        let threads = tasks.map(|task| {
            let task = task.ok()?;
            let (status, schedstat) = (task.status().ok()?, task.schedstat().ok()?);
            let counters = Counters {
                name: status.name,
                voluntary: status.voluntary_ctxt_switches?,
                involuntary: status.nonvoluntary_ctxt_switches?,
                run_ns: schedstat.sum_exec_runtime,
                runq_ns: schedstat.run_delay,
            };
            status.state.starts_with(['S', 'T']).then_some((task.tid.cast_unsigned(), counters))
        });
        threads.collect::<Option<_>>().map(Self)
    }

    /// What each thread has gained.
    pub fn since(mut self, earlier: &Self) -> Self {
        for (tid, now) in &mut self.0 {
            let then = earlier.0.get(tid).cloned().unwrap_or_default();
            now.voluntary -= then.voluntary;
            now.involuntary -= then.involuntary;
            now.run_ns -= then.run_ns;
            now.runq_ns -= then.runq_ns;
        }
        self
    }

    pub fn switches(&self) -> u64 {
        self.0.values().map(|thread| thread.voluntary + thread.involuntary).sum()
    }

    pub fn tids_named(&self, name: &str) -> Vec<u32> {
        self.0.iter().filter(|(_, thread)| thread.name == name).map(|(&tid, _)| tid).collect()
    }

    /// Holds a `sched lat --per-thread` report to these counts.
    #[track_caller]
    pub fn assert_switches_match(&self, report: &Value) {
        let unknown = unknown_slices(report, self.switches());
        for (&tid, kernel) in self.0.iter().filter(|(_, thread)| thread.voluntary > 0) {
            let task = task(report, tid);
            for (key, count) in
                [("voluntary", kernel.voluntary), ("involuntary", kernel.involuntary)]
            {
                let what = format!("{key} switches of {}", kernel.name);
                assert_between(&what, &task[key], count.saturating_sub(unknown), count);
            }
        }
    }
}

/// The rows of a `sched lat` report.
#[track_caller]
pub fn tasks(report: &Value) -> &[Value] {
    report["tasks"].as_array().unwrap()
}

pub fn tids(report: &Value) -> BTreeSet<u32> {
    tasks(report).iter().map(|task| task["tid"].as_u64().unwrap() as u32).collect()
}

#[track_caller]
pub fn task(report: &Value, tid: u32) -> &Value {
    let found = tasks(report).iter().find(|task| task["tid"] == tid);
    found.unwrap_or_else(|| panic!("no thread {tid} in {report}"))
}

#[track_caller]
pub fn task_named<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = tasks(report).iter().find(|task| task["comm"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {report}"))
}

/// How many slices a report calls unknown, which bounds how far its counts may fall short.
/// Some hosts hide a few switches from every tracer; the guest kernels hide none.
#[track_caller]
pub fn unknown_slices(report: &Value, switches: u64) -> u64 {
    let unknown = report["capture"]["unknown_slices"].as_u64().unwrap();
    assert_between("unknown slices", unknown, 0, if in_guest() { 0 } else { 5 + switches / 10 });
    unknown
}
