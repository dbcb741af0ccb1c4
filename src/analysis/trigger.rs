//! When the flight recorder saves: soon after a run-queue delay that passes a threshold.

use std::sync::Arc;

use crate::account::{Interval, Observer, Tracked, Tracker};
use crate::model::{Event, Header, Longest, Nanos, Ready, Switch, Thread, Timestamp, Window};

/// Recorded after a file's reason, so that the file shows how the spike ended.
const AFTERMATH: Nanos = Nanos::millis(100);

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

    /// When the spike that [`Self::take`] would return ended.
    pub fn fired_at(&self) -> Option<Timestamp> {
        self.watch.worst.as_ref().map(|spike| spike.delay.end)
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

    fn skipped(&mut self, _: &mut Tracked<()>, _: &Interval) {}

    fn retired(&mut self, _: Tracked<()>) {}
}

/// Times the files of a recorder that keeps `length` of the past.
pub struct Schedule {
    length: Nanos,
    saved_at: Option<Timestamp>,
    /// From the first spike since then to the worst.
    spikes: Option<Window>,
    requested_at: Option<Timestamp>,
}

impl Schedule {
    pub fn new(length: Nanos) -> Self {
        Self { length, saved_at: None, spikes: None, requested_at: None }
    }

    pub fn spike(&mut self, time: Timestamp) {
        self.spikes = Some(Window::new(self.spikes.map_or(time, |spikes| spikes.start), time));
    }

    pub fn request(&mut self, time: Timestamp) {
        self.requested_at.get_or_insert(time);
    }

    pub fn saved(&mut self, time: Timestamp) {
        *self = Self { saved_at: Some(time), ..Self::new(self.length) };
    }

    pub fn due(&self) -> Option<Timestamp> {
        // Spikes come in storms. Files this far apart miss none, and do not use up the cap at once.
        let earliest = self.saved_at.map(|time| time + self.length.scaled(0.5));
        let for_spikes = self.spikes.and_then(|spikes| {
            // Ever worse spikes must not push the first out of the file.
            let latest = spikes.start + self.length.scaled(0.75);
            earliest.max(Some(latest.min(spikes.end + AFTERMATH)))
        });
        for_spikes.into_iter().chain(self.requested_at.map(|time| time + AFTERMATH)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: u64) -> Timestamp {
        Timestamp(0) + Nanos::millis(milliseconds)
    }

    #[test]
    fn a_worse_spike_gets_its_aftermath_while_the_first_stays_in_the_file() {
        let mut schedule = Schedule::new(Nanos::millis(1_000));
        assert_eq!(schedule.due(), None);
        for (spike, due) in [(2_000, 2_100), (2_099, 2_199), (2_700, 2_750)] {
            schedule.spike(at(spike));
            assert_eq!(schedule.due(), Some(at(due)));
        }
    }

    #[test]
    fn only_a_request_cuts_the_pause_between_files_short() {
        let mut schedule = Schedule::new(Nanos::millis(1_000));
        schedule.request(at(1_900));
        schedule.saved(at(2_000));
        assert_eq!(schedule.due(), None);
        schedule.spike(at(2_010));
        assert_eq!(schedule.due(), Some(at(2_500)));
        schedule.request(at(2_020));
        schedule.spike(at(2_030));
        assert_eq!(schedule.due(), Some(at(2_120)));
    }
}
