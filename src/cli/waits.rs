//! What `locks`, `why` and `watch` share.

use std::io;

use super::args::SourceArgs;
use super::output::Output;
use crate::live;
use crate::model::{Capture, Contents, Nanos, Pid, Request, Target};
use crate::render::why::Layout;
use crate::why::report::Report;
use crate::why::{Analyzer, Scope};

/// Off a terminal.
const WIDTH: usize = 120;
/// A run of 25 ms, which is a finding by itself, still holds a sample. A rate near 50 Hz would keep
/// in step with the turns at Python's GIL, and see only one of its holders.
const SPARSE_SAMPLE_INTERVAL: Nanos = Nanos(1_000_000_000 / 41);

pub fn scope(source: &SourceArgs) -> Scope {
    match source.input.input {
        Some(_) => Scope::of(source.target(), None),
        None => live_scope(source.target()),
    }
}

pub fn live_scope(target: Target) -> Scope {
    Scope { own: Some(Pid::own()), ..Scope::of(target, Some(live::process_of)) }
}

/// Cuts a live request down to what findings and the account need.
pub fn sparing(request: Request) -> Request {
    let events = Contents { cpu_sample_interval: Some(SPARSE_SAMPLE_INTERVAL), ..request.events };
    Request { spares_stacks: true, totals: None, events, ..request }
}

/// Draws the report, and adds to the capture what that could not tell.
pub fn conclude(analyzer: &mut Analyzer, capture: &mut Capture) -> Report {
    let mut report = analyzer.take_window(capture.window.end);
    capture.notices.append(&mut report.notices);
    report
}

pub fn layout(out: &Output, top: usize) -> Layout {
    let size = out.is_terminal.then(ratatui::crossterm::terminal::size).and_then(io::Result::ok);
    // A terminal gives 0 for what it does not know.
    let [width, height] = <[u16; 2]>::from(size.unwrap_or_default()).map(usize::from);
    let [width, height] = [width, height].map(|cells| (cells > 0).then_some(cells));
    Layout { palette: out.palette, width: width.unwrap_or(WIDTH), height, top }
}
