//! `why` as text: the verdicts, then each thread's time; or single waits as timelines.

use std::io::{self, Write};

use super::{Layout, timeline, verdicts, wording};
use crate::analysis::waits::Report;
use crate::model::text::counted;
use crate::model::{Activity, Nanos, TimeSpent};
use crate::render::names::shortened;
use crate::render::text::Style;

/// The table of threads has this many rows for each finding that may be shown.
const THREADS_PER_FINDING: usize = 2;
pub const NO_FINDING: &str =
    "No finding: no lock, busy CPU, quota or disk cost these threads much of their time.";
pub const COLUMNS: [&str; 5] = ["running", "runnable", "throttled", "blocked", "unknown"];

pub fn columns(time: &TimeSpent) -> [Nanos; COLUMNS.len()] {
    [
        time[Activity::Running],
        time[Activity::Runnable],
        time[Activity::Throttled],
        time.blocked(),
        time[Activity::Unknown],
    ]
}

pub fn write(out: &mut dyn Write, layout: &Layout, report: &Report) -> io::Result<()> {
    let palette = layout.palette;
    if report.threads.is_empty() {
        return writeln!(out, "No thread matches the target.");
    }
    if report.findings.is_empty() {
        writeln!(out, "{}", palette.paint(Style::Bold, NO_FINDING))?;
    }
    for (rank, finding) in report.findings.iter().take(layout.top).enumerate() {
        let summary = verdicts::summary(finding);
        let (kind, rest) = summary.split_at(finding.kind().len());
        let style = if rank == 0 { Style::Red } else { Style::Yellow };
        writeln!(out, "{}{}", palette.paint(style, kind), palette.paint(Style::Bold, rest))?;
        verdicts::evidence(finding).iter().try_for_each(|line| layout.write_line(out, 2, line))?;
    }
    if let Some(more) = report.findings.len().checked_sub(layout.top).filter(|&more| more > 0) {
        writeln!(out, "And {}; --top N shows more.", counted(more, "lesser finding"))?;
    }
    if let Some(idle) = wording::idle(&report.locks) {
        writeln!(out, "{}", palette.paint(Style::Dim, idle))?;
    }

    let heads = COLUMNS.map(|head| format!("{head:>11}")).concat();
    writeln!(
        out,
        "\n{}",
        palette.paint(Style::Bold, format!("{:<16}{:>8}{heads}", "thread", "tid"))
    )?;
    let rows = layout.top.saturating_mul(THREADS_PER_FINDING);
    for (thread, time) in report.threads.iter().take(rows) {
        let cell = |time: Nanos| {
            if time == Nanos::ZERO { format!("{:>11}", 0) } else { format!("{time:>11}") }
        };
        writeln!(
            out,
            "{:<16}{:>8}{}",
            shortened(&thread.comm, 16),
            thread.tid,
            columns(time).map(cell).concat()
        )?;
    }
    if report.threads.len() > rows {
        writeln!(
            out,
            "{}",
            palette.paint(
                Style::Dim,
                format!(
                    "And {}; --json has all.",
                    counted(report.threads.len() - rows, "more thread")
                )
            )
        )?;
    }
    Ok(())
}

pub fn write_waits(out: &mut dyn Write, layout: &Layout, report: &Report) -> io::Result<()> {
    if report.explanations.is_empty() {
        writeln!(out, "No wait lost time to a CPU, a lock or a disk.")?;
    }
    for (index, wait) in report.explanations.iter().enumerate() {
        let gap = if index > 0 { "\n" } else { "" };
        writeln!(out, "{gap}{}", layout.palette.paint(Style::Bold, timeline::summary(wait)))?;
        for step in timeline::steps(wait) {
            writeln!(out, "  {}  {}", step.time, step.text)?;
            step.lines.iter().try_for_each(|line| layout.write_line(out, 6, line))?;
        }
    }
    Ok(())
}
