//! One cause of lost time.

use std::fmt;

use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};

use super::thread::ThreadShare;
use crate::model::{Nanos, Serial};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub key: FindingKey,
    /// The finding of which this one is a symptom.
    pub explained_by: Option<FindingKey>,
    pub summary: Summary,
    #[serde(flatten)]
    pub loss: Loss,
    /// The name of the lock at its heart.
    pub lock: Option<String>,
    /// This is empty unless the evidence singles some threads out.
    pub culprits: Vec<ThreadShare>,
    /// A JSON object with the members that only this kind has, or else null.
    #[serde(flatten)]
    pub details: serde_json::Value,
    #[serde(skip)]
    pub evidence: Vec<EvidenceLine>,
    #[serde(skip)]
    pub severity: Severity,
    /// The findings that would explain this one, if they are found too.
    #[serde(skip)]
    pub possible_causes: Vec<FindingKey>,
    /// A finding of such a kind would explain this one, if it involves any of those threads.
    #[serde(skip)]
    pub causes: Vec<Related>,
    /// This one would explain a finding of such a kind, if those threads bear most of its loss.
    #[serde(skip)]
    pub symptoms: Vec<Related>,
}

/// Findings that are known by their kinds and their threads, since a rule cannot see them.
#[derive(Debug)]
pub struct Related {
    pub kinds: &'static [&'static str],
    pub threads: FxHashSet<Serial>,
}

impl Related {
    pub fn to<'a>(
        kinds: &'static [&'static str],
        threads: impl IntoIterator<Item = &'a ThreadShare>,
    ) -> Self {
        Self { kinds, threads: threads.into_iter().map(|thread| thread.serial).collect() }
    }
}

/// Names a cause by what outlasts a restart, such as `lock:g_account_lock`. It has no id or address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct FindingKey(String);

impl FindingKey {
    /// `subject` is empty if the kind says it all.
    pub fn new(kind: &str, subject: &str) -> Self {
        Self(if subject.is_empty() { kind.into() } else { format!("{kind}:{subject}") })
    }
}

impl fmt::Display for FindingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The least severe comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Only threads that nobody is seen to wait for lose time.
    Background,
    /// Threads lose time.
    Slowdown,
    /// Threads will never go on.
    Hang,
}

/// A finding in one printable sentence: `LOCK g_lock (mutex): 3 threads blocked 5.39 s`.
#[derive(Debug)]
pub struct Summary {
    /// The kind, in capitals.
    pub label: String,
    /// What is at fault, such as `g_lock (mutex)`. It may be empty.
    pub subject: String,
    /// Who lost how much.
    pub effect: String,
}

impl Summary {
    /// What stands between the label and the effect.
    pub fn middle(&self) -> String {
        if self.subject.is_empty() { ":".into() } else { format!(" {}:", self.subject) }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} {}", self.label, self.middle(), self.effect)
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Who lost how much time to a cause.
#[derive(Debug, Serialize)]
pub struct Loss {
    /// The time that was lost, added up over threads.
    #[serde(rename = "cost_ns")]
    pub cost: Nanos,
    /// The share of the victims' time that was lost, from 0 to 1.
    #[serde(skip)]
    pub share: f64,
    /// The number of waits, and the longest. Both are `None` if only parts of waits have this cause.
    pub waits: Option<u64>,
    #[serde(rename = "max_ns")]
    pub worst: Option<Nanos>,
    pub victims: Vec<ThreadShare>,
}

/// One printable line under a finding: `waiters  worker-{0,1}: read_balance < handle_request`.
#[derive(Debug, Default)]
pub struct EvidenceLine {
    /// This is empty on a line that goes on from the one before.
    pub label: &'static str,
    pub text: String,
    /// The leaf comes first.
    pub calls: Vec<String>,
}
