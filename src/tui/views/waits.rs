//! Contended locks and the causes of lost time, each with its evidence.

use std::sync::Arc;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::{account, load, stack_lines, time, time_or_dash};
use crate::render::text::OrDash;
use crate::render::why::account::working_groups;
use crate::render::why::locks::waiters_and_holders;
use crate::tui::sheet::{Cell, Column, Form, Row, Sheet};
use crate::why::report::{EvidenceLine, Finding, LockSummary, Report, words};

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
    let mut rows = Vec::new();
    if let Some(report) = report {
        let groups: Vec<Row> = working_groups(&report).map(account::row).collect();
        rows.extend(
            report.findings.is_empty().then(|| row_without_finding(report.without_finding)),
        );
        rows.extend((1..).zip(report.findings).map(finding_row));
        rows.extend(groups);
    }
    Sheet { title: "The causes of lost time".into(), form: &FINDINGS, rows, absence: NOT_TRACED }
}

fn row_without_finding(sentences: String) -> Row {
    let verdict = sentences.split(':').next().unwrap_or_default().to_owned();
    let cells = ["", "", "", "", &verdict, ""].map(Cell::text).into();
    Row { id: verdict, cells, details: Box::new(move || vec![sentences.clone().into()]) }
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
    let subject = finding.lock.as_ref().unwrap_or(&finding.summary.subject);
    let cause = format!("{} {subject}", finding.summary.label);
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

fn evidence(line: &EvidenceLine) -> impl Iterator<Item = Line<'static>> + use<> {
    let text = Line::from_iter([format!("{:9}", line.label).dim(), line.text.clone().into()]);
    [text].into_iter().chain(stack_lines(&line.calls))
}
