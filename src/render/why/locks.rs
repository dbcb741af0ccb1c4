//! `locks` as text.

use std::io::{self, Write};

use super::layout::Layout;
use super::lock_rows::LockRow;
use crate::model::Precision;
use crate::model::text::{counted, printable};
use crate::render::text::{OrDash, Style};
use crate::why::report::words::{self, labelled};
use crate::why::report::{EvidenceLine, LockSummary, Report};

/// `with_idle` lists the condvars, joins and pools too.
pub fn write(
    out: &mut dyn Write,
    layout: &Layout,
    report: &Report,
    rows: &[LockRow],
    with_idle: bool,
) -> io::Result<()> {
    for deadlock in &report.deadlocks {
        writeln!(out, "{}", layout.palette.paint(Style::Red, "DEADLOCK"))?;
        layout.write_lines(out, 2, &words::cycle(deadlock))?;
        writeln!(out)?;
    }
    let (idle, locks): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.summary.is_idle);
    if locks.is_empty() {
        writeln!(out, "No thread waited for a lock.")?;
    } else {
        write_table(out, layout, "lock", &locks)?;
    }
    if with_idle && !idle.is_empty() {
        writeln!(out)?;
        write_table(out, layout, "idle wait", &idle)?;
    } else if let Some(idle) = words::idle_signals(&report.locks) {
        writeln!(out, "{}", layout.palette.paint(Style::Dim, idle))?;
    }
    Ok(())
}

/// A lock's waiters, and then its holders.
pub fn waiters_and_holders(lock: &LockSummary) -> Vec<EvidenceLine> {
    let mut lines = labelled("waiters", words::places_at_lock(lock, &lock.waiters));
    if !lock.is_idle {
        lines.extend(words::holders(lock));
    }
    lines
}

/// `taken    2 acquisitions, 0 waits`
fn acquisitions(row: &LockRow) -> Option<EvidenceLine> {
    let count = counted(row.acquisitions?, "acquisition");
    let count = match row.precision? {
        Precision::Exact => count,
        Precision::Estimate => format!("about {count} (an estimate)"),
        Precision::AtLeast => format!("at least {count} (a low estimate)"),
    };
    let text = format!("{count}, {}", counted(row.summary.waits, "wait"));
    Some(EvidenceLine { label: "taken", ..words::line(text) })
}

fn write_table(
    out: &mut dyn Write,
    layout: &Layout,
    noun: &str,
    locks: &[&LockRow],
) -> io::Result<()> {
    // A file does not tell for how long a lock was held.
    let has_held = locks.iter().any(|row| row.held_share.is_some());
    let held_cell = |text: &str| if has_held { format!("{text:>7}") } else { String::new() };
    let held = held_cell("held");
    let heads = format!(
        "{:>9}{:>9}{:>10}{:>10}{:>10}{held}  {noun}",
        "waited", "waits", "p50", "p99", "max"
    );
    writeln!(out, "{}", layout.palette.paint(Style::Bold, heads))?;
    for row in locks.iter().take(layout.top) {
        let lock = &row.summary;
        let held =
            held_cell(&row.held_share.map_or("-".into(), |share| format!("{:.0}%", 100.0 * share)));
        let about = if lock.is_estimated { "~" } else { "" };
        let waiting = format!("{about}{}", lock.waiting);
        let waits = format!("{about}{}", lock.waits);
        let [p50, p99, worst] = [lock.p50, lock.p99, lock.worst].map(OrDash);
        let name = layout.palette.paint(Style::Bold, printable(&lock.name));
        let kind = lock.kind.in_words();
        writeln!(
            out,
            "{waiting:>9}{waits:>9}{p50:>10}{p99:>10}{worst:>10}{held}  {name} ({kind})"
        )?;
        layout.write_lines(out, 4, acquisitions(row).as_slice())?;
        if !lock.waiters.is_empty() {
            layout.write_lines(out, 4, &waiters_and_holders(lock))?;
        }
    }
    if locks.len() > layout.top {
        let lesser = counted(locks.len() - layout.top, &format!("lesser {noun}"));
        writeln!(out, "And {lesser}; --top N shows more.")?;
    }
    Ok(())
}
