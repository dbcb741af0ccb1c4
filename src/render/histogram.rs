//! The report of `sched hist`, as bars or as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::json;
use super::latency::{Figures, label};
use super::text::{self, OrDash, Palette, Style};
use crate::analysis::histograms::Subject;
use crate::model::text::counted;
use crate::model::{Bucket, Capture, Distribution, Metric, Nanos};

const BAR_WIDTH: u64 = 40;

pub fn text(
    out: &mut dyn Write,
    palette: Palette,
    capture: &Capture,
    metric: Metric,
    histograms: &[(Subject, Distribution)],
) -> io::Result<()> {
    let noun = match metric {
        Metric::Delay => "run-queue delay",
        Metric::Wait => "wait",
        Metric::Run => "run",
    };
    if histograms.is_empty() {
        writeln!(out, "No {noun} ended in the window.\n")?;
    }
    for (subject, times) in histograms {
        let subject = match subject {
            Subject::Everything {} => String::new(),
            Subject::Cpu { cpu } => format!("CPU {cpu}: "),
            Subject::Threads(members) => format!("{}: ", label(members)),
        };
        let title = format!("{subject}{}, {} in all", counted(times.count, noun), times.total);
        let [p50, p90, p99, p999] = times.quantiles([0.5, 0.9, 0.99, 0.999]).map(OrDash);
        writeln!(out, "{}", palette.paint(Style::Bold, title))?;
        let (mean, max) = (OrDash(times.mean()), OrDash(times.max()));
        writeln!(out, "avg {mean}  p50 {p50}  p90 {p90}  p99 {p99}  p99.9 {p999}  max {max}")?;
        for (start, line) in bars(times, BAR_WIDTH) {
            let style = if metric == Metric::Delay { Style::of_delay(start) } else { Style::Plain };
            writeln!(out, "{}", palette.paint(style, line))?;
        }
        writeln!(out)?;
    }
    text::write_capture(out, palette, capture)
}

/// A line for each power of two from the shortest time to the longest, with its lower bound.
pub fn bars(times: &Distribution, width: u64) -> Vec<(Nanos, String)> {
    let mut counts: BTreeMap<u32, u64> = BTreeMap::new();
    for &(bucket, count) in times.buckets() {
        *counts.entry(bucket.start().octave()).or_default() += count;
    }
    let (Some(&first), Some(&last)) = (counts.keys().min(), counts.keys().max()) else {
        return Vec::new();
    };
    let tallest = counts.values().copied().max().unwrap_or(1);
    let line = |octave: u32| {
        let start = Nanos(if octave == Nanos::FIRST_OCTAVE { 0 } else { 1 << (octave - 1) });
        let end = 1_u64.checked_shl(octave).map_or(Nanos::MAX, Nanos);
        let count = counts.get(&octave).copied().unwrap_or(0);
        // Rounded up, so that a lone outlier shows.
        let eighths = (count * width * 8).div_ceil(tallest) as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        (start, format!("{start:>9} - {end:<7} {count:>10} |{bar}"))
    };
    (first..=last).map(line).collect()
}

pub fn json(
    out: &mut dyn Write,
    capture: &Capture,
    metric: Metric,
    histograms: &[(Subject, Distribution)],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Range {
        from_ns: Nanos,
        to_ns: Nanos,
        count: u64,
    }
    #[derive(Serialize)]
    struct Histogram<'a> {
        #[serde(flatten)]
        subject: &'a Subject,
        #[serde(flatten)]
        figures: Figures,
        buckets: Vec<Range>,
    }
    #[derive(Serialize)]
    struct Body<'a> {
        of: Metric,
        histograms: Vec<Histogram<'a>>,
    }
    let range = |&(bucket, count): &(Bucket, u64)| Range {
        from_ns: bucket.start(),
        to_ns: Bucket(bucket.0 + 1).start(),
        count,
    };
    let histograms = (histograms.iter())
        .map(|(subject, times)| Histogram {
            subject,
            figures: times.into(),
            buckets: times.buckets().iter().map(range).collect(),
        })
        .collect();
    json::report(out, "sched_histogram", capture, Body { of: metric, histograms })
}
