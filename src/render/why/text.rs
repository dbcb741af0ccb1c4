//! `why` as text: the verdicts, the account and each thread's time; or single waits as timelines.

use std::io::{self, Write};

use super::layout::{Layout, width_of};
use super::{account, single_wait};
use crate::model::names::shortened;
use crate::model::text::counted;
use crate::model::{Capture, Nanos};
use crate::render::text::{Palette, Style, write_capture};
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{Report, Summary, ThreadTime};

/// The table of threads has this many rows for each finding that may be shown.
const THREADS_PER_FINDING: usize = 2;
/// To fit a terminal it is cut to this many, and then left out.
const FEWEST_THREADS: usize = 3;
const COLUMN_WIDTH: usize = 9;

/// How many of each are shown.
#[derive(Clone, Copy)]
struct Extent {
    findings: usize,
    with_evidence: usize,
    groups: usize,
    threads: usize,
}

impl Extent {
    fn whole(top: usize) -> Self {
        Self {
            findings: top,
            with_evidence: top,
            groups: top,
            threads: top.saturating_mul(THREADS_PER_FINDING),
        }
    }

    /// Gives up what is worth least.
    fn smaller(self) -> Option<Self> {
        match self {
            Self { threads, .. } if threads > FEWEST_THREADS => {
                Some(Self { threads: threads - 1, ..self })
            }
            Self { groups: 2.., .. } => Some(Self { groups: self.groups - 1, ..self }),
            Self { threads: 1.., .. } => Some(Self { threads: 0, ..self }),
            Self { with_evidence: 2.., .. } => {
                Some(Self { with_evidence: self.with_evidence - 1, ..self })
            }
            Self { findings: 2.., .. } => Some(Self { findings: self.findings - 1, ..self }),
            Self { groups: 1, .. } => Some(Self { groups: 0, ..self }),
            _ => None,
        }
    }
}

/// `scope_notice` says what the target leaves out. It stands beside the verdict, which it limits.
pub fn write(
    out: &mut dyn Write,
    layout: &Layout,
    report: &Report,
    capture: &Capture,
    scope_notice: Option<&str>,
) -> io::Result<()> {
    write_extent(out, layout, Extent::whole(layout.top), report, capture, scope_notice)
}

/// The first verdict matters most, and would be the first to scroll off a terminal.
pub fn write_on_one_screen(
    out: &mut dyn Write,
    layout: &Layout,
    report: &Report,
    capture: &Capture,
    scope_notice: Option<&str>,
) -> io::Result<()> {
    let plain = Layout { palette: Palette::default(), ..*layout };
    let mut extent = Extent::whole(layout.top);
    while let Some((height, smaller)) = layout.height.zip(extent.smaller()) {
        let mut text = Vec::new();
        write_extent(&mut text, &plain, extent, report, capture, scope_notice)?;
        let rows = |line: &str| width_of(line).div_ceil(layout.width).max(1);
        // The prompt takes the last row.
        if String::from_utf8_lossy(&text).lines().map(rows).sum::<usize>() < height {
            break;
        }
        extent = smaller;
    }
    write_extent(out, layout, extent, report, capture, scope_notice)
}

fn write_extent(
    out: &mut dyn Write,
    layout: &Layout,
    extent: Extent,
    report: &Report,
    capture: &Capture,
    scope_notice: Option<&str>,
) -> io::Result<()> {
    if report.threads.is_empty() {
        writeln!(out, "No thread matches the target.")?;
        write_scope_notice(out, layout.palette, scope_notice)?;
    } else {
        write_findings(out, layout, extent, report, scope_notice)?;
        account::write(out, layout, extent.groups, report)?;
        write_threads(out, layout.palette, extent.threads, report)?;
    }
    writeln!(out)?;
    write_capture(out, layout.palette, capture)
}

