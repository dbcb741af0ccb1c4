//! Folds a capture into everything that the views show.

use super::Plan;
use super::sheet::Sheet;
use super::views::{View, latency, stacks, top, waits};
use crate::analysis::profile::{Period, Profiler, Scope, WaitFilter};
use crate::analysis::roster::Roster;
use crate::live;
use crate::model::{Batch, Capture, Contents, Event, Header, Metric, Per, Request};
use crate::model::{EventKind, Nanos, Tid, Timestamp, TotalsRequest};
use crate::why::{self, Analyzer};

/// A wait this long is always sampled when it ends, so one without that sample is still open.
const LONG_WAIT: Nanos = Nanos::millis(200);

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
    threads: Roster,
    causes: Option<Analyzer>,
    /// The threads to show if their whole processes are traced for the causes; else empty.
    tids: Vec<Tid>,
    /// Events may run a little ahead of the totals.
    latest_event: Timestamp,
}

impl Analyses {
    /// Adds what the views need to the plan's request for on-CPU samples.
    pub fn request(plan: &Plan) -> Request {
        let base = if plan.finds_causes { why_scope(plan).request() } else { plan.request.clone() };
        let cpu_sample_interval = plan.request.events.cpu_sample_interval;
        Request {
            totals: Some(TotalsRequest::with(Some((Metric::Delay, Per::Thread)))),
            events: Contents { wait_samples: true, cpu_sample_interval, ..base.events },
            cpu_sampling: plan.request.cpu_sampling,
            gives_way: false,
            ..base
        }
    }

    pub fn new(plan: &Plan, header: &Header) -> Self {
        let Plan { scope, native, .. } = plan;
        let period = scope.period.clone().or(header.contents.cpu_sample_interval.map(Period::Time));
        let why_scope = plan.finds_causes.then(|| why_scope(plan));
        let tids = why_scope.as_ref().map_or_else(Vec::new, |why_scope| why_scope.tids.clone());
        let profiler = |period, waits| {
            Profiler::new(Scope { period, waits, tids: tids.clone(), ..*scope })
                .with_native(*native)
        };
        Self {
            contents: header.contents,
            capture: Capture::default(),
            on_cpu: profiler(period, None),
            off_cpu: profiler(None, Some(WaitFilter::default())),
            threads: Roster::default(),
            causes: why_scope.map(|why_scope| Analyzer::new(header, why_scope)),
            tids,
            latest_event: header.start,
        }
    }

    /// Leaves the batch empty.
    pub fn take(&mut self, batch: &mut Batch) {
        self.on_cpu.add(batch);
        self.off_cpu.add(batch);
        if self.contents.cpu_sample_interval.is_none() {
            // Samples of another event do not tell where a thread spends its time.
            batch.events.retain(|event| !matches!(event.kind, EventKind::CpuSample(_)));
        }
        self.causes.iter_mut().for_each(|causes| causes.add(&batch.events));
        self.latest_event = batch.events.last().map_or(self.latest_event, |event| event.time);
        batch.threads.retain(|row| self.tids.is_empty() || self.tids.contains(&row.thread.tid));
        self.threads.add(batch);
        batch.clear();
    }

    /// Call it right after taking a checkpoint's batch.
    pub fn merge_exited(&mut self) {
        self.on_cpu.merge_exited();
        self.off_cpu.merge_exited();
        self.threads.merge_exited();
    }

    /// `latest` describes the time since the last report.
    pub fn report(&mut self, latest: Capture, open_waits: &[Event], end: Option<End>) -> Report {
        self.capture.extend(latest);
        let (is_lossy, window) = (self.capture.lost_events > 0, self.capture.window);
        let on_cpu = self.on_cpu.profile(is_lossy);
        let off_cpu = self.off_cpu.profile_with(open_waits, is_lossy);
        let sampled = self.contents.wait_samples.then_some(&off_cpu);
        let sampling = on_cpu.period.clone().map(|period| (on_cpu.samples(), period));
        let mut capture = self.capture.clone();
        let causes = self.causes.as_mut().map(|causes| {
            causes.add(&Vec::from_iter(open_waits.iter().filter(is_long_wait).cloned()));
            causes.report(window.end.max(self.latest_event))
        });
        capture.notices.extend(causes.iter().flat_map(|causes| causes.notices.clone()));
        let sheets = [
            vec![top::on_cpu(on_cpu, window), top::off_cpu(sampled)],
            vec![latency::sheet(&self.threads)],
            vec![stacks::sheet(sampled, window)],
            vec![waits::locks(causes.as_ref(), self.contents.calls)],
            vec![waits::why(causes)],
        ];
        Report { capture, end, sampling, sheets }
    }
}

fn why_scope(plan: &Plan) -> why::Scope {
    let why_scope = why::Scope::of(
        plan.request.target.clone(),
        plan.input.is_none().then_some(live::process_of),
    );
    why::Scope { own: plan.scope.without, ..why_scope }
}

fn is_long_wait(event: &&Event) -> bool {
    matches!(&event.kind, EventKind::WaitSample(sample) if sample.length() >= LONG_WAIT)
}
