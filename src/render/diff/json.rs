//! `diff` as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::words::Comparison;
use crate::diff::report::{Change, Delays, Direction, FunctionRow, Load, Measure, ReasonRow};
use crate::diff::report::{Side, Subject};
use crate::model::{Capture, Nanos};
use crate::render::json;
use crate::why::report::{Finding, PartReason};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    measure: &'a Measure,
    before: SideObject<'a>,
    after: SideObject<'a>,
    scale: f64,
    worse: bool,
    changes: Vec<ChangeObject<'a>>,
    loads: &'a [Load],
    reasons: Vec<ReasonObject<'a>>,
    functions: Vec<FunctionObject<'a>>,
    notices: &'a [String],
}

#[derive(Serialize)]
struct SideObject<'a> {
    file: &'a str,
    length_ns: Option<Nanos>,
    total_ns: i64,
    delays: Option<Delays>,
    capture: Option<&'a Capture>,
}

#[derive(Serialize)]
struct ChangeObject<'a> {
    key: &'a str,
    kind: Subject,
    direction: Direction,
    summary: String,
    before_ns: i64,
    after_ns: i64,
    stack: Option<&'a [String]>,
    finding: Option<&'a Finding>,
}

#[derive(Serialize)]
struct ReasonObject<'a> {
    group: &'a str,
    reason: PartReason,
    changed: bool,
    before_ns: i64,
    after_ns: i64,
}

#[derive(Serialize)]
struct FunctionObject<'a> {
    name: &'a str,
    changed: bool,
    own_before_ns: i64,
    own_after_ns: i64,
    own_change_ns: i64,
    total_before_ns: i64,
    total_after_ns: i64,
    total_change_ns: i64,
}

pub fn write(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let diff = comparison.diff;
    let top = comparison.top.unwrap_or(usize::MAX);
    let body = Body {
        measure: &diff.measure,
        before: side(comparison.before_name, &diff.before),
        after: side(comparison.after_name, &diff.after),
        scale: diff.scale,
        worse: diff.has_worse(),
        changes: diff.changes.iter().take(top).map(change).collect(),
        loads: &diff.loads,
        reasons: diff.reasons.iter().take(top).map(reason).collect(),
        functions: diff.functions.iter().take(top).map(function).collect(),
        notices: &diff.notices,
    };
    json::object(out, "diff", body)
}

fn side<'a>(file: &'a str, side: &'a Side) -> SideObject<'a> {
    SideObject {
        file,
        length_ns: side.length,
        total_ns: rounded(side.total),
        delays: side.delays,
        capture: side.capture.as_ref(),
    }
}

fn change(change: &Change) -> ChangeObject<'_> {
    ChangeObject {
        key: &change.key,
        kind: change.subject,
        direction: change.direction,
        summary: format!("{} {}", change.direction.label(), change.summary),
        before_ns: rounded(change.before),
        after_ns: rounded(change.after),
        stack: Some(&change.stack[..]).filter(|stack| !stack.is_empty()),
        finding: change.finding.as_ref(),
    }
}

fn reason(row: &ReasonRow) -> ReasonObject<'_> {
    ReasonObject {
        group: &row.group,
        reason: row.reason,
        changed: row.has_changed,
        before_ns: rounded(row.before),
        after_ns: rounded(row.after),
    }
}

fn function(row: &FunctionRow) -> FunctionObject<'_> {
    FunctionObject {
        name: &row.name,
        changed: row.has_changed,
        own_before_ns: rounded(row.own.before),
        own_after_ns: rounded(row.own.after),
        own_change_ns: rounded(row.own.change),
        total_before_ns: rounded(row.total.before),
        total_after_ns: rounded(row.total.after),
        total_change_ns: rounded(row.total.change),
    }
}

fn rounded(amount: f64) -> i64 {
    amount.round() as i64
}
