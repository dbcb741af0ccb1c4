//! `diff` as one page, with no script and no outside resource.

use std::io::{self, Write};

use super::flame;
use super::words::{Comparison, FUNCTION_COLUMNS, NO_CHANGE, REASON_COLUMNS};
use crate::diff::report::Change;
use crate::model::text::counted;
use crate::render::text::markup;
use crate::render::why::html::write_line;

const DEFAULT_FUNCTIONS: usize = 100;

/// This is added to the style of the page of `why`.
const STYLE: &str = "\
section.worse { border-color: #c8402f }
section.better { border-color: #3f7fc8 }
.figures td { padding-right: 1em; text-align: right; white-space: nowrap }
.figures tr > :last-child { text-align: left; white-space: normal; overflow-wrap: anywhere }";

pub fn write(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let names = markup(&format!("{} and {}", comparison.before_name, comparison.after_name));
    let lines = [comparison.heading(), comparison.warnings()].concat();
    let lines: Vec<String> = lines.iter().map(|line| markup(line)).collect();
    write!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>peeka diff: {names}</title>
<style>
{}{STYLE}
</style>
<h1>Before and after</h1>
<p class="aside">{}</p>
<h2>Changes</h2>
"#,
        include_str!("../why/html/page.css"),
        lines.join("<br>")
    )?;
    let changes = &comparison.diff.changes;
    if changes.is_empty() {
        writeln!(out, "<p>{NO_CHANGE}</p>")?;
    }
    for change in changes.iter().take(comparison.top.unwrap_or(usize::MAX)) {
        write_change(out, change)?;
    }
    write_reasons(out, comparison)?;
    if !comparison.diff.flame.is_empty() {
        writeln!(out, "<h2>Flame graph</h2>")?;
        flame::write_between(out, comparison, &[], &[])?;
    }
    write_functions(out, comparison)?;
    writeln!(out, "</html>")
}

fn write_change(out: &mut dyn Write, change: &Change) -> io::Result<()> {
    let class = if change.direction.is_worse() { "worse" } else { "better" };
    let (label, summary) = (change.direction.label(), markup(&change.summary));
    writeln!(out, r#"<section class="{class}"><h3><mark>{label}</mark> {summary}</h3>"#)?;
    writeln!(out, "<table>")?;
    change.evidence().iter().try_for_each(|line| write_line(out, line))?;
    writeln!(out, "</table></section>")
}

fn write_reasons(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let reasons = comparison.listed_reasons();
    if reasons.is_empty() {
        return Ok(());
    }
    writeln!(out, r#"<h2>Working time</h2><table class="figures">"#)?;
    writeln!(out, "<tr><th>{}<th>threads and reason", REASON_COLUMNS.join("<th>"))?;
    for (cells, name) in reasons {
        writeln!(out, "<tr><td>{}<td>{}", cells.join("<td>"), markup(&name))?;
    }
    writeln!(out, "</table>")?;
    comparison.delays().iter().try_for_each(|line| writeln!(out, "<p>{line}</p>"))
}

fn write_functions(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let functions = comparison.listed_functions();
    if functions.is_empty() {
        return Ok(());
    }
    let rows = comparison.top.unwrap_or(DEFAULT_FUNCTIONS);
    writeln!(out, r#"<h2>Functions</h2><table class="figures">"#)?;
    writeln!(out, "<tr><th>{}<th>function", FUNCTION_COLUMNS.join("<th>"))?;
    for row in functions.iter().take(rows) {
        let cells = comparison.cells(row).join("<td>");
        writeln!(out, "<tr><td>{cells}<td><code>{}</code>", markup(&row.name))?;
    }
    writeln!(out, "</table>")?;
    if functions.len() > rows {
        let rest = counted(functions.len() - rows, "more function");
        writeln!(out, r#"<p class="aside">And {rest}.</p>"#)?;
    }
    Ok(())
}
