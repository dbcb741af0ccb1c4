//! A differential flame graph as one `<svg>` element, with no script and no outside resource.

use std::io::{self, Write};

use super::words::{Comparison, NO_CHANGE};
use crate::diff::report::{Direction, FlameBox, before_and_after};
use crate::render::flame_layout::{self, MARGIN, WIDTH};

const TITLE: &str = "What changed";
const UNCHANGED: &str = "#e0e0e0";
const LEGEND_NOTE: &str = "(a stack is as wide as on its heavier side)";

pub fn write(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let mut heading = comparison.heading();
    if comparison.diff.changes.is_empty() {
        heading.push(NO_CHANGE.into());
    }
    write_between(out, comparison, &heading, &comparison.warnings())
}

/// Writes the graph with these lines above it and below it.
pub(super) fn write_between(
    out: &mut dyn Write,
    comparison: &Comparison,
    heading: &[String],
    footing: &[String],
) -> io::Result<()> {
    let diff = comparison.diff;
    let depth = diff.flame.iter().map(|flame_box| flame_box.depth + 1).max().unwrap_or(0);
    // The title, the heading, the legend and a gap stand above the graph.
    let base = heading.len() + 3 + depth;
    flame_layout::begin(out, TITLE, base + 1 + footing.len())?;
    flame_layout::write_lines(out, 1, heading)?;
    let keys = [
        ("new", colour(Direction::New, 0.0)),
        ("worse", colour(Direction::Worse, 0.0)),
        ("no change", UNCHANGED),
        ("better", colour(Direction::Better, 0.0)),
        ("gone", colour(Direction::Gone, 0.0)),
    ];
    flame_layout::write_legend(out, heading.len() + 1, &keys, LEGEND_NOTE)?;

    let room = WIDTH - 2.0 * MARGIN;
    for FlameBox { name, depth, start, width, before, after, direction } in &diff.flame {
        let mut tip = format!("{name}: {}", before_and_after(*before, *after, diff.measure.unit));
        let mut fill = UNCHANGED;
        if let Some(direction) = *direction {
            tip += &format!(", {}", direction.label().to_lowercase());
            fill = colour(direction, before.min(*after) / before.max(*after));
        }
        let rect = flame_layout::rect(base - 1 - depth, MARGIN + start * room, width * room);
        rect.write(out, &format!(r#"rx="2" fill="{fill}""#), name, &tip)?;
    }
    flame_layout::write_lines(out, base + 1, footing)?;
    writeln!(out, "</svg>")
}

/// A box is paler if more than half of it is unchanged.
fn colour(direction: Direction, unchanged_share: f64) -> &'static str {
    let is_slight = unchanged_share > 0.5;
    match direction {
        Direction::New => "#e8594a",
        Direction::Worse if is_slight => "#fbd0c0",
        Direction::Worse => "#f7a183",
        Direction::Better if is_slight => "#cfe3f7",
        Direction::Better => "#9cc5ee",
        Direction::Gone => "#5a9be0",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diff::tests::of_folded;

    #[test]
    fn what_has_vanished_keeps_its_width() {
        let diff = &of_folded("main;<old> 250, main;same 500", "main;same 500, main;new 250");
        let comparison = Comparison { diff, before_name: "a", after_name: "b", top: None };
        let mut out = Vec::new();
        write(&mut out, &comparison).unwrap();
        let svg = String::from_utf8(out).unwrap();
        let line_of = |tip: &str| svg.lines().find(|line| line.contains(tip)).expect(tip);
        assert!(
            line_of("<title>&lt;old&gt;: 250 to 0, gone").contains(r#"width="294.4""#),
            "{svg}"
        );
        assert!(line_of("<title>new: 0 to 250, new").contains(r#"x="305.0""#), "{svg}");
        assert!(line_of("<title>same: 500 to 500 (+0%)<").contains(UNCHANGED), "{svg}");
    }
}
