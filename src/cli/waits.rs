//! What `locks` and `why` share.

use std::io;

use super::args::SourceArgs;
use super::output::Output;
use super::profile::own_pid;
use crate::analysis::waits::{Focus, Report, Waits};
use crate::live;
use crate::model::Capture;
use crate::render::waits::Layout;

/// Off a terminal.
const WIDTH: usize = 120;

pub fn focus(source: &SourceArgs) -> Focus {
    let (mut target, is_live) = (source.target(), source.input.input.is_none());
    let mut tids = Vec::new();
    // Only targets have locks and stacks, and a thread's lock is usually held in its process.
    // A file has whatever it has.
    let looked_up = target.tids.iter().filter(|_| is_live);
    let processes: Option<Vec<_>> = looked_up.map(|&tid| live::process_of(tid)).collect();
    if let Some(processes) = processes.filter(|_| target.pids.is_empty()) {
        (tids, target.pids) = (std::mem::take(&mut target.tids), processes);
    }
    Focus { target, tids, own: is_live.then(own_pid), ..Focus::default() }
}

/// Draws the report, and adds to the capture what that could not tell.
pub fn conclude(waits: &Waits, capture: &mut Capture) -> Report {
    let mut report = waits.report(capture.window.end);
    capture.notices.append(&mut report.notices);
    report
}

pub fn layout(out: &Output, top: usize) -> Layout {
    let columns = out.is_terminal.then(ratatui::crossterm::terminal::size).and_then(io::Result::ok);
    let width = columns.map(|size| usize::from(size.0)).filter(|&columns| columns > 0);
    Layout { palette: out.palette, width: width.unwrap_or(WIDTH), top }
}
