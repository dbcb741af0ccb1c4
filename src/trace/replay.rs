//! Plays a file's events to a report, as a live capture would.

use anyhow::Result;

use super::Source;
use super::scene::Scene;
use super::selection::Selection;
use crate::account::Accountant;
use crate::model::{Batch, Capture, Event, EventKind, Feed, Header, Nanos, Next, Ready, Request};
use crate::model::{Tid, Timestamp, WaitSample, WakeStage, Window};

pub struct Replay {
    source: Box<dyn Source>,
    /// The source's, starting with the window.
    header: Header,
    request: Request,
    ready: Option<Ready>,
    time: Window,
    selection: Selection,
    /// It runs for every report, as each one states the number of unknown slices.
    accountant: Accountant,
    /// Kept until the window begins.
    scene: Option<Scene>,
    events: Vec<Event>,
    /// The time of the latest event read, inside the window or not.
    now: Timestamp,
    checkpoint: Timestamp,
    ended: bool,
    lost_in_file: u64,
    lost_since_checkpoint: u64,
}

impl Replay {
    pub(super) fn new(source: Box<dyn Source>, request: &Request, time: Window) -> Self {
        let first = source.header().start;
        let start = first.max(time.start);
        let ready = source.header().contents.ready(request.ready);
        // A report without delays counts the unknown slices as `sched lat` does by default.
        let counted_from = if shows_delays(request) { request.ready } else { Ready::default() };
        let counted_from = source.header().contents.ready(counted_from);
        // The threads of a recording have their roles already, but its CPUs are still to be applied.
        let target = request.target.or_recorded(&source.header().target);
        let mut request = request.clone();
        request.target.cpus.clone_from(&target.cpus);
        Self {
            header: Header { start, target, ..source.header().clone() },
            source,
            ready,
            time,
            selection: Selection::new(&request),
            accountant: Accountant::new(&request, counted_from, first, start),
            scene: (first < start).then(|| Scene::new(first, ready)),
            events: Vec::new(),
            now: first,
            checkpoint: start,
            ended: false,
            lost_in_file: 0,
            lost_since_checkpoint: 0,
            request,
        }
    }

    fn play(&mut self, event: &mut Event, batch: &mut Batch) {
        let inside = event.time <= self.time.end;
        match &mut event.kind {
            EventKind::Thread(thread) if inside => self.selection.assign(thread),
            EventKind::Loss { events, until } => {
                self.lost_in_file = self.lost_in_file.saturating_add(*events);
                if inside && *until >= self.header.start {
                    self.lost_since_checkpoint = self.lost_since_checkpoint.saturating_add(*events);
                }
            }
            _ => {}
        }
        if event.time >= self.header.start {
            if self.scene.is_some() {
                self.begin_window(batch);
            }
            if (inside || matches!(event.kind, EventKind::WaitSample(_))) && self.wants(event) {
                self.pass_on(event.clone(), batch);
            }
        } else if let Some(scene) = &mut self.scene {
            scene.apply(event);
        }
        if inside {
            self.accountant.apply(event, batch);
        }
    }

    #[cold]
    fn tell_of_exit(&self, tid: Tid, switch: &Event, batch: &mut Batch) {
        if self.request.slices.is_some() && (self.time.start..=self.time.end).contains(&switch.time)
        {
            batch.events.push(Event { kind: EventKind::Exit(tid), ..*switch });
        }
    }

    fn begin_window(&mut self, batch: &mut Batch) {
        if let Some(mut scene) = self.scene.take() {
            batch.events.append(&mut scene.describe(self.header.start));
        }
    }

    fn wants(&self, event: &Event) -> bool {
        let asked = &self.request.events;
        let sampled = |tid: Tid| {
            self.request.context
                || (self.selection.is_target(tid) && self.request.target.has_cpu(event.cpu))
        };
        match &event.kind {
            EventKind::Switch(_) => asked.switches,
            EventKind::Wake(wake) => wants_wake(&self.request, self.ready, wake.stage),
            EventKind::Migration(_) => asked.migrations,
            EventKind::Blocking(_)
            | EventKind::FutexName(_)
            | EventKind::FileName(_)
            | EventKind::Readiness(_)
            | EventKind::Polls(_)
            | EventKind::Stolen(_)
            | EventKind::Observation(_) => asked.calls,
            EventKind::WaitSample(sample) => asked.wait_samples && sampled(sample.tid),
            EventKind::CpuSample(sample) => {
                asked.cpu_sample_interval.is_some() && sampled(sample.tid)
            }
            EventKind::Collection(_) | EventKind::Pause(_) => asked.collections,
            EventKind::Tasks(sweep) => asked.tasks && self.selection.is_target(Tid(sweep.pid.0)),
            _ => true,
        }
    }

