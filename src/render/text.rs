//! What every text report shares: colour, figures, and the statement of the capture.

use std::fmt::{self, Display};
use std::io::{self, Write};

use crate::model::text::{counted, printable};
use crate::model::{Capture, Nanos, Ready};

/// An untrusted name as the text of an SVG or HTML element.
pub fn markup(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// The text as one word of a command that the reader may paste.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+:@".contains(c);
    if text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", printable(text).replace('\'', "'\\''"))
    }
}

/// A value, or `-` for unknown. Width and alignment apply to both.
pub struct OrDash<T>(pub Option<T>);

impl<T: Display> Display for OrDash<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.pad("-"),
        }
    }
}

/// Milliseconds with three decimals, as perf prints them.
pub struct Millis(pub Nanos);

impl Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = self.0.0 / 1_000;
        f.pad(&format!("{}.{:03}", micros / 1_000, micros % 1_000))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Red,
    Yellow,
    Blue,
}

impl Style {
    /// How alarming a run-queue delay is.
    pub fn of_delay(delay: Nanos) -> Self {
        match delay {
            _ if delay >= Nanos::millis(10) => Self::Red,
            _ if delay >= Nanos::millis(1) => Self::Yellow,
            _ => Self::Plain,
        }
    }
}

/// Whether the output takes colour.
#[derive(Clone, Copy, Debug, Default)]
pub struct Palette {
    pub colour: bool,
}

impl Palette {
    pub fn paint(self, style: Style, text: impl Display) -> String {
        let code = match style {
            _ if !self.colour => return text.to_string(),
            Style::Plain => return text.to_string(),
            Style::Bold => 1,
            Style::Dim => 2,
            Style::Red => 31,
            Style::Yellow => 33,
            Style::Blue => 34,
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}

/// States a report's window, and whatever was lost, unknown or untracked.
pub fn write_capture(out: &mut dyn Write, palette: Palette, capture: &Capture) -> io::Result<()> {
    statement(capture).try_for_each(|(style, line)| writeln!(out, "{}", palette.paint(style, line)))
}

/// The lines of [`write_capture`], without colour.
pub fn capture_lines(capture: &Capture) -> Vec<String> {
    statement(capture).map(|(_, line)| line).collect()
}

fn statement(capture: &Capture) -> impl Iterator<Item = (Style, String)> {
    let window = capture.window;
    let ready = match capture.ready {
        Some(Ready::Wakeup) => "delay from sched_wakeup",
        Some(Ready::Waking) => "delay from sched_waking",
        None => "no wake events",
    };
    let summary = format!(
        "Window {} to {} ({}), {}, {ready}.",
        window.start,
        window.end,
        window.length(),
        capture.source
    );
    let all_well = misses(capture).is_none().then(|| "Nothing lost, unknown or untracked.".into());
    let facts = [summary].into_iter().chain(all_well).map(|line| (Style::Dim, line));
    facts.chain(warnings(capture).map(|line| (Style::Yellow, line)))
}

/// What a capture misses, and its notices.
pub fn warnings(capture: &Capture) -> impl Iterator<Item = String> {
    let advice = (capture.lost_events > 0 && capture.source == "live")
        .then(|| "Peeka fell behind. If it lacked a CPU, --realtime gives it one.".into());
    let notices = capture.notices.iter().map(|text| printable(text).into());
    misses(capture).into_iter().chain(advice).chain(notices)
}

fn misses(capture: &Capture) -> Option<String> {
    let misses = [
        (capture.lost_events, "event", "lost"),
        (capture.unknown_slices, "slice", "unknown (a switch or wake event is missing)"),
        (capture.untracked_tasks, "task", "untracked (past the limit; raise --max-tasks)"),
        (capture.unread_lines, "line", "unread"),
    ];
    let misses: Vec<String> = (misses.into_iter().filter(|miss| miss.0 > 0))
        .map(|(count, noun, what)| format!("{} {what}", counted(count, noun)))
        .collect();
    (!misses.is_empty()).then(|| format!("{}.", misses.join("; ")))
}
