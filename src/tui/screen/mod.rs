//! Draws the [`App`]: two lines of heading, the sheets, the chosen row's details, and the keys.

mod help;
mod table;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Wrap};

use super::app::{App, Mode, Place};
use super::report::{End, Report};
use super::sheet::Sheet;
use super::views::View;
use crate::analysis::profile::Period;
use crate::model::text::{counted, printable};
use crate::render::text::warnings;

/// The lines that warnings may take. The help lists them all.
const WARNING_LINES: usize = 2;

pub fn draw(frame: &mut Frame, app: &mut App) {
    let warnings: Vec<String> = match (&app.picker, &app.report) {
        (Some(picker), _) => picker.remark.iter().map(|text| printable(text).into()).collect(),
        (None, report) => report.iter().flat_map(|report| warnings(&report.capture)).collect(),
    };
    let warning = warnings.join(" ");
    let warning_lines = warning.len().div_ceil(frame.area().width.max(1).into()).min(WARNING_LINES);
    let heights = [Length(1), Length(1), Fill(1), Length(warning_lines as u16), Length(1)];
    let [heading, tabs, body, below, keys] = frame.area().layout(&Layout::vertical(heights));

    draw_heading(frame, heading, app);
    frame.render_widget(tab_line(app), tabs);
    frame.render_widget(Paragraph::new(warning).yellow().wrap(Wrap { trim: true }), below);
    frame.render_widget(key_line(app), keys);
    if app.mode == Mode::Help {
        return help::draw(frame, body.union(below), &warnings);
    }
    let (sheets, place) = app.shown();
    draw_sheets(frame, body, sheets, place);
}

fn draw_heading(frame: &mut Frame, area: Rect, app: &App) {
    let (subject, status) = match app.picker {
        Some(_) => ("", Line::default()),
        None => (&*app.subject, status(app)),
    };
    let widths = [Fill(1), Length(status.width() as u16)];
    let [left, right] = area.layout(&Layout::horizontal(widths).spacing(1));
    let name = " peeka ".bold().reversed();
    frame.render_widget(Line::from_iter([name, " ".into(), subject.bold()]), left);
    frame.render_widget(status, right);
}

fn status(app: &App) -> Line<'static> {
    let Some(Report { capture, end, sampling, .. }) = &app.report else {
        return (if app.is_file { "reading…" } else { "starting…" }).yellow().into();
    };
    let state = match end {
        None if app.is_paused => "paused".yellow(),
        None => "live".green(),
        Some(End::Stopped) => "stopped".red(),
        Some(End::TargetExited) => "exited".red(),
        Some(End::OfFile) => capture.source.cyan(),
    };
    let samples = match sampling {
        Some((samples, Period::Time(interval))) => {
            format!(", {} of {interval}", counted(*samples, "sample"))
        }
        Some((samples, Period::Events { name, count })) => {
            format!(", {} of {count} {name}", counted(*samples, "sample"))
        }
        None => String::new(),
    };
    Line::from_iter([state.bold(), format!(" {}{samples}", capture.window.length()).into()])
}

fn tab_line(app: &App) -> Line<'static> {
    if app.picker.is_some() {
        return "Choose what to look at, and press Enter.".into();
    }
    let tab = |view: View| {
        let text = Span::from(format!(" {} {} ", view as usize, view.title()));
        if view == app.view { text.bold().cyan().reversed() } else { text }
    };
    Line::from_iter(View::ALL.map(tab))
}

fn key_line(app: &mut App) -> Line<'static> {
    let filter = printable(&app.shown().1.filter).into_owned();
    let has_ended = app.report.as_ref().is_some_and(|report| report.end.is_some());
    let own_keys: &[_] = match app.mode {
        Mode::Filtering => return format!("/{filter}█").into(),
        Mode::Help => return "Press any key.".dim().into(),
        _ if app.picker.is_some() => &[("Enter", "start"), ("r", "refresh")],
        _ if app.is_file => &[],
        _ if has_ended => &[("Enter", "start"), ("p", "pick")],
        _ if app.is_paused => &[("Space", "resume"), ("Del", "stop"), ("c", "clear")],
        _ => &[("Space", "pause"), ("Del", "stop"), ("c", "clear"), ("p", "pick")],
    };
    let hint = |&(key, what): &(&'static str, &str)| [key.bold(), format!(" {what}  ").dim()];
    let filter = match filter.is_empty() {
        true => hint(&("/", "filter")),
        false => [format!("/{filter}").yellow().bold(), " (Esc)  ".dim()],
    };
    let keys = own_keys.iter().chain(&[("s", "sort"), ("?", "help"), ("q", "quit")]);
    filter.into_iter().chain(keys.flat_map(hint)).collect()
}

fn draw_sheets(frame: &mut Frame, area: Rect, sheets: &[Sheet], place: &mut Place) {
    let Some(first) = sheets.first() else { return };
    let details_height = (u32::from(area.height) * u32::from(first.form.details) / 100) as u16;
    let [tables, below] = area.layout(&Layout::vertical([Fill(1), Length(details_height)]));
    let sides = Layout::horizontal(sheets.iter().map(|_| Fill(1))).spacing(2).split(tables);
    for (side, (sheet, &area)) in sheets.iter().zip(&*sides).enumerate() {
        let rows = sheet.arranged(place.sort, &place.filter);
        table::draw(frame, area, sheet, &rows, place, side);
        if let (true, Some(row)) = (side == place.side, rows.get(place.cursors[side].index(&rows)))
        {
            draw_details(frame, below, (row.details)(), &mut place.details_scroll);
        }
    }
}

fn draw_details(frame: &mut Frame, area: Rect, lines: Vec<Line>, scroll: &mut u16) {
    let height = |line: &Line| line.width().div_ceil(area.width.max(1).into()).max(1);
    let hidden = lines
        .iter()
        .map(height)
        .sum::<usize>()
        .saturating_sub(area.height.saturating_sub(1).into());
    *scroll = usize::from(*scroll).min(hidden) as u16;
    let hint = Line::from(if hidden > 0 { " J K scroll " } else { "" }).right_aligned();
    let text = Paragraph::new(lines).wrap(Wrap { trim: false }).scroll((*scroll, 0));
    frame.render_widget(text.block(rule().title(hint)), area);
}

fn rule() -> Block<'static> {
    Block::new().borders(Borders::TOP).border_style(Style::new().dim())
}
