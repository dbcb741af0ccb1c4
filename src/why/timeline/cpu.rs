//! Who has run on one CPU.

use crate::model::{Switch, Tid, Timestamp, Window};
use crate::why::stats::History;

#[derive(Debug)]
pub struct CpuHistory {
    past: History<Tid>,
    current: Option<Tid>,
    /// When the current thread began to run, or else when the capture began.
    since: Timestamp,
    has_switched: bool,
}

impl CpuHistory {
    pub fn new(capture_start: Timestamp) -> Self {
        Self { past: History::default(), current: None, since: capture_start, has_switched: false }
    }

    /// A listing has found this thread on the CPU.
    pub fn listed(&mut self, tid: Tid) {
        self.current.get_or_insert(tid);
    }

    /// The CPU's events are missing from now on, so any thread may have run.
    pub fn lose_track(&mut self, now: Timestamp) {
        self.end_turn(now, None);
    }

    /// After a loss, this thread turns out to have had the CPU from `since` on.
    pub fn recover(&mut self, tid: Tid, since: Timestamp) {
        if self.current.is_none() {
            self.end_turn(since.max(self.since), Some(tid));
        }
    }

    fn end_turn(&mut self, time: Timestamp, next: Option<Tid>) {
        self.past.push(Window::new(self.since, time), self.current.unwrap_or(Tid::UNKNOWN));
        self.current = next;
        self.since = time;
        self.has_switched = true;
    }

    pub fn switch(&mut self, now: Timestamp, switch: &Switch) {
        // If another thread leaves than had entered, a switch is missing at an unknown time.
        let is_certain = self.current == Some(switch.prev) || !self.has_switched;
        let ran = if is_certain { switch.prev } else { Tid::UNKNOWN };
        self.past.push(Window::new(self.since, now), ran);
        self.current = Some(switch.next);
        self.since = now;
        self.has_switched = true;
    }

    /// Who ran in a window, the latest first.
    pub fn during(&self, window: Window) -> impl Iterator<Item = (Window, Tid)> {
        let open = Window::new(self.since, Timestamp::MAX).clip(window);
        let open = (open.start < open.end).then_some((open, self.current.unwrap_or(Tid::UNKNOWN)));
        open.into_iter().chain(self.past.during(window).map(|(span, &tid)| (span, tid)))
    }
}
