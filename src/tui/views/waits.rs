//! Contended locks and the causes of lost time, each with its evidence.

use std::sync::Arc;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::{load, time};
use crate::analysis::waits::{Contended, Finding, Report};
use crate::model::Nanos;
use crate::render::text::OrDash;
use crate::render::waits::why::NO_FINDING;
use crate::render::waits::{locks, verdicts, wording};
use crate::tui::sheet::{Cell, Column, Form, Row, Sheet};

/// What 80 columns leave beside the indent and a separator.
const STACK_WIDTH: usize = 66;
const NOT_TRACED: &str = "This was not traced yet. Press c to begin again with it.";
const NO_CALLS: &str = "Locks are not in this capture: `peeka sched record -g` has them.";

const LOCKS: Form = Form {
    columns: &[
        Column::figure("Waited", 8),
        Column::figure("Waits", 8),
        Column::figure("p50", 8).needing(100),
        Column::figure("p99", 8),
        Column::figure("Max", 8),
        Column::text("Lock", 2),
        Column::text("Kind", 1),
    ],
    sorts: &[0, 1, 3, 4],
    details: 60,
};

const FINDINGS: Form = Form {
    columns: &[
        Column::figure("Rank", 5),
        Column::figure("Lost", 8),
        Column::figure("Lost%", 6),
        Column::figure("Worst", 8),
        Column::text("Cause", 2),
        Column::text("Victims", 1),
    ],
    sorts: &[0, 2, 3],
    details: LOCKS.details,
};

/// `has_calls` tells whether the capture says what threads block on.
pub fn locks(report: Option<&Report>, has_calls: bool) -> Sheet {
    let rows = report.into_iter().flat_map(|report| {
        let locks = report.locks.iter().filter(|lock| lock.is_lock);
        locks.map(|lock| lock_row(report, lock))
    });
    let absence = match report {
        None => NOT_TRACED,
        Some(_) if has_calls => "No thread waited for a lock.",
        Some(_) => NO_CALLS,
    };
    Sheet { title: "Contended locks".into(), form: &LOCKS, rows: rows.collect(), absence }
}

pub fn why(report: Option<Report>) -> Sheet {
    let absence = if report.is_some() { NO_FINDING } else { NOT_TRACED };
    let findings = report.into_iter().flat_map(|report| report.findings);
    let rows = (1..).zip(findings).map(finding_row).collect();
    Sheet { title: "The causes of lost time".into(), form: &FINDINGS, rows, absence }
}

fn lock_row(report: &Report, lock: &Arc<Contended>) -> Row {
    let (waits, about) = (&lock.waits, if lock.is_estimated { "~" } else { "" });
    let [p50, p99] = waits.quantiles([0.5, 0.99]);
    let mut deadlocks = report.deadlocks.iter();
    let deadlock = deadlocks.find(|it| it.steps.iter().any(|step| step.1.id == lock.id)).cloned();
    let kind = match deadlock {
        Some(_) => Cell::text("DEADLOCK").styled(Style::new().red()),
        None => Cell::text(wording::primitive(lock.primitive)),
    };
    let cells = vec![
        Cell::ranked(format!("{about}{}", waits.total), waits.total.0).styled(Style::new().cyan()),
        Cell::ranked(format!("{about}{}", waits.count), waits.count),
        time_or_dash(p50),
        time_or_dash(p99),
        time_or_dash(waits.max()),
        Cell::text(&lock.name),
        kind,
    ];
    let (id, lock) = (format!("{} {}", lock.name, OrDash(lock.pid)), Arc::clone(lock));
    let details = move || {
        let cycle = deadlock.iter().flat_map(|deadlock| verdicts::cycle(deadlock));
        cycle.chain(locks::parties(&lock)).flat_map(evidence).collect()
    };
    Row { id, cells, details: Box::new(details) }
}

fn finding_row((rank, finding): (u64, Finding)) -> Row {
    let lock = finding.lock().unwrap_or_default();
    let cause = format!("{} {lock}", finding.kind().to_uppercase());
    let cells = vec![
        Cell::ranked(rank, u64::MAX - rank),
        time(finding.cost),
        load(100.0 * finding.share),
        time_or_dash(finding.worst()),
        Cell::text(&cause),
        Cell::text(wording::names(&finding.victims)),
    ];
    let details = move || {
        let lines = verdicts::evidence(&finding).into_iter().flat_map(evidence);
        [verdicts::summary(&finding).bold().into()].into_iter().chain(lines).collect()
    };
    Row { id: cause, cells, details: Box::new(details) }
}

fn time_or_dash(known: Option<Nanos>) -> Cell {
    known.map_or_else(|| Cell::text("-"), time)
}

/// A stack gets lines of its own.
fn evidence(line: wording::Line) -> impl Iterator<Item = Line<'static>> {
    let mut stack: Vec<String> = Vec::new();
    for call in line.calls {
        match stack.last_mut() {
            Some(last) if last.len() + call.len() <= STACK_WIDTH => *last += &format!(" < {call}"),
            Some(_) => stack.push(format!("< {call}")),
            None => stack.push(call),
        }
    }
    let text = Line::from_iter([format!("{:9}", line.label).dim(), line.text.into()]);
    [text]
        .into_iter()
        .chain(stack.into_iter().map(|calls| format!("{:11}{calls}", "").cyan().into()))
}
