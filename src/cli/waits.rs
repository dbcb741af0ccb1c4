//! What `locks` and `why` share.

use std::io;

use super::args::SourceArgs;
use super::output::Output;
use crate::live;
use crate::model::{Capture, Pid};
use crate::render::why::Layout;
use crate::why::report::Report;
use crate::why::{Analyzer, Scope};

/// Off a terminal.
const WIDTH: usize = 120;

pub fn scope(source: &SourceArgs) -> Scope {
    let is_live = source.input.input.is_none();
    let scope = Scope::of(source.target(), is_live.then_some(live::process_of));
    Scope { own: is_live.then(Pid::own), ..scope }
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
