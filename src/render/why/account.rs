//! Each group's working time, as text.

use std::io::{self, Write};

use super::layout::{Layout, stack_within, width_of};
use crate::model::Nanos;
use crate::model::text::counted;
use crate::render::text::Style;
use crate::why::report::words::{self, PartLine};
use crate::why::report::{GroupAccount, PartReason, Report};

/// A group is left out if it has less than this share of all working time.
const LEAST_SHARE: f64 = 0.01;
/// The two shares of a line take up this many columns, with the gap after them.
const SHARES_WIDTH: usize = 16;
/// Stacks begin in one column, unless a part's name is longer than this.
const MAX_NAME_WIDTH: usize = 32;

/// The groups that do enough of the work to be worth reading about.
pub fn working_groups(report: &Report) -> impl Iterator<Item = &GroupAccount> {
    let working: Nanos = report.groups.iter().map(|group| group.working).sum();
    report.groups.iter().filter(move |group| group.working.share_of(working) >= LEAST_SHARE)
}

/// Writes at most `count` groups.
pub(super) fn write(
    out: &mut dyn Write,
    layout: &Layout,
    count: usize,
    report: &Report,
) -> io::Result<()> {
    for group in working_groups(report).take(count) {
        let name = layout.palette.paint(Style::Bold, words::group_name(group));
        writeln!(out, "\n{name}: {}", words::group_summary(group))?;
        writeln!(out, "{}", layout.palette.paint(Style::Dim, "  share   tail"))?;
        let parts = words::part_lines(group);
        let widest = parts.iter().map(|part| width_of(&part.line.text)).max().unwrap_or(0);
        for part in &parts {
            write_part(out, layout, widest.min(MAX_NAME_WIDTH), part)?;
        }
    }
    let left_out = working_groups(report).skip(count).count();
    if left_out > 0 && count > 0 {
        let text = format!("And {} at work; --json has all.", counted(left_out, "more group"));
        writeln!(out, "{}", layout.palette.paint(Style::Dim, text))?;
    }
    Ok(())
}

/// `    91%    98%  waiting for 127.0.0.1:5432  load_orders < handle_request`
fn write_part(
    out: &mut dyn Write,
    layout: &Layout,
    name_width: usize,
    part: &PartLine,
) -> io::Result<()> {
    let tail = part.tail_share.map_or("-".into(), words::percent);
    let name = &part.line.text;
    let painted = layout.palette.paint(style_of(part.reason), name);
    write!(out, "{:>7}{tail:>7}  {painted}", words::percent(part.share))?;
    if part.line.calls.is_empty() {
        return writeln!(out);
    }
    let mut margin = SHARES_WIDTH + name_width.max(width_of(name)) + 2;
    if margin + width_of(&stack_within(&part.line.calls, 0)) <= layout.width {
        write!(out, "{:gap$}", "", gap = margin - SHARES_WIDTH - width_of(name))?;
    } else {
        margin = SHARES_WIDTH + 2;
        write!(out, "\n{:margin$}", "")?;
    }
    let stack = stack_within(&part.line.calls, layout.width.saturating_sub(margin));
    writeln!(out, "{}", layout.palette.paint(Style::Blue, stack))
}

fn style_of(reason: PartReason) -> Style {
    if reason == PartReason::Running { Style::Plain } else { Style::Yellow }
}
