//! What flame graphs and charts share.

use std::io::{self, Write};

use super::text::markup;
use crate::model::names::shortened;

/// Of a 12-pixel monospace font.
pub const CHARACTER_WIDTH: f64 = 7.3;
const PADDING: f64 = 3.0;
/// From the middle of a line of that font down to its baseline.
const BASELINE: f64 = 4.0;
const SHORTEST_LABEL: usize = 3;

pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    /// A box with a tooltip, and with as much of its label as fits. `paint` is its attributes.
    pub fn write(self, out: &mut dyn Write, paint: &str, label: &str, tip: &str) -> io::Result<()> {
        let Self { x, y, width, height } = self;
        write!(
            out,
            r#"<g><title>{}</title><rect x="{x:.1}" y="{y}" width="{width:.1}" height="{height}" {paint}/>"#,
            markup(tip)
        )?;
        let room = ((width - 2.0 * PADDING) / CHARACTER_WIDTH) as usize;
        if room >= SHORTEST_LABEL && !label.is_empty() {
            let (x, y) = (x + PADDING, y + height / 2.0 + BASELINE);
            write!(out, r#"<text x="{x:.1}" y="{y}">{}</text>"#, markup(&shortened(label, room)))?;
        }
        writeln!(out, "</g>")
    }
}
