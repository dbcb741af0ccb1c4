//! The report of `sched lat`, as a table or as JSON.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use serde::{Serialize, Serializer};

use super::json;
use super::text::{self, Millis, OrDash, Palette, Style};
use crate::analysis::groups::{Group, GroupBy, Members};
use crate::analysis::latency::Latency;
use crate::model::text::{counted, printable};
use crate::model::{Activity, Capture, Distribution, Longest, Nanos, Timestamp, Totals};

const COLUMNS: &str = "| Runtime ms | Switches | Avg delay ms | Max delay ms | Max delay start |   Max delay end |   p50 ms |   p99 ms";
/// Each list under the table names this many rows.
const NAMED: usize = 5;

/// `name:tid` for one thread and `name:(20)` for twenty, as in perf.
pub fn label(members: &Members) -> String {
    let container = members.container.as_ref().and_then(|container| container.path_of_names());
    let name = printable(container.as_ref().unwrap_or(&members.comm));
    match (members.by, members.tid, members.pid) {
        (GroupBy::Process, _, Some(pid)) => format!("{name}:{pid}"),
        (GroupBy::Cgroup, ..) | (_, None, _) => format!("{name}:({})", members.threads),
        (_, Some(tid), _) => format!("{name}:{tid}"),
    }
}

pub struct Table<'a> {
    pub palette: Palette,
    pub top: Option<usize>,
    /// Rows that neither ran nor wanted to are shown too.
    pub shows_sleepers: bool,
    pub input: Option<&'a Path>,
}

impl Table<'_> {
    pub fn write(
        &self,
        out: &mut dyn Write,
        capture: &Capture,
        latency: &Latency,
    ) -> io::Result<()> {
        let is_shown = |row: &&Group| {
            self.shows_sleepers || row.totals.time.total() > row.totals.time.blocked()
        };
        let active: Vec<&Group> = latency.rows.iter().filter(is_shown).collect();
        let shown = &active[..active.len().min(self.top.unwrap_or(usize::MAX))];
        let width =
            shown.iter().map(|row| label(&row.members).chars().count()).max().unwrap_or(0).max(16);
        let rule = "-".repeat(width + 2 + COLUMNS.len());

        writeln!(
            out,
            "{}\n{rule}",
            self.palette.paint(Style::Bold, format!(" {:width$} {COLUMNS}", "Task"))
        )?;
        for row in shown {
            self.write_row(out, &format!("{:width$}", label(&row.members)), &row.totals)?;
        }
        writeln!(out, "{rule}")?;
        self.write_row(out, &format!("{:width$}", "TOTAL:"), &latency.total)?;
        writeln!(out)?;

        if latency.rows.is_empty() {
            writeln!(out, "No thread matched the target.")?;
        }
        let hidden = [
            (active.len() - shown.len(), "past --top"),
            (latency.rows.len() - active.len(), "blocked throughout"),
        ];
        for (count, reason) in hidden.into_iter().filter(|hidden| hidden.0 > 0) {
            writeln!(
                out,
                "{}",
                self.palette
                    .paint(Style::Dim, format!("Not shown: {} {reason}.", counted(count, "row")))
            )?;
        }
        let length = |delay: Option<Longest>| delay.map(|delay| delay.length);
        self.write_list(out, "Still waiting for a CPU at the end", latency, |totals| {
            length(totals.open_delay)
        })?;
        self.write_list(
            out,
            "Already waiting at the start, and for longer than the maximum",
            latency,
            |totals| {
                length(totals.clipped_delay).filter(|&delay| {
                    Some(delay) > totals.distribution.max() && delay >= Nanos::millis(1)
                })
            },
        )?;
        self.write_list(
            out,
            "Throttled by a CPU quota, as part of the delay",
            latency,
            |totals| Some(totals.time[Activity::Throttled]).filter(|&time| time > Nanos::ZERO),
        )?;
        text::write_capture(out, self.palette, capture)?;
        self.write_hint(out, latency)
    }

    fn write_row(&self, out: &mut dyn Write, label: &str, totals: &Totals) -> io::Result<()> {
        let delays = &totals.distribution;
        let delay = |time: Option<Nanos>, width: usize| {
            let style = time.map_or(Style::Plain, Style::of_delay);
            self.palette.paint(style, format!("{:>width$}", OrDash(time.map(Millis))))
        };
        let [p50, p99] = delays.quantiles([0.5, 0.99]);
        writeln!(
            out,
            " {label} | {:>10} | {:>8} | {} | {} | {:>15} | {:>15} | {} | {}",
            Millis(totals.time[Activity::Running]),
            totals.switches(),
            delay(delays.mean(), 12),
            delay(delays.max(), 12),
            OrDash(delays.longest.map(Longest::start)),
            OrDash(delays.longest.map(|longest| longest.end)),
            delay(p50, 8),
            delay(p99, 8),
        )
    }

    fn write_list(
        &self,
        out: &mut dyn Write,
        title: &str,
        latency: &Latency,
        time_of: impl Fn(&Totals) -> Option<Nanos>,
    ) -> io::Result<()> {
        let mut rows: Vec<_> =
            latency.rows.iter().filter_map(|row| Some((time_of(&row.totals)?, row))).collect();
        rows.sort_by_key(|row| Reverse(row.0));
        let Some(&(longest, _)) = rows.first() else { return Ok(()) };
        let mut items: Vec<_> = rows
            .iter()
            .take(NAMED)
            .map(|(time, row)| format!("{} for {time}", label(&row.members)))
            .collect();
        if rows.len() > NAMED {
            items.push(format!("and {} more", rows.len() - NAMED));
        }
        writeln!(
            out,
            "{}",
            self.palette.paint(Style::of_delay(longest), format!("{title}: {}.", items.join(", ")))
        )
    }

    fn write_hint(&self, out: &mut dyn Write, latency: &Latency) -> io::Result<()> {
        let Some((row, longest)) = latency.worst().zip(latency.total.distribution.longest) else {
            return Ok(());
        };
        match self.input {
            Some(path) => {
                let file = text::shell_word(&path.to_string_lossy());
                writeln!(
                    out,
                    "Explain the worst delay: peeka why -i {file} --tid {} --at {}",
                    row.worst, longest.end
                )
            }
            None => writeln!(
                out,
                "Catch and explain the next such delay: sudo peeka why --tid {} --worst 1",
                row.worst
            ),
        }
    }
}

