//! The sentences and figures that the formats of `diff` share.

use crate::diff::report::{Diff, FunctionRow, Side, Unit};
use crate::model::text::printable;
use crate::render::text::warnings;

pub const NO_CHANGE: &str = "No change: nothing differs by more than noise.";
pub const FUNCTION_COLUMNS: [&str; 6] =
    ["own before", "after", "change", "total before", "after", "change"];

/// A comparison, with the names of what was compared.
pub struct Comparison<'a> {
    pub diff: &'a Diff,
    pub before_name: &'a str,
    pub after_name: &'a str,
    /// Each list has this many rows at most. With it, unchanged functions are listed too.
    pub top: Option<usize>,
}

impl Comparison<'_> {
    /// What was compared, and what was allowed for.
    pub(super) fn heading(&self) -> Vec<String> {
        let mut lines = vec![
            self.describe("BEFORE", self.before_name, &self.diff.before),
            self.describe("AFTER ", self.after_name, &self.diff.after),
        ];
        lines.extend(self.diff.allowances.iter().cloned());
        lines
    }

    /// What either side misses, and what the comparison cannot tell.
    pub(super) fn warnings(&self) -> Vec<String> {
        let of_side =
            |side: &Side| -> Vec<String> { side.capture.iter().flat_map(warnings).collect() };
        let (before, after) = (of_side(&self.diff.before), of_side(&self.diff.after));
        let mut lines = Vec::new();
        for line in &before {
            let side = if after.contains(line) { "Both" } else { "BEFORE" };
            lines.push(format!("{side}: {line}"));
        }
        let only_after = after.iter().filter(|line| !before.contains(line));
        lines.extend(only_after.map(|line| format!("AFTER: {line}")));
        lines.extend(self.diff.notices.iter().cloned());
        lines
    }

    /// The functions that a table may list.
    pub(super) fn listed_functions(&self) -> Vec<&FunctionRow> {
        let has_changes = !self.diff.changes.is_empty();
        let is_listed = |row: &&FunctionRow| self.top.is_some() || (has_changes && row.has_changed);
        self.diff.functions.iter().filter(is_listed).collect()
    }

    /// A function's cells under [`FUNCTION_COLUMNS`]. BEFORE is scaled, so that they add up.
    pub(super) fn cells(&self, row: &FunctionRow) -> Vec<String> {
        let unit = self.diff.measure.unit;
        let mut cells = Vec::new();
        for figures in [row.own, row.total] {
            cells.push(cell(unit, "", figures.after - figures.change));
            cells.push(cell(unit, "", figures.after));
            cells.push(cell(
                unit,
                if figures.change < 0.0 { "-" } else { "+" },
                figures.change.abs(),
            ));
        }
        cells
    }

    fn describe(&self, label: &str, name: &str, side: &Side) -> String {
        let measure = &self.diff.measure;
        let total = measure.unit.show(side.total);
        let mut line = format!("{label}  {}: {total} of {measure}", printable(name));
        if let Some(length) = side.length {
            line += &format!(" in {length}");
        }
        if let Some(capture) = &side.capture {
            line += &format!(", {} to {}", capture.window.start, capture.window.end);
        }
        line
    }
}

fn cell(unit: Unit, sign: &str, amount: f64) -> String {
    if amount < 0.5 { "0".into() } else { format!("{sign}{}", unit.show(amount)) }
}

/// `leaf < caller < main`, in at most `room` characters.
pub fn stack_line(calls: &[String], room: usize) -> String {
    let mut line = String::new();
    for call in calls {
        let call = crate::model::names::shortened(call, room * 2 / 3);
        if line.is_empty() {
            line = call;
        } else if line.chars().count() + call.chars().count() + " <  < …".chars().count() <= room
        {
            line += &format!(" < {call}");
        } else {
            return line + " < …";
        }
    }
    line
}
