//! Lets the traced program have the CPU first.
//!
//! A millisecond of analysis stalls any lock holder that is queued behind it, and so all of its
//! waiters. Unlike a low priority, a yield needs no privilege, works across cgroups, and cannot
//! starve a thread for long.

use super::pressure;
use crate::live::now;
use crate::model::{Nanos, Timestamp};

/// The work between two yields.
const STRIDE: Nanos = Nanos::micros(20);
/// No yield begins this close to the end of a pause, and so none in a hurried capture.
const RESERVE: Nanos = Nanos::millis(10);

/// Spends a pause between polls on the work and on other threads' turns, rather than asleep after it.
/// The default has no pause, and never yields.
#[derive(Debug, Default)]
pub struct Courtesy {
    is_wanted: bool,
    pause: Nanos,
    began: Timestamp,
    spent: Nanos,
    resumed: Timestamp,
}

impl Courtesy {
    /// It never yields while peeka itself is short of CPU time.
    pub fn new(is_wanted: bool, pause: Nanos) -> Self {
        let is_wanted = is_wanted && !pressure::is_high();
        Self { is_wanted, pause, began: now(), ..Self::default() }
    }

    /// To be called between short pieces of work.
    pub fn give_way(&mut self) {
        self.give_way_by(now, std::thread::yield_now);
    }

    /// Whether it would still give way.
    pub fn lasts(&self) -> bool {
        self.is_wanted && self.left() > RESERVE
    }

    pub fn spent(&self) -> Nanos {
        self.spent
    }

    fn left(&self) -> Nanos {
        self.pause - self.spent
    }

    fn give_way_by(&mut self, now: impl Fn() -> Timestamp, step_aside: impl FnOnce()) {
        if !self.lasts() {
            return;
        }
        // The thread may also have been preempted.
        let before = now();
        self.spent = before - self.began;
        if self.lasts() && before - self.resumed >= STRIDE {
            step_aside();
            self.resumed = now();
            self.spent = self.resumed - self.began;
        }
        if !self.lasts() {
            // The rest of the work takes the rest of the pause.
            self.spent = self.pause;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// The yields in 1 ms of work if each lasts for `turn`, and the rest of the pause.
    fn work(pause: Nanos, turn: Nanos) -> (u32, Nanos) {
        let (mut courtesy, mut yields) = (Courtesy::new(true, pause), 0);
        let clock = Cell::new(courtesy.began);
        for _ in 0..100 {
            let step_aside = || {
                yields += 1;
                clock.set(clock.get() + turn);
            };
            courtesy.give_way_by(|| clock.get(), step_aside);
            clock.set(clock.get() + Nanos::micros(10));
        }
        (yields, courtesy.left())
    }

    #[test]
    fn the_work_and_others_turns_are_taken_from_the_pause() {
        assert_eq!(work(Nanos::millis(50), Nanos::micros(200)), (50, Nanos::micros(39_010)));
    }

    #[test]
    fn a_busy_cpu_cannot_hold_the_work_up_for_long() {
        assert_eq!(work(Nanos::millis(50), Nanos::millis(8)), (5, Nanos::ZERO));
        assert_eq!(work(Nanos::millis(50), Nanos::millis(300)), (1, Nanos::ZERO));
    }

    #[test]
    fn a_hurried_capture_does_not_give_way() {
        assert_eq!(work(Nanos::millis(5), Nanos::micros(1)), (0, Nanos::millis(5)));
    }
}
