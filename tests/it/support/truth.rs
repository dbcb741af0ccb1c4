//! A planted workload's own account of what happened.

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub struct Truth {
    pub pid: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    /// Particular to the scenario: `culprit`, `lock`, `throttled_ns` and so on.
    #[serde(rename = "truth")]
    pub facts: Value,
    pub threads: Vec<ThreadTruth>,
}

impl Truth {
    #[track_caller]
    pub fn thread(&self, name: &str) -> &ThreadTruth {
        let found = self.threads.iter().find(|thread| thread.name == name);
        found.unwrap_or_else(|| panic!("no thread {name} in {self:#?}"))
    }
}

/// The kernel's counters are read just before the thread ends. What a workload omits is 0.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ThreadTruth {
    pub name: String,
    pub role: String,
    pub tid: u32,
    pub wall_ns: u64,
    pub run_ns: u64,
    pub runq_ns: u64,
    pub slices: u64,
    pub voluntary: u64,
    pub involuntary: u64,
    /// Around the call under study, so with the run-queue delay after it.
    pub wait: Stat,
    /// Around deliberate sleeps.
    pub sleep: Stat,
    pub hold: Stat,
    pub behind_holder_ns: u64,
    /// Python workloads only.
    pub blocked_ns: i64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Stat {
    pub n: u64,
    pub total_ns: u64,
}
