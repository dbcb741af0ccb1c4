//! Tests of the whole analysis on built events, for what a live workload cannot do on cue.

mod account;
mod builder;
mod chains;
mod cpu;
mod held_up;
mod lock_kinds;
mod locks;
mod lookalikes;
mod loops;
mod losses;
mod other_rules;
mod peers;
mod pools;
mod samples;
mod stuck_locks;
mod tasks;
mod windows;

pub use self::builder::{TraceBuilder, futex, socket};
use super::report::{Report, ThreadShare};
use crate::model::{Futex, Layout};

/// A glibc mutex that names this owner.
fn mutex(owner: impl Into<Option<i32>>) -> Futex {
    futex(0x1000, Layout::Mutex, owner.into())
}

/// Each thread's tid, with its time in milliseconds.
fn millis(threads: &[ThreadShare]) -> Vec<(i32, u64)> {
    threads.iter().map(|share| (share.thread.tid.0, share.time.0 / 1_000_000)).collect()
}

fn kinds(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.kind).collect()
}

/// Whether the first finding's evidence has these words.
fn says(report: &Report, words: &str) -> bool {
    report.findings[0].evidence.iter().any(|line| line.text.contains(words))
}

/// The first finding's summary.
fn verdict(report: &Report) -> String {
    report.findings.first().map(|finding| finding.summary.to_string()).unwrap_or_default()
}
