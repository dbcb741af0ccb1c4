//! Turns analyses into sheets. One file per view.

mod account;
pub mod latency;
pub mod picker;
pub mod stacks;
pub mod top;
pub mod waits;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::sheet::Cell;
use crate::model::Nanos;
use crate::render::profile::NO_STACKS;

/// What 80 columns leave beside the indent and a separator.
const STACK_WIDTH: usize = 66;

/// The discriminant is its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Top,
    Latency,
    Stacks,
    Locks,
    Why,
}

impl View {
    pub const ALL: [Self; 5] = [Self::Top, Self::Latency, Self::Stacks, Self::Locks, Self::Why];

    pub fn title(self) -> &'static str {
        match self {
            Self::Top => "Top",
            Self::Latency => "Latency",
            Self::Stacks => "Off-CPU",
            Self::Locks => "Locks",
            Self::Why => "Why",
        }
    }
}

/// A percentage, coloured by how much of a load it is.
fn load(percent: f64) -> Cell {
    let style = match percent {
        25.0.. => Style::new().red(),
        5.0.. => Style::new().yellow(),
        0.05.. => Style::new().green(),
        _ => Style::new().dim(),
    };
    Cell::ranked(format!("{percent:.1}"), (percent * 1e9) as u64).styled(style)
}

fn time(time: Nanos) -> Cell {
    match time {
        Nanos::ZERO => Cell::text(0).styled(Style::new().dim()),
        _ => Cell::ranked(time, time.0),
    }
}

fn time_or_dash(known: Option<Nanos>) -> Cell {
    known.map_or_else(|| Cell::text("-"), time)
}

/// A stack gets lines of its own.
fn stack_lines(calls: &[String]) -> impl Iterator<Item = Line<'static>> + use<> {
    let mut lines: Vec<String> = Vec::new();
    for call in calls {
        match lines.last_mut() {
            Some(last) if last.len() + call.len() <= STACK_WIDTH => *last += &format!(" < {call}"),
            Some(_) => lines.push(format!("< {call}")),
            None => lines.push(call.clone()),
        }
    }
    lines.into_iter().map(|calls| format!("{:11}{calls}", "").cyan().into())
}
