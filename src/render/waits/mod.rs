//! The reports of `locks` and `why`.

pub mod html;
pub mod json;
pub mod locks;
mod timeline;
pub mod verdicts;
pub mod why;
pub mod wording;

use std::io::{self, Write};

use self::wording::Line;
use super::names::shortened;
use super::text::{Palette, Style};

/// The first calls of a stack say the most, so this many are shown whatever the room.
const KEPT_CALLS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub palette: Palette,
    /// Stacks are cut to fit this many columns.
    pub width: usize,
    /// The rows of the terminal, if it is one.
    pub height: Option<usize>,
    /// The most findings or locks.
    pub top: usize,
}

impl Layout {
    /// `  waiters  worker-{0,1}: read_balance < handle_request`
    fn write_line(&self, out: &mut dyn Write, indent: usize, line: &Line) -> io::Result<()> {
        let label = self.palette.paint(Style::Dim, format!("{:indent$}{:<9}", "", line.label));
        write!(out, "{label}{}", line.text)?;
        if line.calls.is_empty() {
            return writeln!(out);
        }
        let margin = indent + 9;
        let least = stack_in(&line.calls, 0).chars().count();
        let room = self.width.saturating_sub(margin + line.text.chars().count() + 2);
        let (gap, room) = if line.text.is_empty() {
            (String::new(), room)
        } else if room >= least {
            (": ".into(), room)
        } else {
            (format!(":\n{:margin$}  ", ""), self.width.saturating_sub(margin + 2))
        };
        writeln!(out, "{gap}{}", self.palette.paint(Style::Blue, stack_in(&line.calls, room)))
    }
}

/// Leaf first.
fn stack_in(calls: &[String], room: usize) -> String {
    let mut text = String::new();
    for (index, call) in calls.iter().enumerate() {
        let call = shortened(call, 64);
        let ending = if index + 1 < calls.len() { " < …".chars().count() } else { 0 };
        if index >= KEPT_CALLS && text.chars().count() + 3 + call.chars().count() + ending > room {
            return text.trim_end_matches(" < …").to_owned() + " < …";
        }
        text += if index > 0 { " < " } else { "" };
        text += &call;
    }
    text
}
