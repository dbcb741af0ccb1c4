//! Where threads wait, by stack, with every frame of the chosen one.

use std::sync::Arc;

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::{NO_STACKS, time};
use crate::analysis::profile::{Profile, Ranked};
use crate::model::names::thread_names;
use crate::model::text::printable;
use crate::model::{Frame, Layer, Nanos, Window};
use crate::render::profile::{percent, ranked};
use crate::tui::sheet::{Cell, Column, Form, Row, Sheet};

const FORM: Form = Form {
    columns: &[
        Column::figure("Time", 7),
        Column::figure("%", 5).needing(100),
        Column::figure("Waits", 7),
        Column::figure("Longest", 8),
        Column::text("Threads", 1),
        Column::text("Stack, from the leaf", 3),
    ],
    sorts: &[0, 2, 3],
    details: 50,
};

pub fn sheet(profile: Option<&Profile>, window: Window) -> Sheet {
    let mut places = profile.map_or_else(Vec::new, |profile| profile.ranked(false));
    places.retain(|place| !place.is_idle_kernel_thread());
    let total = ranked::time_in(&places);
    Sheet {
        title: "Where threads wait".into(),
        form: &FORM,
        rows: places.iter().map(|place| row(place, total, window)).collect(),
        absence: if profile.is_some() { "No thread waited." } else { NO_STACKS },
    }
}

fn row(place: &Ranked, total: Nanos, window: Window) -> Row {
    let (waited, waits) = (place.waited.total(), place.waits);
    let (threads, calls) =
        (thread_names(place.threads.iter().copied()), place.brief.calls.join(" < "));
    let about = if waits.estimated { "~" } else { "" };
    let [count, longest] = match place.has_stack() {
        true => [Cell::ranked(format!("{about}{}", waits.count), waits.count), time(waits.longest)],
        false => ["-"; 2].map(Cell::text),
    };
    let id =
        format!("{calls} [{}] {}", place.brief.kernel.unwrap_or_default(), u8::from(place.cut));
    let cells = vec![
        time(waited).styled(Style::new().cyan()),
        Cell::text(format!("{:.1}", percent(waited.0, total.0))),
        count,
        longest,
        Cell::text(&threads),
        Cell::text(calls),
    ];
    let stuck = ranked::still_blocked(place, window).map(|mark| format!(", {mark}").yellow());
    let heading = [threads.bold(), format!("  {}", ranked::details(place)).into()];
    let heading = Line::from_iter(heading.into_iter().chain(stuck));
    let (frames, cut) = (place.frames.to_vec(), place.cut);
    let details = move || {
        let cut = cut.then(|| "[cut short]".yellow().into());
        [heading.clone()].into_iter().chain(stack(&frames)).chain(cut).collect()
    };
    Row { id, cells, details: Box::new(details) }
}

/// The kernel's frames in one paragraph, and then a line for each of the others.
fn stack(frames: &[Arc<Frame>]) -> Vec<Line<'static>> {
    let (kernel, user): (Vec<_>, Vec<_>) = frames.iter().partition(|f| f.layer == Layer::Kernel);
    let kernel: Vec<_> = kernel.iter().map(|frame| printable(&frame.name)).collect();
    let kernel = (!kernel.is_empty()).then(|| kernel.join(" < ").dim().into());
    let line = |frame: &Arc<Frame>| {
        let name = printable(&frame.name).into_owned();
        Line::from_iter([name.into(), printable(&ranked::location(frame)).into_owned().dim()])
    };
    kernel.into_iter().chain(user.into_iter().map(line)).collect()
}