/// The figures of a distribution; all unknown but the count and total if it is empty.
#[derive(Serialize)]
pub struct Figures {
    count: u64,
    total_ns: Nanos,
    avg_ns: Option<Nanos>,
    p50_ns: Option<Nanos>,
    p90_ns: Option<Nanos>,
    p99_ns: Option<Nanos>,
    p999_ns: Option<Nanos>,
    max_ns: Option<Nanos>,
    max_start_ns: Option<Timestamp>,
    max_end_ns: Option<Timestamp>,
}

impl From<&Distribution> for Figures {
    fn from(times: &Distribution) -> Self {
        let [p50_ns, p90_ns, p99_ns, p999_ns] = times.quantiles([0.5, 0.9, 0.99, 0.999]);
        Self {
            count: times.count,
            total_ns: times.total,
            avg_ns: times.mean(),
            p50_ns,
            p90_ns,
            p99_ns,
            p999_ns,
            max_ns: times.max(),
            max_start_ns: times.longest.map(Longest::start),
            max_end_ns: times.longest.map(|longest| longest.end),
        }
    }
}

#[derive(Serialize)]
struct Task<'a> {
    #[serde(flatten)]
    members: &'a Members,
    switches: u64,
    voluntary: u64,
    involuntary: u64,
    run_ns: Nanos,
    wait_ns: Nanos,
    throttled_ns: Nanos,
    unknown_ns: Nanos,
    delay: Figures,
    clipped_delay_ns: Option<Nanos>,
    open_delay_ns: Option<Nanos>,
}

/// Serialises the rows one at a time, as there may be very many.
struct Tasks<'a>(&'a [Group]);

impl Serialize for Tasks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|Group { members, totals, .. }| Task {
            members,
            switches: totals.switches(),
            voluntary: totals.voluntary,
            involuntary: totals.involuntary,
            run_ns: totals.time[Activity::Running],
            wait_ns: totals.wait,
            throttled_ns: totals.time[Activity::Throttled],
            unknown_ns: totals.time[Activity::Unknown],
            delay: (&totals.distribution).into(),
            clipped_delay_ns: totals.clipped_delay.map(|delay| delay.length),
            open_delay_ns: totals.open_delay.map(|delay| delay.length),
        }))
    }
}

pub fn json(
    out: &mut dyn Write,
    capture: &Capture,
    latency: &Latency,
    top: Option<usize>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<'a> {
        tasks: Tasks<'a>,
    }
    let rows = &latency.rows[..latency.rows.len().min(top.unwrap_or(usize::MAX))];
    json::report(out, "sched_latency", capture, Body { tasks: Tasks(rows) })
}
