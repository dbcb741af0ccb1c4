//! Reads one capture, in one pass.

use std::collections::BTreeMap;

use anyhow::Result;

use super::blocks::block_length;
use super::group::{self, Group};
use super::tally::Tally;
use crate::diff::profile::{Amount, Measure, Origin, Profile, Stacks, Unit};
use crate::model::{Batch, Capture, Contents, Feed, Metric, Next, Per, Request, Stack};
use crate::model::{TotalsRequest, Window};
use crate::why::report::Finding;
use crate::why::{Analyzer, Scope};

/// One side of a comparison.
#[derive(Debug)]
pub struct Analysed {
    pub(super) contents: Contents,
    pub(super) capture: Capture,
    pub(super) findings: Vec<Finding>,
    pub(super) groups: BTreeMap<String, Group>,
    /// These are the on-CPU samples of all targets, each with the stem of its thread's name.
    pub(super) samples: Stacks,
}

/// What a comparison needs of a file.
pub fn request(scope: &Scope) -> Request {
    let totals = TotalsRequest::with(Some((Metric::Delay, Per::Thread)));
    Request { totals: Some(totals), ..scope.request() }
}

/// What it makes do with, for a file that has on-CPU samples and no events of the scheduler.
pub fn request_for_samples(scope: &Scope) -> Request {
    let cpu_sample_interval = Some(Contents::USUAL_SAMPLE_INTERVAL);
    let events = Contents { cpu_sample_interval, ..Contents::default() };
    Request { target: scope.target.clone(), events, ..Request::default() }
}

impl Analysed {
    pub fn read(feed: &mut dyn Feed, scope: Scope) -> Result<Self> {
        let header = feed.header().clone();
        let contents = header.contents;
        let mut analyzer = Analyzer::new(&header, scope);
        let mut tally = Tally::new(header.start, contents.cpu_sample_interval);
        let mut capture = Capture::default();
        let mut batch = Batch::default();
        let mut last_checkpoint = header.start;
        loop {
            let has_ended = feed.poll(&mut batch)? == Next::Never;
            let now = batch.events.last().map_or(last_checkpoint, |event| event.time);
            // Totals come several times in a block, as their spans do not end where blocks do.
            let is_due = (now - last_checkpoint).scaled(2.0) >= block_length(now - header.start);
            if has_ended || is_due {
                let latest =
                    if has_ended { feed.finish(&mut batch)? } else { feed.checkpoint(&mut batch)? };
                tally.add_totals(Window::new(last_checkpoint, latest.window.end), &batch.threads);
                batch.threads.clear();
                last_checkpoint = latest.window.end;
                capture.extend(latest);
            }
            analyzer.add(&batch.events);
            tally.add_events(&batch.events);
            batch.events.clear();
            if has_ended {
                break;
            }
        }

        let mut report = analyzer.take_window(capture.window.end);
        if contents.switches {
            capture.notices.append(&mut report.notices);
        }
        let sample_interval = contents.cpu_sample_interval.unwrap_or_default();
        let mut samples = Stacks::default();
        for (stem, times) in &tally.by_stem {
            for (stack, blocks) in &times.cpu_samples {
                let amount = blocks.amount(capture.window.length(), sample_interval);
                add_stack(&mut samples, stem, stack.as_deref(), "[no stack]", &amount)?;
            }
        }
        let groups = group::groups(&report, &tally, sample_interval);
        Ok(Self { contents, capture, findings: report.findings, groups, samples })
    }

    pub(super) fn into_profile(self) -> (Profile, Capture) {
        let measure = Measure { name: "cpu".into(), unit: Unit::Nanoseconds };
        let length = Some(self.capture.window.length());
        (Profile { measure, length, stacks: self.samples, unread_lines: 0 }, self.capture)
    }
}

/// Adds a stack on top of its group's label. The placeholder stands in for a stack that is missing.
pub(super) fn add_stack(
    stacks: &mut Stacks,
    group: &str,
    stack: Option<&Stack>,
    placeholder: &str,
    amount: &Amount,
) -> Result<()> {
    let frames = stack.iter().flat_map(|stack| &stack.frames);
    let mut calls: Vec<_> =
        frames.map(|frame| stacks.functions.id_of(&frame.name, Origin::of(frame))).collect();
    if calls.is_empty() {
        calls.push(stacks.functions.id_of(placeholder, Origin::Label));
    }
    calls.push(stacks.functions.id_of(&group_label(group), Origin::Label));
    stacks.add(&calls, amount)
}

/// A thread is often named after its function, and the two must stay apart.
pub(super) fn group_label(group: &str) -> String {
    format!("{group} (threads)")
}
