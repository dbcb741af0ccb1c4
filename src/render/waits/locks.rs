//! `locks` as text.

use std::io::{self, Write};

use super::wording::{self, labelled};
use super::{Layout, verdicts};
use crate::analysis::waits::{Contended, Report};
use crate::model::text::{counted, printable};
use crate::render::text::{OrDash, Style};

/// `with_idle` lists the condvars, joins and pools too.
pub fn write(
    out: &mut dyn Write,
    layout: &Layout,
    report: &Report,
    with_idle: bool,
) -> io::Result<()> {
    for deadlock in &report.deadlocks {
        writeln!(out, "{}", layout.palette.paint(Style::Red, "DEADLOCK"))?;
        verdicts::cycle(deadlock).iter().try_for_each(|line| layout.write_line(out, 2, line))?;
        writeln!(out)?;
    }
    let (locks, idle): (Vec<&Contended>, Vec<_>) =
        report.locks.iter().map(|lock| &**lock).partition(|lock| lock.is_lock);
    if locks.is_empty() {
        writeln!(out, "No thread waited for a lock.")?;
    }
    write_table(out, layout, "lock", &locks)?;
    if with_idle && !idle.is_empty() {
        writeln!(out)?;
        write_table(out, layout, "idle wait", &idle)?;
    } else if let Some(idle) = wording::idle(&report.locks) {
        writeln!(out, "{}", layout.palette.paint(Style::Dim, idle))?;
    }
    Ok(())
}

/// Its waiters, and then its holders.
pub fn parties(lock: &Contended) -> impl Iterator<Item = wording::Line> {
    let holders = if lock.is_lock { wording::holders(lock) } else { Vec::new() };
    labelled("waiters", wording::places_at(lock, &lock.waiters)).into_iter().chain(holders)
}

fn write_table(
    out: &mut dyn Write,
    layout: &Layout,
    noun: &str,
    locks: &[&Contended],
) -> io::Result<()> {
    if !locks.is_empty() {
        let heads =
            format!("{:>9}{:>9}{:>10}{:>10}{:>10}  {noun}", "waited", "waits", "p50", "p99", "max");
        writeln!(out, "{}", layout.palette.paint(Style::Bold, heads))?;
    }
    for lock in locks.iter().take(layout.top) {
        let about = if lock.is_estimated { "~" } else { "" };
        let [total, count] = [lock.waits.total.to_string(), lock.waits.count.to_string()]
            .map(|number| format!("{about}{number}"));
        let [p50, p99] = lock.waits.quantiles([0.5, 0.99]).map(OrDash);
        let name = layout.palette.paint(Style::Bold, printable(&lock.name));
        writeln!(
            out,
            "{total:>9}{count:>9}{p50:>10}{p99:>10}{:>10}  {name} ({})",
            OrDash(lock.waits.max()),
            wording::primitive(lock.primitive)
        )?;
        parties(lock).try_for_each(|line| layout.write_line(out, 4, &line))?;
    }
    if locks.len() > layout.top {
        writeln!(
            out,
            "And {}; --top N shows more.",
            counted(locks.len() - layout.top, &format!("lesser {noun}"))
        )?;
    }
    Ok(())
}
