//! When the collector looks at the kernel's rings, and when it unwinds what it found.

use crate::model::{Nanos, Request, Timestamp};

/// While programs start, whose files may soon be gone, or samples come fast.
const BUSY_PAUSE: Nanos = Nanos::millis(10);
/// Otherwise fewer wakeups, with more work for each, disturb the target less.
const CALM_PAUSE: Nanos = Nanos::millis(50);
pub const CALM_AFTER: Nanos = Nanos::millis(1000);
/// A feed that gives way saves up its work for this long in calm times, as each batch starts with
/// a cold cache. The other events wait for the samples, and so come in the same batches.
const CALM_BATCH: Nanos = Nanos::millis(200);

pub struct Rhythm {
    saves_up_from: Timestamp,
    busy_until: Timestamp,
    batch_due: Timestamp,
}

impl Rhythm {
    pub fn new(request: &Request, now: Timestamp) -> Self {
        let starts_calm = request.gives_way && !request.target.command;
        let busy_until = if starts_calm { now } else { now + CALM_AFTER };
        let saves_up_from = if request.gives_way { now } else { Timestamp::MAX };
        Self { saves_up_from, busy_until, batch_due: now }
    }

    pub fn hurry(&mut self, now: Timestamp) {
        self.busy_until = now + CALM_AFTER;
    }

    pub fn save_nothing_before(&mut self, time: Timestamp) {
        self.saves_up_from = self.saves_up_from.max(time);
    }

    pub fn pause(&self, now: Timestamp) -> Nanos {
        if now < self.busy_until { BUSY_PAUSE } else { CALM_PAUSE }
    }

    pub fn takes_batch(&mut self, now: Timestamp) -> bool {
        let is_due = now < self.saves_up_from.max(self.busy_until) || now >= self.batch_due;
        if is_due {
            self.batch_due = now + CALM_BATCH;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds of the batches in the first 1.5 s. `upset` is called after 100.
    fn batches(gives_way: bool, upset: fn(&mut Rhythm, Timestamp)) -> Vec<u64> {
        let mut now = Timestamp(0);
        let mut rhythm = Rhythm::new(&Request { gives_way, ..Request::default() }, now);
        let mut taken = Vec::new();
        while now < Timestamp(0) + Nanos::millis(1500) {
            now = now + rhythm.pause(now);
            let millis = now.0 / Nanos::millis(1).0;
            if millis == 100 {
                upset(&mut rhythm, now);
            }
            taken.extend(rhythm.takes_batch(now).then_some(millis));
        }
        taken
    }

    #[test]
    fn only_a_feed_that_gives_way_saves_up() {
        assert_eq!(batches(true, |_, _| {})[..3], [50, 250, 450]);
        assert!(batches(false, |_, _| {}).ends_with(&[1400, 1450, 1500]));
    }

    #[test]
    fn a_program_that_starts_suspends_the_saving_for_a_second() {
        let batches = batches(true, Rhythm::hurry);
        assert_eq!(batches[..4], [50, 100, 110, 120]);
        assert!(batches.ends_with(&[1090, 1300, 1500]));
    }

    #[test]
    fn the_feed_can_suspend_the_saving_without_shortening_the_pause() {
        let urge = |rhythm: &mut Rhythm, now| rhythm.save_nothing_before(now + Nanos::millis(120));
        assert_eq!(batches(true, urge)[..5], [50, 100, 150, 200, 400]);
    }
}