    fn pass_on(&self, mut event: Event, batch: &mut Batch) {
        if let EventKind::WaitSample(sample) = &mut event.kind {
            if !clip_wait(sample, event.time, Window::new(self.header.start, self.time.end)) {
                return;
            }
            event.time = event.time.min(self.time.end);
        }
        batch.events.push(event);
    }

    fn notices(&self, end_of_file: Timestamp) -> Vec<String> {
        let mut notices: Vec<String> = self.selection.notices().map(Into::into).collect();
        let first = self.source.header().start;
        if self.time.end < first {
            notices.push(format!("--time ends before the file begins, at {first}."));
        } else if self.time.start > end_of_file {
            notices.push(format!("--time begins after the file ends, at {end_of_file}."));
        }
        let substitute = match self.ready {
            _ if !shows_delays(&self.request) || self.ready == Some(self.request.ready) => None,
            None if !self.header.contents.switches => Some("no switches, and so no waits"),
            None => Some("no wake events, so wakeup delay is unavailable: only preemptions count"),
            Some(Ready::Waking) => Some("only sched_waking, so delays include the waking itself"),
            Some(Ready::Wakeup) => Some("no sched_waking, so delays begin at sched_wakeup"),
        };
        notices.extend(substitute.map(|what| format!("This file has {what}.")));
        notices
    }
}

impl Feed for Replay {
    fn header(&self) -> &Header {
        &self.header
    }

    fn poll(&mut self, batch: &mut Batch) -> Result<Next> {
        if !self.ended {
            let mut events = std::mem::take(&mut self.events);
            let more = self.source.read(&mut events)?;
            for event in &mut events {
                self.play(event, batch);
                if let EventKind::Switch(switch) = &event.kind
                    && switch.state.is_final()
                {
                    self.tell_of_exit(switch.prev, event, batch);
                }
            }
            self.now = events.last().map_or(self.now, |event| event.time);
            events.clear();
            self.events = events;
            if !more {
                self.now = self.now.max(self.source.summary().end);
            }
            // A wait that the window's end cuts has its sample where it really ends.
            let cut_waits = self.request.events.wait_samples && self.header.contents.wait_samples;
            self.ended = !more || (self.now > self.time.end && !cut_waits);
            if self.ended && more {
                self.source.skip_to_summary()?;
            }
            if self.now >= self.header.start {
                self.begin_window(batch);
            }
        }
        Ok(if self.ended { Next::Never } else { Next::After(Nanos::ZERO) })
    }

    fn checkpoint(&mut self, batch: &mut Batch) -> Result<Capture> {
        let end = self.now.min(self.time.end).max(self.checkpoint);
        let start = std::mem::replace(&mut self.checkpoint, end);
        Ok(Capture {
            source: self.header.source,
            window: Window::new(start, end),
            ready: self.ready,
            lost_events: std::mem::take(&mut self.lost_since_checkpoint),
            unknown_slices: self.accountant.checkpoint(end, batch),
            ..Capture::default()
        })
    }

    fn finish(&mut self, batch: &mut Batch) -> Result<Capture> {
        let capture = self.checkpoint(batch)?;
        let mut summary = self.source.summary();
        summary.notices.extend(self.notices(self.now));
        if !self.ended {
            summary.notices.push("Reading stopped before the end of the file.".into());
        }
        let unplaced =
            summary.lost_events.saturating_sub(self.lost_in_file).max(summary.untimed_losses);
        Ok(Capture {
            lost_events: capture.lost_events.saturating_add(unplaced),
            untracked_tasks: summary.untracked_tasks,
            unread_lines: summary.unread_lines,
            notices: summary.notices,
            ..capture
        })
    }
}

fn shows_delays(request: &Request) -> bool {
    request.totals.is_some() || request.slices.is_some()
}

/// Whoever asks for one kind of wake event gets the other from a file that has only that.
pub(super) fn wants_wake(request: &Request, ready: Option<Ready>, stage: WakeStage) -> bool {
    let asked = &request.events;
    let any = asked.wakeups || asked.wakings;
    match stage {
        WakeStage::New => any,
        WakeStage::Wakeup => asked.wakeups || (any && ready == Some(Ready::Wakeup)),
        WakeStage::Waking => asked.wakings || (any && ready == Some(Ready::Waking)),
    }
}

/// Cuts a wait that ends at `end` to the window, and tells whether any of it lies there.
fn clip_wait(sample: &mut WaitSample, end: Timestamp, window: Window) -> bool {
    let (length, ready) = (sample.length(), end - sample.queued);
    if end > window.end && end - length >= window.end {
        return false;
    }
    sample.blocked = Window::new(end - length, ready).clip(window).length();
    sample.queued = Window::new(ready, end).clip(window).length();
    if sample.length() < length {
        sample.weight = sample.weight.scaled(sample.length().share_of(length));
    }
    sample.open |= end > window.end;
    true
}
