//! The page's heat map and timelines, as SVG.

use std::io::{self, Write};

use crate::model::names::shortened;
use crate::model::text::counted;
use crate::model::{Activity, Nanos, Tid, Timestamp, Window};
use crate::render::svg::Rect;
use crate::render::text::markup;
use crate::render::why::single_wait;
use crate::why::report::{CpuRuns, HeatMap, Run, SingleWait, words};

const WIDTH: f64 = 1200.0;
/// Labels stand to the left of this.
const LEFT: f64 = 130.0;
const HEAT_ROW: f64 = 13.0;
const LANE: f64 = 22.0;
const TICKS: u64 = 5;

/// Time from left to right.
struct Axis(Window);

impl Axis {
    fn x(&self, time: Timestamp) -> f64 {
        LEFT + (WIDTH - LEFT) * (time - self.0.start).share_of(self.0.length()).min(1.0)
    }

    /// Opens a chart, with the axis under `height`.
    fn begin(&self, out: &mut dyn Write, height: f64) -> io::Result<()> {
        writeln!(out, r#"<svg class="chart" viewBox="0 0 {WIDTH} {}">"#, height + 20.0)?;
        for tick in 0..=TICKS {
            let time = self.0.start + Nanos(self.0.length().0 / TICKS * tick);
            let (x, y) = (self.x(time), height + 14.0);
            let anchor = if tick == TICKS { "end" } else { "middle" };
            writeln!(
                out,
                r##"<path d="M{x:.1} 0V{}" stroke="#ddd"/><text x="{x:.1}" y="{y}" text-anchor="{anchor}" fill="#666">{time}</text>"##,
                height + 3.0
            )?;
        }
        Ok(())
    }

    fn write_box(
        &self,
        out: &mut dyn Write,
        span: Window,
        (y, height): (f64, f64),
        paint: &str,
        label: &str,
        tip: &str,
    ) -> io::Result<()> {
        let (x, width) = (self.x(span.start), (self.x(span.end) - self.x(span.start)).max(0.5));
        Rect { x, y, width, height }.write(out, paint, label, tip)
    }
}

fn write_label(out: &mut dyn Write, y: f64, text: &str) -> io::Result<()> {
    writeln!(
        out,
        r#"<text x="{}" y="{y}" text-anchor="end">{}</text>"#,
        LEFT - 8.0,
        markup(&shortened(text, 16))
    )
}

pub fn write_heat(out: &mut dyn Write, heat: &HeatMap, window: Window) -> io::Result<()> {
    let (axis, height) = (Axis(window), HeatMap::ROWS as f64 * HEAT_ROW);
    let top_of = |row: usize| height - (row + 1) as f64 * HEAT_ROW;
    let most = heat.columns.iter().flatten().copied().max().unwrap_or(1);
    axis.begin(out, height)?;
    for row in (1..HeatMap::ROWS).step_by(3) {
        write_label(out, top_of(row) + HEAT_ROW + 4.0, &HeatMap::row_start(row).to_string())?;
    }
    for (index, column) in heat.columns.iter().enumerate() {
        let start = heat.start + Nanos(heat.column_width.0 * index as u64);
        for (row, &count) in column.iter().enumerate().filter(|(_, count)| **count > 0) {
            // By logarithm, or the one wait that matters would not show beside thousands.
            let darkness = 0.25 + 0.75 * (count as f64).ln() / (most.max(2) as f64).ln();
            let paint = format!(r##"fill="#b3281a" opacity="{darkness:.2}""##);
            let tip = format!(
                "{} of about {} at {start}",
                counted(count, "wait"),
                HeatMap::row_start(row).scaled(1.5)
            );
            axis.write_box(
                out,
                Window::new(start, start + heat.column_width),
                (top_of(row), HEAT_ROW),
                &paint,
                "",
                &tip,
            )?;
        }
    }
    writeln!(out, "</svg>")
}

/// The wait, above what ran on each CPU. A page is passed on, so it shows only that a CPU was busy
/// where the thread is neither a target nor evidence.
pub fn write_lanes(out: &mut dyn Write, wait: &SingleWait) -> io::Result<()> {
    let spans = wait.surroundings.iter().flat_map(|lane| &lane.runs);
    let start = spans.map(|run| run.window.start).fold(wait.window.start, Timestamp::min);
    let axis = Axis(Window::new(start, wait.window.end));
    let row = |lane: usize| (lane as f64 * LANE, LANE - 2.0);
    axis.begin(out, (wait.surroundings.len() + 1) as f64 * LANE)?;

    write_label(out, LANE - 8.0, &wait.thread.comm)?;
    let queued = if wait.queued_as == Activity::Throttled { "throttled" } else { "runnable" };
    let first = if wait.blocked_as == Activity::Running { "running" } else { "blocked" };
    for (name, span) in [
        (first, Window::new(wait.window.start, wait.ready)),
        (queued, Window::new(wait.ready, wait.window.end)),
    ] {
        let text = format!("{name} {}", span.length());
        if span.start < span.end {
            axis.write_box(out, span, row(0), &format!(r#"class="{name}""#), &text, &text)?;
        }
    }
    for (lane, CpuRuns { cpu, runs }) in (1..).zip(&wait.surroundings) {
        write_label(out, row(lane + 1).0 - 8.0, &format!("CPU {cpu}"))?;
        for Run { window: span, thread } in runs.iter().filter(|run| run.thread.tid != Tid::IDLE) {
            let is_named = thread.is_target() || single_wait::is_evidence(wait, thread);
            if !is_named && thread.tid != Tid::UNKNOWN {
                let tip = format!("an unrelated thread ran {}", span.length());
                axis.write_box(out, *span, row(lane), r#"class="unrelated""#, "", &tip)?;
                continue;
            }
            let paint = match thread.tid {
                Tid::UNKNOWN => r#"class="unknown""#.into(),
                tid if tid == wait.thread.tid => r#"class="running""#.into(),
                tid => format!(r#"fill="hsl({} 45% 78%)""#, i64::from(tid.0) * 137 % 360),
            };
            axis.write_box(
                out,
                *span,
                row(lane),
                &paint,
                &thread.comm,
                &format!("{} ran {}", words::name(thread), span.length()),
            )?;
        }
    }
    writeln!(out, "</svg>")
}
