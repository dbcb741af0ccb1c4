//! Turns perf's samples, each with a period of its own, into samples of one length of CPU time.
//!
//! The period of `cpu-clock` is in nanoseconds. It is always the same, or a multiple of that where
//! the kernel has missed samples. That of `cycles` changes from sample to sample, as the kernel aims
//! at a frequency. `perf report` weighs each sample by its period, and so does this: periods are
//! added up, and each usual period of the sum is one sample.

use rustc_hash::FxHashMap;

use crate::model::{Cpu, Nanos, Tid, Timestamp};

/// The first so many samples tell the usual period, and the speed of the CPUs.
const SURVEYED_SAMPLES: u64 = 16_384;
/// No real sample stands for more than so many usual ones.
const MAX_REPEATS: u64 = 4_096;

/// The kernel's timer for a clock is never set shorter, whatever period the samples state.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;

/// What a sample's period counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Cycles,
    /// The file has no periods, so each sample counts as one.
    Samples,
}

impl Unit {
    fn real_period(self, stated: u64) -> u64 {
        if self == Self::Nanoseconds { stated.max(SHORTEST_CLOCK_PERIOD) } else { stated }
    }
}

/// Looks at the first samples of a file.
#[derive(Default)]
pub struct Survey {
    /// That of the first sample. Samples of another unit would count the same time again.
    unit: Option<Unit>,
    samples: u64,
    period_sum: u128,
    shortest_period: Option<u64>,
    latest_samples: FxHashMap<(Tid, Cpu), Timestamp>,
    /// Periods per nanosecond, from one sample of a thread to its next.
    speeds: Vec<f64>,
}

impl Survey {
    /// Tells whether the sample is to be used.
    pub fn add(&mut self, unit: Unit, period: u64, tid: Tid, cpu: Cpu, time: Timestamp) -> bool {
        if *self.unit.get_or_insert(unit) != unit {
            return false;
        }
        if self.samples < SURVEYED_SAMPLES {
            self.samples += 1;
            let period = unit.real_period(period);
            self.period_sum += u128::from(period);
            self.shortest_period = Some(self.shortest_period.unwrap_or(period).min(period));
            if let Some(earlier) = self.latest_samples.insert((tid, cpu), time)
                && earlier < time
            {
                self.speeds.push(period as f64 / (time - earlier).as_secs_f64() / 1e9);
            }
        }
        true
    }

    /// Whether more samples would change nothing.
    pub fn is_complete(&self) -> bool {
        self.unit == Some(Unit::Nanoseconds) || self.samples >= SURVEYED_SAMPLES
    }

    /// `None` if there are too few samples to tell what time they stand for.
    pub fn conclude(&mut self) -> Option<Resampler> {
        let unit = self.unit?;
        let usual_period = match unit {
            Unit::Nanoseconds => self.shortest_period?,
            Unit::Cycles | Unit::Samples => {
                u64::try_from(self.period_sum / u128::from(self.samples)).ok()?
            }
        };
        let interval = match unit {
            Unit::Nanoseconds => Nanos(usual_period),
            Unit::Cycles | Unit::Samples => {
                // A thread that waits between two samples seems slow, so the fast ones are right.
                self.speeds.sort_by(f64::total_cmp);
                let speed = self.speeds.get(self.speeds.len() * 9 / 10)?;
                Nanos((usual_period as f64 / speed).round() as u64)
            }
        };
        let is_sound = usual_period > 0 && interval > Nanos::ZERO;
        is_sound.then_some(Resampler { unit, interval, usual_period, carried: usual_period / 2 })
    }
}

pub struct Resampler {
    unit: Unit,
    /// The CPU time of one usual period.
    pub interval: Nanos,
    usual_period: u64,
    /// The part of the periods so far that has not made a whole sample.
    carried: u64,
}

impl Resampler {
    /// The number of samples that one of this period gives.
    pub fn count(&mut self, period: u64) -> u64 {
        let sum = self.carried.saturating_add(self.unit.real_period(period));
        self.carried = sum % self.usual_period;
        (sum / self.usual_period).min(MAX_REPEATS)
    }

    pub fn notice(&self) -> Option<String> {
        match self.unit {
            Unit::Nanoseconds => None,
            Unit::Cycles => Some(format!(
                "This file samples cycles. Its times are estimates, at {:.2} GHz.",
                self.usual_period as f64 / self.interval.as_secs_f64() / 1e9
            )),
            Unit::Samples => {
                Some("This file has no periods. Its times are estimated from its samples'.".into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_are_weighed_by_period_and_timed_by_a_thread_that_ran_throughout() {
        // At 2 GHz, thread 1 runs for 900 ms. Thread 2 has as many samples, of a ninth of the period.
        let mut samples = Vec::new();
        for index in 0..1_000 {
            let time = Timestamp(index * 900_000);
            samples.push((Tid(1), 1_800_000, time));
            samples.push((Tid(2), 200_000, time));
        }
        let mut survey = Survey::default();
        for &(tid, period, time) in &samples {
            assert!(survey.add(Unit::Cycles, period, tid, Cpu(0), time));
        }
        assert!(!survey.add(Unit::Nanoseconds, 1, Tid(1), Cpu(0), Timestamp(0)));

        let mut resampler = survey.conclude().unwrap();
        assert_eq!(resampler.interval, Nanos::micros(500));
        let mut time_of = |wanted: Tid| {
            let own = samples.iter().filter(|(tid, ..)| *tid == wanted);
            own.map(|&(_, period, _)| resampler.count(period)).sum::<u64>() / 2
        };
        assert_eq!([time_of(Tid(1)), time_of(Tid(2))], [900, 100]);
    }

    /// `perf sched record -e cpu-clock` asks for a period of 1.
    #[test]
    fn a_clock_is_no_faster_than_its_timer() {
        let mut survey = Survey::default();
        survey.add(Unit::Nanoseconds, 1, Tid(1), Cpu(0), Timestamp(0));
        let mut resampler = survey.conclude().unwrap();
        assert_eq!((resampler.interval, resampler.count(1)), (Nanos::micros(10), 1));
    }
}
