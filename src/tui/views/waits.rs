//! Contended locks and the causes of lost time, each with its evidence.

use std::sync::Arc;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::{load, time};
use crate::model::Nanos;
use crate::render::text::OrDash;
use crate::render::why::locks::waiters_and_holders;
use crate::tui::sheet::{Cell, Column, Form, Row, Sheet};
use crate::why::report::{EvidenceLine, Finding, LockSummary, Report, words};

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
        let locks = report.locks.iter().filter(|lock| !lock.is_idle);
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
    let absence = report.as_ref().map_or(NOT_TRACED, |report| report.without_finding);
    let findings = report.into_iter().flat_map(|report| report.findings);
    let rows = (1..).zip(findings).map(finding_row).collect();
    Sheet { title: "The causes of lost time".into(), form: &FINDINGS, rows, absence }
}

fn lock_row(report: &Report, lock: &Arc<LockSummary>) -> Row {
    let about = if lock.is_estimated { "~" } else { "" };
    let deadlock = report.deadlocks.iter().find(|deadlock| deadlock.involves(lock)).cloned();
    let kind = match deadlock {
        Some(_) => Cell::text("DEADLOCK").styled(Style::new().red()),
        None => Cell::text(lock.kind.in_words()),
    };
    let cells = vec![
        Cell::ranked(format!("{about}{}", lock.waiting), lock.waiting.0)
            .styled(Style::new().cyan()),
        Cell::ranked(format!("{about}{}", lock.waits), lock.waits),
        time_or_dash(lock.p50),
        time_or_dash(lock.p99),
        time_or_dash(lock.worst),
        Cell::text(&lock.name),
        kind,
    ];
    let id = format!("{} {}", lock.name, OrDash(lock.pid));
    let lock = Arc::clone(lock);
    let details = move || {
        let mut lines: Vec<_> = deadlock.iter().flat_map(words::cycle).collect();
        lines.extend(waiters_and_holders(&lock));
        lines.iter().flat_map(evidence).collect()
    };
    Row { id, cells, details: Box::new(details) }
}

fn finding_row((rank, finding): (u64, Finding)) -> Row {
    let cause =
        format!("{} {}", finding.summary.label, finding.lock.as_deref().unwrap_or_default());
    let cells = vec![
        Cell::ranked(rank, u64::MAX - rank),
        time(finding.loss.cost),
        load(100.0 * finding.loss.share),
        time_or_dash(finding.loss.worst),
        Cell::text(&cause),
        Cell::text(words::names(&finding.loss.victims)),
    ];
    let details = move || {
        let lines = finding.evidence.iter().flat_map(evidence);
        [finding.summary.to_string().bold().into()].into_iter().chain(lines).collect()
    };
    Row { id: cause, cells, details: Box::new(details) }
}

fn time_or_dash(known: Option<Nanos>) -> Cell {
    known.map_or_else(|| Cell::text("-"), time)
}

/// A stack gets lines of its own.
fn evidence(line: &EvidenceLine) -> impl Iterator<Item = Line<'static>> + use<> {
    let mut stack: Vec<String> = Vec::new();
    for call in &line.calls {
        match stack.last_mut() {
            Some(last) if last.len() + call.len() <= STACK_WIDTH => *last += &format!(" < {call}"),
            Some(_) => stack.push(format!("< {call}")),
            None => stack.push(call.clone()),
        }
    }
    let text = Line::from_iter([format!("{:9}", line.label).dim(), line.text.clone().into()]);
    [text]
        .into_iter()
        .chain(stack.into_iter().map(|calls| format!("{:11}{calls}", "").cyan().into()))
}
