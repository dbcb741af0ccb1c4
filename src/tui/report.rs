//! Folds a capture into everything that the views show.

use std::collections::BTreeMap;

use super::Plan;
use super::sheet::Sheet;
use super::views::{View, latency, stacks, top};
use crate::analysis::profile::{Period, Profiler, Scope, WaitFilter};
use crate::model::{Batch, Capture, Contents, Event, Header, Metric, Per, Request, Serial};
use crate::model::{ThreadTotals, TotalsRequest};

/// Why a report is the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Stopped,
    TargetExited,
    OfFile,
}

/// A capture from its start.
pub struct Report {
    pub capture: Capture,
    pub end: Option<End>,
    /// The number of on-CPU samples, and what each stands for.
    pub sampling: Option<(u64, Period)>,
    /// For each view, its sheets from left to right.
    pub sheets: [Vec<Sheet>; View::ALL.len()],
}

pub struct Analyses {
    contents: Contents,
    capture: Capture,
    on_cpu: Profiler,
    off_cpu: Profiler,
    threads: BTreeMap<Serial, ThreadTotals>,
}

impl Analyses {
    /// Adds what the views need to a request for on-CPU samples.
    pub fn request(request: Request) -> Request {
        Request {
            totals: Some(TotalsRequest::with(Some((Metric::Delay, Per::Thread)))),
            events: Contents { wait_samples: true, ..request.events },
            ..request
        }
    }

    pub fn new(Plan { scope, native, .. }: &Plan, header: &Header) -> Self {
        let period = scope.period.clone().or(header.contents.cpu_sample_interval.map(Period::Time));
        let waits = Some(WaitFilter::default());
        Self {
            contents: header.contents,
            capture: Capture::default(),
            on_cpu: Profiler::new(Scope { period, waits: None, ..*scope }).with_native(*native),
            off_cpu: Profiler::new(Scope { period: None, waits, ..*scope }).with_native(*native),
            threads: BTreeMap::new(),
        }
    }

    /// Leaves the batch empty.
    pub fn take(&mut self, batch: &mut Batch) {
        self.on_cpu.add(batch);
        self.off_cpu.add(batch);
        for mut latest in batch.threads.drain(..) {
            if let Some(mut earlier) = self.threads.remove(&latest.serial) {
                earlier.totals.open_delay = None;
                latest.totals.merge(&earlier.totals);
            }
            self.threads.insert(latest.serial, latest);
        }
        batch.clear();
    }

    /// `latest` describes the time since the last report.
    pub fn report(&mut self, latest: Capture, open_waits: &[Event], end: Option<End>) -> Report {
        self.capture.extend(latest);
        let (is_lossy, window) = (self.capture.lost_events > 0, self.capture.window);
        let on_cpu = self.on_cpu.profile(is_lossy);
        let off_cpu = self.off_cpu.profile_with(open_waits, is_lossy);
        let sampled = self.contents.wait_samples.then_some(&off_cpu);
        let sampling = on_cpu.period.clone().map(|period| (on_cpu.samples(), period));
        let sheets = [
            vec![top::on_cpu(on_cpu, window), top::off_cpu(sampled)],
            vec![latency::sheet(self.threads.values())],
            vec![stacks::sheet(sampled, window)],
        ];
        Report { capture: self.capture.clone(), end, sampling, sheets }
    }
}
