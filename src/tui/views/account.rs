//! The rows that say where each group of threads spent its working time.

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use super::{stack_lines, time_or_dash};
use crate::model::Nanos;
use crate::tui::sheet::{Cell, Row};
use crate::why::report::{GroupAccount, PartReason, words};

const BAR_WIDTH: usize = 60;

/// Its cells are for the columns of the findings, under which it stands.
pub fn row(group: &GroupAccount) -> Row {
    let name = words::group_name(group);
    let main_part = group.parts.first().map(words::part_name);
    let cells = vec![
        Cell::text(""),
        Cell::text(""),
        Cell::text(""),
        Cell { rank: 0, ..time_or_dash(group.periods.worst) },
        Cell::text(format!("mostly {}", main_part.unwrap_or_default())).styled(Style::new().dim()),
        Cell::text(&name),
    ];
    let group = group.clone();
    Row { id: name, cells, details: Box::new(move || details(&group)) }
}

fn details(group: &GroupAccount) -> Vec<Line<'static>> {
    let heading = format!("{}: {}", words::group_name(group), words::group_summary(group));
    let mut lines = vec![heading.bold().into(), bar(group), "share  tail".dim().into()];
    for part in words::part_lines(group) {
        let tail = part.tail_share.map_or("-".into(), words::percent);
        let shares = format!("{:>5}{tail:>6}  ", words::percent(part.share));
        lines.push(Line::from_iter([shares.into(), part.line.text.fg(colour_of(part.reason))]));
        lines.extend(stack_lines(&part.line.calls));
    }
    lines
}

/// The group's whole time: each part in its colour, then what is undecided, then what is idle.
fn bar(group: &GroupAccount) -> Line<'static> {
    let whole = group.working + group.undecided + group.idle;
    let cells = |time: Nanos| (time.share_of(whole) * BAR_WIDTH as f64).round() as usize;
    let working =
        group.parts.iter().map(|part| "█".repeat(cells(part.time)).fg(colour_of(part.reason)));
    let rest: [Span; 3] = [
        "▒".repeat(cells(group.undecided)).dim(),
        "░".repeat(cells(group.idle)).dim(),
        " ░ idle".dim(),
    ];
    Line::from_iter(working.chain(rest))
}

fn colour_of(reason: PartReason) -> Color {
    match reason {
        PartReason::Running => Color::Green,
        PartReason::Cpu | PartReason::Stolen => Color::Red,
        PartReason::Quota | PartReason::Stopped => Color::Magenta,
        PartReason::Lock => Color::Yellow,
        PartReason::Gc => Color::LightYellow,
        PartReason::Peer => Color::Blue,
        PartReason::Pool => Color::LightMagenta,
        PartReason::Thread => Color::LightBlue,
        PartReason::Sleep => Color::Cyan,
        PartReason::Disk => Color::LightCyan,
        PartReason::Memory => Color::LightRed,
        PartReason::Kernel | PartReason::Other => Color::LightGreen,
    }
}
