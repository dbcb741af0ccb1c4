//! `why` and `locks` as JSON.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::lock_rows::LockRow;
use super::single_wait;
use crate::model::Capture;
use crate::render::json::report as write_report;
use crate::why::report::{Report, SingleWait};

/// `scope_notice` says what the target leaves out.
pub fn why(
    out: &mut dyn Write,
    capture: &Capture,
    report: &Report,
    top: usize,
    scope_notice: Option<&str>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct WithSummary<'a> {
        summary: String,
        #[serde(flatten)]
        wait: &'a SingleWait,
    }
    let findings = &report.findings[..top.min(report.findings.len())];
    let without_finding = report.findings.is_empty().then_some(&report.without_finding);
    let waits: Vec<_> = report
        .single_waits
        .iter()
        .map(|wait| WithSummary { summary: single_wait::summary(wait), wait })
        .collect();
    write_report(
        out,
        "why",
        capture,
        json!({"threads": report.threads, "findings": findings, "groups": report.groups, "without_finding": without_finding, "waits": waits, "scope_notice": scope_notice}),
    )
}

/// With `with_idle`, condvars, joins and pools follow the locks.
pub fn locks(
    out: &mut dyn Write,
    capture: &Capture,
    report: &Report,
    rows: &[LockRow],
    top: usize,
    with_idle: bool,
) -> io::Result<()> {
    let mut locks: Vec<_> = rows.iter().filter(|row| !row.summary.is_idle).take(top).collect();
    if with_idle {
        locks.extend(rows.iter().filter(|row| row.summary.is_idle).take(top));
    }
    write_report(out, "locks", capture, json!({"locks": locks, "deadlocks": report.deadlocks}))
}
