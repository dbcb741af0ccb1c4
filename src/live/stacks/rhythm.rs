//! When the collector looks at the kernel's rings, and when it unwinds what it found.

use crate::model::{Nanos, Request, Timestamp};

/// While programs start, whose files may soon be gone, or samples come fast.
const BUSY_PAUSE: Nanos = Nanos::millis(10);
/// Otherwise fewer wakeups, with more work for each, disturb the target less.
const CALM_PAUSE: Nanos = Nanos::millis(50);
const CALM_AFTER: Nanos = Nanos::millis(1000);
/// A feed that gives way saves up its work for this long in calm times, as each batch starts with
/// a cold cache. The other events wait for the samples, and so come in the same batches.
const CALM_BATCH: Nanos = Nanos::millis(200);

pub struct Rhythm {
    saves_up: bool,
    busy_until: Timestamp,
    batch_due: Timestamp,
}

impl Rhythm {
    pub fn new(request: &Request, now: Timestamp) -> Self {
        let starts_calm = request.gives_way && !request.target.command;
        let busy_until = if starts_calm { now } else { now + CALM_AFTER };
        Self { saves_up: request.gives_way, busy_until, batch_due: now }
    }

    pub fn hurry(&mut self, now: Timestamp) {
        self.busy_until = now + CALM_AFTER;
    }

    pub fn pause(&self, now: Timestamp) -> Nanos {
        if now < self.busy_until { BUSY_PAUSE } else { CALM_PAUSE }
    }

    pub fn takes_batch(&mut self, now: Timestamp) -> bool {
        let is_due = !self.saves_up || now < self.busy_until || now >= self.batch_due;
        if is_due {
            self.batch_due = now + CALM_BATCH;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds of the batches in the first 1.5 s. A program starts at `start`.
    fn batches(gives_way: bool, start: Option<u64>) -> Vec<u64> {
        let mut now = Timestamp(0);
        let mut rhythm = Rhythm::new(&Request { gives_way, ..Request::default() }, now);
        let mut taken = Vec::new();
        while now < Timestamp(0) + Nanos::millis(1500) {
            now = now + rhythm.pause(now);
            let millis = now.0 / Nanos::millis(1).0;
            if start == Some(millis) {
                rhythm.hurry(now);
            }
            taken.extend(rhythm.takes_batch(now).then_some(millis));
        }
        taken
    }

    #[test]
    fn only_a_feed_that_gives_way_saves_up() {
        assert_eq!(batches(true, None)[..3], [50, 250, 450]);
        assert!(batches(false, None).ends_with(&[1400, 1450, 1500]));
    }

    #[test]
    fn a_program_that_starts_suspends_the_saving_for_a_second() {
        let batches = batches(true, Some(100));
        assert_eq!(batches[..4], [50, 100, 110, 120]);
        assert_eq!(batches[batches.len() - 3..], [1090, 1300, 1500]);
    }
}
