//! Fits lines of evidence to the width of a terminal.

use std::io::{self, Write};

use crate::model::names::shortened;
use crate::render::text::{Palette, Style};
use crate::why::report::EvidenceLine;
use crate::why::report::words::KEPT_CALLS;

const LABEL_WIDTH: usize = 9;
/// A function's name is cut to this many characters.
const MAX_CALL_WIDTH: usize = 64;
const SEPARATOR: &str = " < ";
/// This ends a stack whose outer calls did not fit.
const MORE: &str = " < …";

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub palette: Palette,
    /// Stacks are cut to fit this many columns.
    pub width: usize,
    /// The rows of the terminal, if the output is one.
    pub height: Option<usize>,
    /// The most findings or locks that are shown.
    pub top: usize,
}

impl Layout {
    pub fn write_lines(
        &self,
        out: &mut dyn Write,
        indent: usize,
        lines: &[EvidenceLine],
    ) -> io::Result<()> {
        lines.iter().try_for_each(|line| self.write_line(out, indent, line))
    }

    /// `  waiters  worker-{0,1}: read_balance < handle_request`
    fn write_line(
        &self,
        out: &mut dyn Write,
        indent: usize,
        line: &EvidenceLine,
    ) -> io::Result<()> {
        let label = format!("{:indent$}{:<LABEL_WIDTH$}", "", line.label);
        write!(out, "{}{}", self.palette.paint(Style::Dim, label), line.text)?;
        if line.calls.is_empty() {
            return writeln!(out);
        }
        let margin = indent + LABEL_WIDTH;
        let mut room = self.width.saturating_sub(margin + width_of(&line.text) + ": ".len());
        if !line.text.is_empty() {
            if room >= width_of(&stack_within(&line.calls, 0)) {
                write!(out, ": ")?;
            } else {
                write!(out, ":\n{:margin$}  ", "")?;
                room = self.width.saturating_sub(margin + 2);
            }
        }
        writeln!(out, "{}", self.palette.paint(Style::Blue, stack_within(&line.calls, room)))
    }
}

pub(super) fn width_of(text: &str) -> usize {
    text.chars().count()
}

/// As many calls as fit in the room, leaf first.
pub fn stack_within(calls: &[String], room: usize) -> String {
    let mut text = String::new();
    for (index, call) in calls.iter().enumerate() {
        let call = shortened(call, MAX_CALL_WIDTH);
        let ending = if index + 1 < calls.len() { MORE } else { "" };
        let needed = width_of(&text) + SEPARATOR.len() + width_of(&call) + width_of(ending);
        if index >= KEPT_CALLS && needed > room {
            return text.trim_end_matches(MORE).to_owned() + MORE;
        }
        if index > 0 {
            text += SEPARATOR;
        }
        text += &call;
    }
    text
}
