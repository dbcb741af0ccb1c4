//! Watches an event stream for a run-queue delay that passes a threshold.

use std::sync::Arc;

use crate::account::{Interval, Observer, Tracked, Tracker};
use crate::model::{Event, Header, Longest, Nanos, Ready, Switch, Thread};

pub struct Spike {
    pub thread: Arc<Thread>,
    pub delay: Longest,
}

pub struct Trigger {
    tracker: Tracker<()>,
    watch: Watch,
}

struct Watch {
    threshold: Nanos,
    worst: Option<Spike>,
}

impl Trigger {
    pub fn new(header: &Header, ready: Ready, threshold: Nanos) -> Self {
        let tracker = Tracker::new(header.start, header.contents.ready(ready));
        Self { tracker, watch: Watch { threshold, worst: None } }
    }

    pub fn apply(&mut self, events: &[Event]) {
        events.iter().for_each(|event| self.tracker.apply(event, &mut self.watch));
    }

    pub fn has_fired(&self) -> bool {
        self.watch.worst.is_some()
    }

    /// The worst spike since the last call.
    pub fn take(&mut self) -> Option<Spike> {
        self.watch.worst.take()
    }
}

impl Observer<()> for Watch {
    fn switched_in(&mut self, tracked: &mut Tracked<()>, wait: &Interval) {
        let to_beat = self.worst.as_ref().map_or(self.threshold, |spike| spike.delay.length);
        if let Some(length) = wait.delay().filter(|&delay| delay >= to_beat)
            && tracked.thread.is_target()
        {
            let delay = Longest { length, end: wait.end };
            self.worst = Some(Spike { thread: Arc::clone(&tracked.thread), delay });
        }
    }

    fn switched_out(&mut self, _: &mut Tracked<()>, _: &Interval, _: &Switch) {}

    fn retired(&mut self, _: Tracked<()>) {}
}
