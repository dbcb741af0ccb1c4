//! What every view consists of: rows that can be sorted, filtered and chosen, each with details.

use std::cmp::Reverse;
use std::fmt::Display;

use ratatui::style::Style;
use ratatui::text::Line;

use crate::model::text::printable;

pub struct Sheet {
    pub title: String,
    pub form: &'static Form,
    pub rows: Vec<Row>,
    /// Stands in for the rows if there are none.
    pub absence: &'static str,
}

/// What the sheets of one kind share.
pub struct Form {
    pub columns: &'static [Column],
    /// The columns that `s` steps through.
    pub sorts: &'static [usize],
    /// The share of the screen's height that the details take, in percent.
    pub details: u16,
}

pub struct Column {
    pub title: &'static str,
    pub width: Width,
    /// It is left out of a narrower sheet.
    pub needs: u16,
}

#[derive(Clone, Copy)]
pub enum Width {
    /// So many characters, aligned right.
    Figure(u16),
    /// So many shares of what the figures leave.
    Text(u16),
}

pub struct Row {
    /// Stays the same from report to report. The filter looks here, and in the cells.
    pub id: String,
    pub cells: Vec<Cell>,
    /// Only the chosen row's are ever made.
    pub details: Box<dyn Fn() -> Vec<Line<'static>> + Send>,
}

pub struct Cell {
    pub text: String,
    pub style: Style,
    /// Higher comes first.
    pub rank: u64,
}

/// The chosen row: the first until the user moves, and then that one wherever it goes.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    id: Option<String>,
    /// Where that row was. It tells apart rows with one id.
    index: usize,
    /// The first row on the screen.
    pub offset: usize,
}

impl Column {
    pub const fn figure(title: &'static str, width: u16) -> Self {
        Self { title, width: Width::Figure(width), needs: 0 }
    }

    pub const fn text(title: &'static str, shares: u16) -> Self {
        Self { title, width: Width::Text(shares), needs: 0 }
    }

    pub const fn needing(self, needs: u16) -> Self {
        Self { needs, ..self }
    }
}

impl Cell {
    pub fn text(text: impl Display) -> Self {
        Self::ranked(text, 0)
    }

    pub fn ranked(text: impl Display, rank: u64) -> Self {
        Self { text: printable(&text.to_string()).into(), style: Style::new(), rank }
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

impl Form {
    /// The column after so many steps.
    pub fn sorted_column(&self, steps: usize) -> usize {
        self.sorts[steps % self.sorts.len()]
    }
}

impl Sheet {
    /// The rows that hold `filter` in any case, in order.
    pub fn arranged(&self, sort: usize, filter: &str) -> Vec<&Row> {
        let (filter, column) = (filter.to_lowercase(), self.form.sorted_column(sort));
        let matches = |row: &&Row| {
            let mut texts = row.cells.iter().map(|cell| &cell.text).chain([&row.id]);
            filter.is_empty() || texts.any(|text| text.to_lowercase().contains(&filter))
        };
        let mut rows: Vec<&Row> = self.rows.iter().filter(matches).collect();
        rows.sort_by_key(|row| Reverse(row.cells[column].rank));
        rows
    }
}

impl Cursor {
    pub fn index(&self, rows: &[&Row]) -> usize {
        let alike = (0..rows.len()).filter(|&at| Some(&rows[at].id) == self.id.as_ref());
        alike.min_by_key(|at| at.abs_diff(self.index)).unwrap_or(0)
    }

    pub fn step(&mut self, rows: &[&Row], by: isize) {
        let index = self.index(rows).saturating_add_signed(by).min(rows.len().saturating_sub(1));
        (self.id, self.index) = ((index > 0).then(|| rows[index].id.clone()), index);
    }

    /// Scrolls as little as it takes to show the row at `index`.
    pub fn reveal(&mut self, index: usize, rows: usize, height: usize) {
        let lowest = (index + 1).saturating_sub(height);
        self.offset = self.offset.min(rows.saturating_sub(height)).max(lowest).min(index);
    }
}
