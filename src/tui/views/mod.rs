//! Turns analyses into sheets. One file per view.

pub mod latency;
pub mod picker;
pub mod stacks;
pub mod top;
pub mod waits;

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
    Locks,
    Why,
}

impl View {
    pub const ALL: [Self; 5] = [Self::Top, Self::Latency, Self::Stacks, Self::Locks, Self::Why];

    /// Such a view needs every switch on the machine, which costs too much to trace unasked.
    pub fn finds_causes(self) -> bool {
        matches!(self, Self::Locks | Self::Why)
    }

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
