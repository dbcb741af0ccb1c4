//! Sums up the events before a cut, so that those after it make a capture of their own.

use std::sync::Arc;

use crate::account::{Interval, Observer, Tracked, Tracker};
use crate::model::{Activity, Event, EventKind, Ready, Role, Switch, Timestamp};

pub struct Scene {
    tracker: Tracker<()>,
    /// The loss that lasts longest.
    loss: Option<(Timestamp, Event)>,
}

impl Scene {
    pub fn new(start: Timestamp, ready: Option<Ready>) -> Self {
        Self { tracker: Tracker::new(start, ready), loss: None }
    }

    pub fn apply(&mut self, event: &Event) {
        self.tracker.apply(event, &mut Unobserved);
        if let EventKind::Loss { until, .. } = event.kind
            && self.loss.as_ref().is_none_or(|(longest, _)| until > *longest)
        {
            self.loss = Some((until, event.clone()));
        }
    }

    /// Introduces every live thread and tells what it is doing, as the start of a capture does.
    pub fn describe(&mut self, time: Timestamp) -> Vec<Event> {
        let mut threads: Vec<_> = self.tracker.threads_mut().collect();
        threads.sort_by_key(|tracked| tracked.serial);
        let mut events = Vec::new();
        for Tracked { thread, clock, cpu, .. } in threads {
            let mut push = |kind| events.push(Event { time, cpu: *cpu, kind });
            push(EventKind::Thread(Arc::clone(thread)));
            let open = clock.open(time);
            let activity = if open.has_delay { open.second } else { open.first };
            if activity != Activity::Unknown && thread.role != Role::Bystander {
                push(EventKind::Listed { tid: thread.tid, activity });
            }
        }
        let ongoing = self.loss.iter().filter(|(until, _)| *until >= time);
        events.extend(ongoing.map(|(_, loss)| Event { time, ..loss.clone() }));
        events
    }
}

struct Unobserved;

impl Observer<()> for Unobserved {
    fn switched_in(&mut self, _: &mut Tracked<()>, _: &Interval) {}
    fn switched_out(&mut self, _: &mut Tracked<()>, _: &Interval, _: &Switch) {}
    fn retired(&mut self, _: Tracked<()>) {}
}
