//! Instants, durations and windows, in nanoseconds.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A length of time. Arithmetic saturates, as a damaged file may hold any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);
    /// Holds everything under about a microsecond.
    pub const FIRST_OCTAVE: u32 = 10;

    pub const fn micros(micros: u64) -> Self {
        Self(micros * 1_000)
    }

    pub const fn millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// The fraction of `whole` that this is; 0 of an empty whole.
    pub fn share_of(self, whole: Self) -> f64 {
        if whole.0 == 0 { 0.0 } else { self.0 as f64 / whole.0 as f64 }
    }

    /// The bar of a histogram that holds it: octave `n` ends just under 2^n ns.
    pub fn octave(self) -> u32 {
        (u64::BITS - self.0.leading_zeros()).max(Self::FIRST_OCTAVE)
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u64)
    }
}

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::ZERO, Add::add)
    }
}

/// Three significant digits in the unit that suits: `870 ns`, `24.1 ms`, `5.39 s`.
impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match self.0 {
            0..1_000 => return f.pad(&format!("{} ns", self.0)),
            1_000..999_500 => (self.0 as f64 / 1e3, "µs"),
            999_500..999_500_000 => (self.0 as f64 / 1e6, "ms"),
            _ => (self.as_secs_f64(), "s"),
        };
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

/// An instant on the capture's clock: CLOCK_MONOTONIC when live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub const MAX: Self = Self(u64::MAX);
}

impl Sub for Timestamp {
    type Output = Nanos;
    fn sub(self, earlier: Self) -> Nanos {
        Nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Nanos> for Timestamp {
    type Output = Self;
    fn add(self, length: Nanos) -> Self {
        Self(self.0.saturating_add(length.0))
    }
}

impl Sub<Nanos> for Timestamp {
    type Output = Self;
    fn sub(self, length: Nanos) -> Self {
        Self(self.0.saturating_sub(length.0))
    }
}

/// Seconds with six decimals, cut and not rounded, as perf prints them.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, nanos) = (self.0 / NANOS_PER_SECOND, self.0 % NANOS_PER_SECOND);
        f.pad(&format!("{seconds}.{:06}", nanos / 1_000))
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
        let parse = || {
            let scale = 10u64.pow(9u32.checked_sub(fraction.len().try_into().ok()?)?);
            let nanos = if fraction.is_empty() { 0 } else { fraction.parse::<u64>().ok()? * scale };
            seconds.parse::<u64>().ok()?.checked_mul(NANOS_PER_SECOND)?.checked_add(nanos)
        };
        parse().map(Self).ok_or_else(|| "give a timestamp in seconds, such as 86401.739038".into())
    }
}

/// The time from `start` to `end`, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Window {
    #[serde(rename = "start_ns")]
    pub start: Timestamp,
    #[serde(rename = "end_ns")]
    pub end: Timestamp,
}

impl Window {
    pub const ALWAYS: Self = Self::new(Timestamp(0), Timestamp::MAX);

    pub const fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end }
    }

    pub fn length(self) -> Nanos {
        self.end - self.start
    }

    #[cfg(test)]
    pub fn contains(self, time: Timestamp) -> bool {
        self.start <= time && time <= self.end
    }

    /// What the two have in common; of no length if that is nothing.
    pub fn clip(self, other: Self) -> Self {
        let start = self.start.max(other.start);
        Self::new(start, self.end.min(other.end).max(start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_show_three_digits() {
        let shown = [870, 1_500, 999_600, 24_120_000, 5_390_000_000].map(|n| Nanos(n).to_string());
        assert_eq!(shown, ["870 ns", "1.50 µs", "1.00 ms", "24.1 ms", "5.39 s"]);
    }

    #[test]
    fn timestamps_parse_without_rounding() {
        assert_eq!("86401.739038".parse(), Ok(Timestamp(86_401_739_038_000)));
        assert_eq!("7".parse(), Ok(Timestamp(7_000_000_000)));
        for bad in ["", "1.2.3", "-1", "1.0000000001", "99999999999999999999"] {
            assert!(bad.parse::<Timestamp>().is_err(), "{bad}");
        }
    }
}
