//! Run-queue delay by thread, with the histogram of the chosen one.

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::{load, time};
use crate::analysis::roster::Roster;
use crate::model::text::{counted, printable};
use crate::model::{Activity, Nanos, ThreadTotals};
use crate::render::histogram::bars;
use crate::render::profile::{activity_name, percent};
use crate::render::text::{self, OrDash};
use crate::tui::sheet::{Cell, Column, Form, Row, Sheet};

/// Fits 80 columns beside a bar's range and count.
const BAR_WIDTH: u64 = 44;

const FORM: Form = Form {
    columns: &[
        Column::text("Thread", 1),
        Column::figure("Tid", 7),
        Column::figure("CPU%", 6),
        Column::figure("Switches", 9),
        Column::figure("Avg", 8),
        Column::figure("p50", 8).needing(100),
        Column::figure("p99", 8),
        Column::figure("Max", 9),
        Column::figure("Total", 8),
    ],
    sorts: &[7, 4, 6, 8, 3, 2],
    details: 55,
};

pub fn sheet(threads: &Roster) -> Sheet {
    let rows: Vec<Row> = threads.rows().cloned().map(row).collect();
    let title = format!("Run-queue delay of {}", counted(threads.thread_count(), "thread"));
    Sheet { title, form: &FORM, rows, absence: "No thread matched the target." }
}

fn row(row: ThreadTotals) -> Row {
    let ThreadTotals { thread, totals, .. } = &row;
    let (delays, spent) = (&totals.distribution, &totals.time);
    let [p50, p99] = delays.quantiles([0.5, 0.99]);
    // A thread that starves throughout has no finished delay.
    let unfinished = totals.open_delay.iter().chain(&totals.clipped_delay).map(|d| d.length).max();
    let max = match unfinished.filter(|&length| Some(length) > delays.max()) {
        Some(length) => Cell { text: format!(">{length}"), ..delay(Some(length)) },
        None => delay(delays.max()),
    };
    let cells = vec![
        Cell::text(&thread.comm),
        Cell::text(OrDash(thread.tid.is_thread().then_some(thread.tid))),
        load(percent(spent[Activity::Running].0, spent.total().0)),
        Cell::ranked(totals.switches(), totals.switches()),
        delay(delays.mean()),
        delay(p50),
        delay(p99),
        max,
        time(spent[Activity::Runnable] + spent[Activity::Throttled]),
    ];
    let id = format!("{}#{}", thread.tid, row.serial.0);
    Row { id, cells, details: Box::new(move || details(&row)) }
}

fn delay(delay: Option<Nanos>) -> Cell {
    match delay {
        Some(delay) => Cell::ranked(delay, delay.0).styled(colour(delay)),
        None => Cell::text("-").styled(Style::new().dim()),
    }
}

fn colour(delay: Nanos) -> Style {
    match text::Style::of_delay(delay) {
        text::Style::Red => Style::new().red(),
        text::Style::Yellow => Style::new().yellow(),
        _ => Style::new().green(),
    }
}

fn details(ThreadTotals { thread, totals, .. }: &ThreadTotals) -> Vec<Line<'static>> {
    let spent = Activity::ALL.into_iter().filter(|&activity| totals.time[activity] > Nanos::ZERO);
    let spent =
        spent.map(|activity| format!("{} {}", activity_name(activity), totals.time[activity]));
    let name = format!("{}  ", printable(&thread.comm)).bold();
    let mut lines = vec![Line::from_iter([name, spent.collect::<Vec<_>>().join(", ").into()])];
    // The long delays matter most, and the pane may be too low for all.
    let bars = bars(&totals.distribution, BAR_WIDTH).into_iter().rev();
    lines.extend(bars.map(|(start, bar)| Line::styled(bar, colour(start))));
    if totals.distribution.count == 0 {
        lines.push("No delay has ended in the capture.".dim().into());
    }
    lines
}
