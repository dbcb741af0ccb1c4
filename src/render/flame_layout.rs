//! What every flame graph shares: its frame, its rows of text and boxes, and its legend.

use std::io::{self, Write};

use super::svg::{CHARACTER_WIDTH, Rect};
use super::text::markup;

pub const WIDTH: f64 = 1200.0;
pub const MARGIN: f64 = 10.0;
const ROW: f64 = 17.0;

/// Opens the `<svg>` element, and writes the title into its first row.
pub fn begin(out: &mut dyn Write, title: &str, rows: usize) -> io::Result<()> {
    let height = top_of(rows);
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" class="peeka-flame" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12" fill="#1c1c1c">
<style>.peeka-flame g:hover rect {{ stroke: #1c1c1c }}</style>
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
<text x="{MARGIN}" y="{}" font-size="16" font-weight="bold">{title}</text>"##,
        baseline(0) - 2.0
    )
}

pub fn write_lines(out: &mut dyn Write, first_row: usize, lines: &[String]) -> io::Result<()> {
    for (row, line) in (first_row..).zip(lines) {
        let (y, line) = (baseline(row), markup(line));
        writeln!(out, r##"<text x="{MARGIN}" y="{y}" fill="#555">{line}</text>"##)?;
    }
    Ok(())
}

/// Each key is a name and its colour. The note follows them.
pub fn write_legend(
    out: &mut dyn Write,
    row: usize,
    keys: &[(&str, &str)],
    note: &str,
) -> io::Result<()> {
    let (mut x, top, y) = (MARGIN, top_of(row) + 2.0, baseline(row));
    for (name, fill) in keys {
        write!(out, r#"<rect x="{x:.1}" y="{top}" width="12" height="12" fill="{fill}"/>"#)?;
        writeln!(out, r#"<text x="{:.1}" y="{y}">{name}</text>"#, x + 16.0)?;
        x += 32.0 + name.len() as f64 * CHARACTER_WIDTH;
    }
    writeln!(out, r##"<text x="{x:.1}" y="{y}" fill="#555">{note}</text>"##)
}

/// A box in this row. Unless it is very narrow, it leaves a gap before the next.
pub fn rect(row: usize, x: f64, width: f64) -> Rect {
    let width = if width > 2.0 { width - 0.6 } else { width };
    Rect { x, y: top_of(row), width, height: ROW - 1.0 }
}

fn top_of(row: usize) -> f64 {
    MARGIN + row as f64 * ROW
}

fn baseline(row: usize) -> f64 {
    top_of(row) + 12.0
}