fn write_findings(
    out: &mut dyn Write,
    layout: &Layout,
    extent: Extent,
    report: &Report,
    scope_notice: Option<&str>,
) -> io::Result<()> {
    let (palette, count) = (layout.palette, report.findings.len());
    if count == 0 {
        let mut sentences = report.without_finding.split_inclusive(". ").map(str::trim_end);
        writeln!(out, "{}", palette.paint(Style::Bold, sentences.next().unwrap_or_default()))?;
        write_scope_notice(out, palette, scope_notice)?;
        sentences.try_for_each(|sentence| writeln!(out, "  {sentence}"))?;
    }
    for (rank, finding) in report.findings.iter().take(extent.findings).enumerate() {
        let style = if rank == 0 { Style::Red } else { Style::Yellow };
        write_verdict(out, layout, style, &finding.summary)?;
        let cause =
            report.findings.iter().find(|cause| Some(&cause.key) == finding.explained_by.as_ref());
        if let Some(cause) = cause.filter(|_| rank < extent.with_evidence) {
            let text = format!("of {} {}", cause.summary.label, cause.summary.subject);
            layout.write_lines(out, 2, &labelled("symptom", [line(text.trim_end())]))?;
        }
        if rank < extent.with_evidence {
            layout.write_lines(out, 2, &finding.evidence)?;
        }
    }
    let lacks_evidence = count.min(extent.findings) > extent.with_evidence;
    if count > extent.findings {
        let lesser = counted(count - extent.findings, "lesser finding");
        let besides = if lacks_evidence { ", and the evidence for each" } else { "" };
        writeln!(out, "And {lesser}; --top N shows more{besides}.")?;
    } else if lacks_evidence {
        writeln!(out, "--top {count} shows the evidence for each.")?;
    }
    write_scope_notice(out, palette, scope_notice.filter(|_| count > 0))?;
    if let Some(idle) = words::idle_signals(&report.locks) {
        writeln!(out, "{}", palette.paint(Style::Dim, idle))?;
    }
    Ok(())
}

fn write_scope_notice(
    out: &mut dyn Write,
    palette: Palette,
    notice: Option<&str>,
) -> io::Result<()> {
    notice.map_or(Ok(()), |notice| writeln!(out, "{}", palette.paint(Style::Yellow, notice)))
}

/// A terminal would break it within a word. For other readers it stays one line.
fn write_verdict(
    out: &mut dyn Write,
    layout: &Layout,
    style: Style,
    summary: &Summary,
) -> io::Result<()> {
    let is_long = width_of(&summary.to_string()) > layout.width;
    let gap = if is_long && layout.height.is_some() { "\n  " } else { " " };
    let rest = format!("{}{gap}{}", summary.middle(), summary.effect);
    let palette = layout.palette;
    writeln!(out, "{}{}", palette.paint(style, &summary.label), palette.paint(Style::Bold, rest))
}

fn write_threads(
    out: &mut dyn Write,
    palette: Palette,
    rows: usize,
    report: &Report,
) -> io::Result<()> {
    if rows == 0 {
        return writeln!(out, "{}", palette.paint(Style::Dim, "--json has each thread's time."));
    }
    // A last thread takes no more room than saying that it is left out.
    let rows = if report.threads.len() - 1 == rows { rows + 1 } else { rows };
    let widths = ThreadTime::COLUMNS.map(|head| COLUMN_WIDTH.max(head.len() + 1));
    let row = |cells: [String; ThreadTime::COLUMNS.len()]| -> String {
        cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}")).collect()
    };
    let heads = row(ThreadTime::COLUMNS.map(str::to_owned));
    let heads = format!("{:<16}{:>8}{heads}", "thread", "tid");
    writeln!(out, "\n{}", palette.paint(Style::Bold, heads))?;
    let cell = |time: Nanos| if time == Nanos::ZERO { "0".into() } else { time.to_string() };
    for time in report.threads.iter().take(rows) {
        let name = shortened(&time.thread.comm, 16);
        let cells = row(time.columns().map(cell));
        writeln!(out, "{name:<16}{:>8}{cells}", time.thread.tid)?;
    }
    if report.threads.len() > rows {
        let more = counted(report.threads.len() - rows, "more thread");
        writeln!(out, "{}", palette.paint(Style::Dim, format!("And {more}; --json has all.")))?;
    }
    Ok(())
}

pub fn write_waits(
    out: &mut dyn Write,
    layout: &Layout,
    report: &Report,
    capture: &Capture,
) -> io::Result<()> {
    if report.single_waits.is_empty() {
        writeln!(out, "No thread was held up in the middle of its work.")?;
    }
    for (index, wait) in report.single_waits.iter().enumerate() {
        let gap = if index > 0 { "\n" } else { "" };
        writeln!(out, "{gap}{}", layout.palette.paint(Style::Bold, single_wait::summary(wait)))?;
        for step in single_wait::steps(wait) {
            writeln!(out, "  {}  {}", step.time, step.text)?;
            layout.write_lines(out, 6, &step.lines)?;
        }
    }
    writeln!(out)?;
    write_capture(out, layout.palette, capture)
}
