//! The account in words.

use super::lines::line_at;
use super::phrases::percent;
use crate::model::Nanos;
use crate::model::text::{counted, printable};
use crate::why::report::account::{AccountPart, GroupAccount, PartReason};
use crate::why::report::finding::EvidenceLine;

/// A part is shown from this share of the working time, or of the tail.
const SHOWN_SHARE: f64 = 0.03;
const MAX_SHOWN_PARTS: usize = 5;
/// With fewer periods than this, the worst says more than a percentile.
const PERIODS_FOR_P99: u64 = 100;

/// One part of a group's working time.
pub struct PartLine {
    pub reason: PartReason,
    /// Its share of the working time, from 0 to 1.
    pub share: f64,
    /// Its share of what the slowest periods have over typical ones.
    pub tail_share: Option<f64>,
    pub line: EvidenceLine,
}

/// `worker-* (8)`, or `server in flush_log`.
pub fn group_name(group: &GroupAccount) -> String {
    if let Some(tasks) = group.tasks {
        return format!("{} ({}, sampled)", group.name, counted(group.threads, tasks.kind.noun()));
    }
    let count = if group.threads > 1 { format!(" ({})", group.threads) } else { String::new() };
    let function = group.function.as_ref().map(|function| format!(" in {function}"));
    format!("{}{count}{}", group.name, function.unwrap_or_default())
}

/// `working 89% of the time, none idle for 71%; busy periods p50 2.1 ms, p99 205 ms`
pub fn group_summary(group: &GroupAccount) -> String {
    let whole = group.working + group.idle + group.undecided;
    let mut text = format!("working {} of the time", percent(group.working.share_of(whole)));
    if group.undecided.share_of(whole) >= SHOWN_SHARE {
        text += &format!(", undecided {}", percent(group.undecided.share_of(whole)));
    }
    if group.threads > 1 {
        text += &format!(", none idle for {}", percent(group.saturated));
    }
    let periods = group.periods;
    let slowest = match periods.count {
        PERIODS_FOR_P99.. => periods.p99.map(|p99| format!("p99 {p99}")),
        _ => periods.worst.map(|worst| format!("worst {worst}")),
    };
    if let Some((p50, slowest)) = periods.p50.zip(slowest) {
        text += &format!("; busy periods p50 {p50}, {slowest}");
    }
    text
}

/// The parts that hold much of the working time or of the tail, the largest first.
pub fn part_lines(group: &GroupAccount) -> Vec<PartLine> {
    let tail: Nanos = group.parts.iter().filter_map(|part| part.tail).sum();
    let line_of = |part: &AccountPart| PartLine {
        reason: part.reason,
        share: part.time.share_of(group.working),
        tail_share: part.tail.filter(|_| tail > Nanos::ZERO).map(|own| own.share_of(tail)),
        line: line_at(part_name(part), &part.stack),
    };
    let weight = |line: &PartLine| line.share.max(line.tail_share.unwrap_or_default());
    let mut lines: Vec<PartLine> = group.parts.iter().map(line_of).collect();
    lines.retain(|line| weight(line) >= SHOWN_SHARE);
    lines.sort_by(|one, other| weight(other).total_cmp(&weight(one)));
    lines.truncate(MAX_SHOWN_PARTS);
    lines.sort_by(|one, other| other.share.total_cmp(&one.share));
    lines
}

/// `running`, `waiting for 127.0.0.1:5432`
pub fn part_name(part: &AccountPart) -> String {
    let detail = part.detail.as_deref().map(printable);
    match (part.reason, detail) {
        (PartReason::Running, Some(when)) => format!("running, in {when}"),
        (PartReason::Stolen, Some(thief)) => format!("stolen by {thief}"),
        (
            PartReason::Lock
            | PartReason::Peer
            | PartReason::Cpu
            | PartReason::Pool
            | PartReason::Thread,
            Some(name),
        ) => format!("waiting for {name}"),
        (PartReason::Disk, Some(path)) => format!("waiting for the disk, {}", last_part(&path)),
        (PartReason::Kernel, Some(function)) => format!("in the kernel's {function}"),
        (
            PartReason::Memory | PartReason::Stopped | PartReason::Gc | PartReason::Other,
            Some(words),
        ) => words.into(),
        (reason, _) => reason_name(reason).into(),
    }
}

pub fn reason_name(reason: PartReason) -> &'static str {
    match reason {
        PartReason::Running => "running",
        PartReason::Stolen => "stolen",
        PartReason::Cpu => "waiting for a CPU",
        PartReason::Quota => "throttled",
        PartReason::Lock => "waiting for a lock",
        PartReason::Gc => "paused by the runtime",
        PartReason::Peer => "waiting for a peer",
        PartReason::Pool => "waiting for a pool",
        PartReason::Thread => "waiting for a thread",
        PartReason::Sleep => "asleep",
        PartReason::Disk => "waiting for the disk",
        PartReason::Memory => "waiting for memory",
        PartReason::Stopped => "stopped",
        PartReason::Kernel => "waiting in the kernel",
        PartReason::Other => "blocked",
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
