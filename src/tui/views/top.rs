//! Where threads run, beside where they wait, by function.

use std::sync::Arc;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::{NO_STACKS, load, time};
use crate::analysis::profile::{Function, FunctionOrder, Layers, Period, Profile, Weight};
use crate::model::text::printable;
use crate::model::{Activity, Nanos, Window};
use crate::render::profile::{amount, few_samples, percent, table::mark};
use crate::tui::sheet::{Cell, Column, Form, Row, Sheet};

/// The details name this many.
const CALLERS: usize = 6;

const ON_CPU: Form = Form {
    columns: &[
        Column::figure("Own%", 5),
        Column::figure("Total%", 7),
        Column::figure("Own", 8).needing(56),
        Column::figure("Total", 8).needing(56),
        Column::text("Function", 1),
    ],
    sorts: &[0, 1],
    details: 20,
};

const OFF_CPU: Form = Form {
    columns: &[
        Column::figure("Own%", 5).needing(56),
        Column::figure("Total%", 7).needing(56),
        Column::figure("Own", 7),
        Column::figure("Total", 7),
        Column::text("Function", 1),
    ],
    sorts: &[2, 3],
    details: ON_CPU.details,
};

pub fn on_cpu(profile: Profile, window: Window) -> Sheet {
    let (total, thin) = (profile.total(), few_samples(&profile).map_or("", |_| ", few samples"));
    let (title, absence) = match profile.period {
        Some(Period::Time(_)) => {
            let load = percent(total, window.length().0);
            (format!("On CPU: {load:.0}% of a core{thin}"), "No thread was caught running.")
        }
        Some(Period::Events { name, .. }) => (format!("{total} {name}{thin}"), "None occurred."),
        None => ("On CPU".into(), NO_STACKS),
    };
    let profile = Arc::new(profile);
    let rows = rows(&profile, |weight| {
        let amount =
            if weight == 0 { time(Nanos::ZERO) } else { Cell::text(amount(&profile, weight)) };
        (load(percent(weight, total)), amount)
    });
    Sheet { title, form: &ON_CPU, rows, absence }
}

/// A wait is the own time of the application's function that began it, as a table of the few
/// kernel functions in which all waits end would tell little.
pub fn off_cpu(profile: Option<&Profile>) -> Sheet {
    let Some(mut profile) = profile.cloned() else {
        return Sheet {
            title: "Off CPU".into(),
            form: &OFF_CPU,
            rows: Vec::new(),
            absence: NO_STACKS,
        };
    };
    if profile.layers != Layers::Kernel {
        profile.layers = Layers::Application;
    }
    for entry in profile.entries.iter_mut().filter(|entry| entry.thread.in_kernel) {
        entry.waited[Activity::Sleep] = Nanos::ZERO;
    }
    profile.entries.retain(|entry| entry.waited.total() > Nanos::ZERO);
    let total = profile.total();
    let rows = rows(&Arc::new(profile), |weight| {
        let style = if weight == 0 { Style::new().dim() } else { Style::new().cyan() };
        let share = Cell::text(format!("{:.1}", percent(weight, total)));
        (share.styled(style), time(Nanos(weight)).styled(style))
    });
    Sheet {
        title: format!("Off CPU: {}", Nanos(total)),
        form: &OFF_CPU,
        rows,
        absence: "No thread waited.",
    }
}

/// `figures` gives the cells for the share and the amount of a weight.
fn rows(profile: &Arc<Profile>, figures: impl Fn(Weight) -> (Cell, Cell)) -> Vec<Row> {
    let row = |function: Function| {
        let (own, total) = (figures(function.own.weight()), figures(function.total.weight()));
        let name = Cell::text(format!("{}{}", function.frame.name, mark(&function)));
        let profile = Arc::clone(profile);
        Row {
            id: format!("{} {}", function.frame.name, function.filename()),
            cells: vec![own.0, total.0, own.1, total.1, name],
            details: Box::new(move || details(&profile, &function)),
        }
    };
    profile.functions(FunctionOrder::OwnTime).into_iter().map(row).collect()
}

fn details(profile: &Profile, function: &Function) -> Vec<Line<'static>> {
    let line = function.frame.definition_line.map(|line| format!(":{line}")).unwrap_or_default();
    let name = printable(&function.frame.name).into_owned().bold();
    let source = format!("  {}{line}", printable(function.filename())).dim();
    let mut lines = vec![Line::from_iter([name, source])];
    let caller = |(name, weight)| {
        format!("{} {:.0}%", printable(name), percent(weight, function.total.weight()))
    };
    let callers: Vec<_> = profile.callers(function).into_iter().take(CALLERS).map(caller).collect();
    if !callers.is_empty() {
        lines.push(Line::from_iter(["Called by ".dim(), callers.join(", ").into()]));
    }
    lines
}
