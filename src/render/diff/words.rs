//! The sentences and figures that the formats of `diff` share.

use crate::diff::report::{Diff, Figures, FunctionRow, ReasonRow, Side, Unit};
use crate::model::text::printable;
use crate::render::text::warnings;
use crate::why::report::words::reason_name;

pub const NO_CHANGE: &str = "No change: nothing differs by more than noise.";
pub const FUNCTION_COLUMNS: [&str; 6] =
    ["own before", "after", "change", "total before", "after", "change"];
pub const REASON_COLUMNS: [&str; 3] = ["before", "after", "change"];
/// A table leaves out a reason with a smaller share of the working time.
const SMALLEST_REASON: f64 = 0.01;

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

    /// `Run-queue delay: p50 4.10 µs to 1.20 ms, p99 30.0 µs to 8.00 ms, worst 1.10 ms to 12.0 ms.`
    pub(super) fn delays(&self) -> Option<String> {
        let (before, after) = (self.diff.before.delays?, self.diff.after.delays?);
        Some(format!(
            "Run-queue delay: p50 {} to {}, p99 {} to {}, worst {} to {}.",
            before.p50?, after.p50?, before.p99?, after.p99?, before.worst?, after.worst?
        ))
    }

    /// The reasons that a table may list, each with its cells under [`REASON_COLUMNS`] and its name.
    pub(super) fn listed_reasons(&self) -> Vec<(Vec<String>, String)> {
        let diff = self.diff;
        if diff.changes.is_empty() && self.top.is_none() {
            return Vec::new();
        }
        let smallest = SMALLEST_REASON * diff.after.total.max(diff.before.total * diff.scale);
        let row = |row: &ReasonRow| {
            let cells = three_cells(diff.measure.unit, row.before, row.after);
            (cells.into(), format!("{} {}", row.group, reason_name(row.reason)))
        };
        diff.reasons.iter().filter(|row| row.before.max(row.after) >= smallest).map(row).collect()
    }

    /// The functions that a table may list.
    pub(super) fn listed_functions(&self) -> Vec<&FunctionRow> {
        let has_changes = !self.diff.changes.is_empty();
        let is_listed = |row: &&FunctionRow| self.top.is_some() || (has_changes && row.has_changed);
        self.diff.functions.iter().filter(is_listed).collect()
    }

    /// A function's cells under [`FUNCTION_COLUMNS`]. BEFORE is scaled, so that they add up.
    pub(super) fn cells(&self, row: &FunctionRow) -> Vec<String> {
        let cells = |figures: Figures| {
            three_cells(self.diff.measure.unit, figures.after - figures.change, figures.after)
        };
        [cells(row.own), cells(row.total)].concat()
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

fn three_cells(unit: Unit, before: f64, after: f64) -> [String; 3] {
    let sign = if after < before { "-" } else { "+" };
    [cell(unit, "", before), cell(unit, "", after), cell(unit, sign, (after - before).abs())]
}

fn cell(unit: Unit, sign: &str, amount: f64) -> String {
    if amount < 0.5 { "0".into() } else { format!("{sign}{}", unit.show(amount)) }
}
