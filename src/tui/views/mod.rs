//! Turns analyses into sheets. One file per view.

pub mod latency;
pub mod picker;
pub mod stacks;
pub mod top;

use ratatui::style::Style;

use super::sheet::Cell;
use crate::model::Nanos;
use crate::render::profile::NO_STACKS;

/// The discriminant is its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Top,
    Latency,
    Stacks,
}

impl View {
    pub const ALL: [Self; 3] = [Self::Top, Self::Latency, Self::Stacks];

    pub fn title(self) -> &'static str {
        match self {
            Self::Top => "Top",
            Self::Latency => "Latency",
            Self::Stacks => "Off-CPU",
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
