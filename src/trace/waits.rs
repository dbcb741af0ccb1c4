//! Gives each wait in another tool's file the stack with which it began.
//!
//! perf takes a thread's stack as the thread leaves its CPU. Reports expect it at the end of the
//! wait, with the wait's length. So the importer sends the stack ahead of the switch, in a sample of
//! no length, and this holds it back until the accounting ends that wait.

use std::sync::Arc;

use anyhow::Result;

use super::{Source, Summary};
use crate::account::{Interval, Observer, Tracked, Tracker};
use crate::model::{Activity, Event, EventKind, Header, Nanos, Ready, Stack, Switch, WaitSample};

/// The stack with which a thread last left its CPU.
type WaitStack = Option<Arc<Stack>>;

pub struct WithWaitStacks<S> {
    source: S,
    tracker: Tracker<WaitStack>,
    unpaired: Vec<Event>,
    pairing: Pairing,
}

#[derive(Default)]
struct Pairing {
    /// The stack that goes with the next switch.
    announced: WaitStack,
    /// The sample of the wait that the latest event has ended.
    ended: Option<Event>,
}

impl<S: Source> WithWaitStacks<S> {
    pub fn new(source: S, ready: Ready) -> Self {
        let header = source.header();
        let tracker = Tracker::new(header.start, header.contents.ready(ready));
        Self { source, tracker, unpaired: Vec::new(), pairing: Pairing::default() }
    }

    fn add_open_waits(&self, events: &mut Vec<Event>) {
        let end = self.source.summary().end;
        let mut threads: Vec<_> = self.tracker.threads().collect();
        threads.sort_by_key(|tracked| tracked.serial);
        for tracked in threads {
            events.extend(sample_of(tracked, &tracked.open_at_end(end), true));
        }
    }
}

impl<S: Source> Source for WithWaitStacks<S> {
    fn header(&self) -> &Header {
        self.source.header()
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        let more = self.source.read(&mut self.unpaired)?;
        for event in self.unpaired.drain(..) {
            if let EventKind::WaitSample(announcement) = event.kind {
                self.pairing.announced = announcement.stack;
                continue;
            }
            self.tracker.apply(&event, &mut self.pairing);
            events.push(event);
            events.extend(self.pairing.ended.take());
        }
        if !more {
            self.add_open_waits(events);
        }
        Ok(more)
    }

    fn summary(&self) -> Summary {
        self.source.summary()
    }
}

impl Observer<WaitStack> for Pairing {
    fn switched_in(&mut self, tracked: &mut Tracked<WaitStack>, wait: &Interval) {
        self.ended = sample_of(tracked, wait, false);
        tracked.data = None;
    }

    fn switched_out(&mut self, tracked: &mut Tracked<WaitStack>, _: &Interval, _: &Switch) {
        tracked.data = self.announced.take();
    }

    fn skipped(&mut self, tracked: &mut Tracked<WaitStack>, _: &Interval) {
        tracked.data = None;
    }

    fn retired(&mut self, _: Tracked<WaitStack>) {}
}

/// `None` if the wait has no stack, or if some of it is unknown.
fn sample_of(tracked: &Tracked<WaitStack>, wait: &Interval, open: bool) -> Option<Event> {
    let stack = Arc::clone(tracked.data.as_ref()?);
    let mut sample = WaitSample {
        tid: tracked.thread.tid,
        stack: Some(stack),
        blocked_as: Activity::Sleep,
        blocked: Nanos::ZERO,
        queued_as: Activity::Runnable,
        queued: Nanos::ZERO,
        weight: wait.wait()?,
        open,
    };
    for (activity, part) in wait.parts() {
        if activity.is_blocked() {
            sample.blocked_as = activity;
            sample.blocked += part.length();
        } else if activity.is_queued() {
            sample.queued += part.length();
        } else if part.length() > Nanos::ZERO {
            return None;
        }
    }
    Some(Event { time: wait.end, cpu: tracked.cpu, kind: EventKind::WaitSample(sample) })
}
