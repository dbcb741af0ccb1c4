//! `diff` as text.

use std::io::{self, Write};

use super::words::{Comparison, FUNCTION_COLUMNS, NO_CHANGE, REASON_COLUMNS};
use crate::diff::report::Change;
use crate::model::text::{counted, printable};
use crate::render::text::{Palette, Style};
use crate::render::why::{Layout, stack_within};

const DEFAULT_ROWS: usize = 10;
/// As wide as the longest direction, and the gap after it.
const INDENT: usize = 8;

pub fn write(out: &mut dyn Write, layout: &Layout, comparison: &Comparison) -> io::Result<()> {
    let palette = layout.palette;
    let rows = comparison.top.unwrap_or(DEFAULT_ROWS);
    writeln!(out, "{}\n", comparison.heading().join("\n"))?;
    let changes = &comparison.diff.changes;
    if changes.is_empty() {
        writeln!(out, "{NO_CHANGE}")?;
    }
    for change in changes.iter().take(rows) {
        write_change(out, layout, change)?;
    }
    if changes.len() > rows {
        writeln!(out, "Not shown: {} (raise --top).", counted(changes.len() - rows, "change"))?;
    }
    write_reasons(out, palette, comparison, rows)?;
    write_functions(out, palette, comparison, rows)?;

    let warnings = comparison.warnings();
    if !warnings.is_empty() {
        writeln!(out)?;
    }
    for warning in warnings {
        writeln!(out, "{}", palette.paint(Style::Yellow, warning))?;
    }
    Ok(())
}

fn write_change(out: &mut dyn Write, layout: &Layout, change: &Change) -> io::Result<()> {
    let palette = layout.palette;
    let style = if change.direction.is_worse() { Style::Red } else { Style::Blue };
    let label = palette.paint(style, format!("{:<6}", change.direction.label()));
    writeln!(out, "{label}  {}", palette.paint(Style::Bold, &change.summary))?;
    for line in change.evidence() {
        // A stack without a label stands right under the summary.
        if line.label.is_empty() && line.text.is_empty() && change.finding.is_none() {
            let stack = stack_within(&line.calls, layout.width.saturating_sub(INDENT));
            writeln!(out, "{:INDENT$}{}", "", palette.paint(Style::Blue, stack))?;
        } else {
            layout.write_lines(out, INDENT, std::slice::from_ref(line))?;
        }
    }
    Ok(())
}

fn write_reasons(
    out: &mut dyn Write,
    palette: Palette,
    comparison: &Comparison,
    rows: usize,
) -> io::Result<()> {
    let reasons = comparison.listed_reasons();
    if reasons.is_empty() {
        return Ok(());
    }
    let heading = format!("{}  working time", aligned(&REASON_COLUMNS.map(String::from)));
    writeln!(out, "\n{}", palette.paint(Style::Bold, heading))?;
    for (cells, name) in reasons.iter().take(rows) {
        writeln!(out, "{}  {name}", aligned(cells))?;
    }
    if reasons.len() > rows {
        writeln!(out, "Not shown: {} (raise --top).", counted(reasons.len() - rows, "reason"))?;
    }
    comparison.delays().iter().try_for_each(|line| writeln!(out, "{line}"))
}

fn write_functions(
    out: &mut dyn Write,
    palette: Palette,
    comparison: &Comparison,
    rows: usize,
) -> io::Result<()> {
    let functions = comparison.listed_functions();
    if functions.is_empty() {
        return Ok(());
    }
    let heading = format!("{}  function", aligned(&FUNCTION_COLUMNS.map(String::from)));
    writeln!(out, "\n{}", palette.paint(Style::Bold, heading))?;
    for row in functions.iter().take(rows) {
        writeln!(out, "{}  {}", aligned(&comparison.cells(row)), printable(&row.name))?;
    }
    if functions.len() > rows {
        writeln!(out, "Not shown: {} (raise --top).", counted(functions.len() - rows, "function"))?;
    }
    Ok(())
}

fn aligned(cells: &[String]) -> String {
    let widths = [10, 9, 9, 14, 9, 9];
    let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}"));
    cells.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diff::tests::of_folded;

    fn text(before: &str, after: &str) -> String {
        let diff = &of_folded(before, after);
        let comparison = Comparison { diff, before_name: "a", after_name: "b", top: None };
        let mut out = Vec::new();
        let layout = Layout { palette: Palette::default(), width: 120, height: None, top: 10 };
        write(&mut out, &layout, &comparison).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn changes_and_functions() {
        let before = "main;parse 400, main;query 300, main;reply 300, main;old 200";
        let after = "main;parse 800, main;query 1800, main;reply 600";
        insta::assert_snapshot!(text(before, after));
    }

    #[test]
    fn noise_gets_one_line_and_no_table() {
        let text = text("main;a 500, main;b 500", "main;a 520, main;b 490");
        assert!(text.ends_with(&format!("\n\n{NO_CHANGE}\n")), "{text}");
    }
}
