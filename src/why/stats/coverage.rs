//! The times at which something was going on, as a row of evenly spaced instants.

use crate::model::{Nanos, Timestamp, Window};

const POINTS: usize = 2048;
/// The instants begin 262 µs apart. When time runs past the last, every other one is dropped.
const FIRST_STEP: Nanos = Nanos(1 << 18);

#[derive(Clone, Debug)]
pub struct Coverage {
    start: Timestamp,
    step: Nanos,
    /// There is one bit for each instant.
    bits: [u64; POINTS / 64],
}

impl Coverage {
    pub fn new(start: Timestamp) -> Self {
        Self { start, step: FIRST_STEP, bits: [0; POINTS / 64] }
    }

    pub fn add(&mut self, window: Window) {
        self.reach(window.end);
        for point in self.points_before(window.start)..self.points_before(window.end) {
            self.set(point);
        }
    }

    /// Both must have the same start.
    pub fn merge(&mut self, mut other: Self) {
        while self.step < other.step {
            self.thin();
        }
        while other.step < self.step {
            other.thin();
        }
        for (own, added) in self.bits.iter_mut().zip(other.bits) {
            *own |= added;
        }
    }

    /// How much of the time up to `end` is covered, from 0 to 1.
    pub fn share_until(mut self, end: Timestamp) -> f64 {
        self.reach(end);
        let covered: u32 = self.bits.iter().map(|word| word.count_ones()).sum();
        (f64::from(covered) / self.points_before(end).max(1) as f64).min(1.0)
    }

    fn points_before(&self, time: Timestamp) -> usize {
        (time - self.start).0.div_ceil(self.step.0) as usize
    }

    fn reach(&mut self, time: Timestamp) {
        while self.points_before(time) > POINTS {
            self.thin();
        }
    }

    fn set(&mut self, point: usize) {
        self.bits[point / 64] |= 1 << (point % 64);
    }

    fn thin(&mut self) {
        let finer = std::mem::take(&mut self.bits);
        for point in (0..POINTS).step_by(2) {
            if finer[point / 64] >> (point % 64) & 1 == 1 {
                self.set(point / 2);
            }
        }
        self.step = self.step + self.step;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_two_cover_counts_once() {
        let at = |seconds: u64| Timestamp(0) + Nanos::millis(1000 * seconds);
        let [mut early, mut late] = [Coverage::new(at(0)), Coverage::new(at(0))];
        early.add(Window::new(at(0), at(2)));
        late.add(Window::new(at(1), at(30)));
        early.merge(late);
        assert!((early.share_until(at(100)) - 0.3).abs() < 0.005);
    }
}
