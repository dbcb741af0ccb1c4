//! Cuts a session's events into windows, and finds the incidents in them.

use std::time::SystemTime;

use super::metrics;
use crate::analysis::metrics::Meter;
use crate::model::{Capture, Event, Header, Nanos, Timestamp, Window};
use crate::watch::report::{Incident, with_new_causes_first};
use crate::watch::{Detector, changes};
use crate::why::report::{GroupAccount, Report};
use crate::why::{Analyzer, Scope};

const USUAL_LENGTH: Nanos = Nanos::millis(2_000);
/// A cut would make a wait look shorter than it is, and would hide a long computation. So if a run or a
/// wait has this length at the usual end,
const LONG_STEP: Nanos = Nanos::millis(10);
/// the cut is put off by this much at a time, until that step is over
const DELAY: Nanos = Nanos::millis(300);
/// or the window has this length.
const LONGEST_QUIET_LENGTH: Nanos = Nanos::millis(5_000);
/// A window with new trouble goes on for this long, so that short trouble is seen to its end.
const SECOND_LOOK_AFTER: Nanos = Nanos::millis(1_000);

pub struct Windows {
    analyzer: Analyzer,
    start: Timestamp,
    due: Timestamp,
    /// The first look at this window, if that has found new trouble.
    alarm: Option<Report>,
    /// The account of the last window that had no new trouble.
    quiet: Option<Vec<GroupAccount>>,
}

impl Windows {
    pub fn new(header: &Header, scope: Scope) -> Self {
        let (analyzer, start) = (Analyzer::new(header, scope), header.start);
        Self { analyzer, start, due: start + USUAL_LENGTH, alarm: None, quiet: None }
    }

    pub fn add(&mut self, events: &[Event]) {
        self.analyzer.add(events);
    }

    pub fn has_alarm(&self) -> bool {
        self.alarm.is_some()
    }

    /// Whether it is time for a look, when the events have reached `time`.
    pub fn is_due(&self, time: Timestamp) -> bool {
        time >= self.due
    }

    /// Drops the window unseen, and starts the next at `end`.
    pub fn skip(&mut self, end: Timestamp, detector: &mut Detector) {
        detector.skip(end - self.start);
        self.start_next(end);
    }

    /// Looks at the window up to `end`, and returns its report if it is to be closed now.
    pub fn look(&mut self, end: Timestamp, detector: &Detector) -> Option<Report> {
        let report = self.last_look(end);
        if self.has_alarm() {
            return Some(report);
        }
        if detector.finds_new_trouble(&report) {
            (self.alarm, self.due) = (Some(report), end + SECOND_LOOK_AFTER);
            return None;
        }
        let began = Window::new(self.start, self.start + USUAL_LENGTH - LONG_STEP);
        if end - self.start < LONGEST_QUIET_LENGTH && self.analyzer.has_step_under_way(end, began) {
            self.due = end + DELAY;
            return None;
        }
        Some(report)
    }

    pub fn last_look(&mut self, end: Timestamp) -> Report {
        self.analyzer.report(end)
    }

    /// Ends the window with its report. `capture` says what it has missed.
    pub fn close(
        &mut self,
        mut report: Report,
        mut capture: Capture,
        detector: &mut Detector,
        meter: &mut Meter,
    ) -> Option<Incident> {
        metrics::add_lost_time(meter, &report);
        let alarm = self.alarm.take();
        self.start_next(report.window.end);
        // Trouble that filled the first part of the window may be too little for the whole.
        if let Some(alarm) = alarm.filter(|_| !detector.finds_new_trouble(&report)) {
            report = alarm;
        }
        let new = detector.learn(&report);
        if new.is_empty() {
            self.quiet = Some(report.groups);
            return None;
        }

        let findings = with_new_causes_first(report.findings, &new);
        for finding in findings.iter().filter(|finding| new.contains(&finding.key)) {
            metrics::add_incident(meter, finding);
        }
        let changes = self.quiet.as_ref().map(|quiet| changes(&findings[0], quiet, &report.groups));
        capture.window = report.window;
        capture.notices.append(&mut report.notices);
        Some(Incident { time: SystemTime::now(), capture, findings, new, changes })
    }

    fn start_next(&mut self, start: Timestamp) {
        self.analyzer.start_window(start);
        (self.start, self.due, self.alarm) = (start, start + USUAL_LENGTH, None);
    }
}
