//! The screen behind `?`.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Wrap};

use super::rule;

const KEYS: [(&str, &str); 12] = [
    ("0-4 Tab", "Choose a view"),
    ("↑ ↓ ← →", "Choose a row, or a side of Top; also j k h l, PgUp, PgDn, Home, End"),
    ("J K", "Scroll the details of the row"),
    ("s", "Sort by the next column"),
    ("/", "Filter the rows; Enter keeps the filter, Esc drops it"),
    ("Space", "Pause the display; the capture goes on"),
    ("r", "Refresh now"),
    ("c", "Clear: begin again from zero"),
    ("Delete", "Stop the capture, and keep its results"),
    ("Enter", "Start a capture"),
    ("p Esc", "Pick another process"),
    ("q", "Quit"),
];

pub fn draw(frame: &mut Frame, area: Rect, warnings: &[String]) {
    let keys = KEYS.map(|(key, what)| Line::from_iter([format!("{key:10}").bold(), what.into()]));
    let warnings = warnings.iter().map(|warning| Line::from(&**warning).yellow());
    let lines: Vec<_> = keys.into_iter().chain([Line::default()]).chain(warnings).collect();
    let block = rule().title("Keys ".bold().not_dim());
    frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }).block(block), area);
}
