//! Raises peeka's priority for as long as its fair share of the CPUs is not enough.
//!
//! Peeka is run on machines in trouble. Beside 100 busy threads it gets a hundredth of a CPU, and
//! under a storm of switches its rings fill while it waits for its turn. On any other machine a high
//! priority would only delay the program that it measures. So the feed reports on every poll how it
//! is keeping up, and the priority follows that and the length of the run queues.

use std::sync::Mutex;

use nix::time::{ClockId, clock_gettime};
use procfs::{Current, LoadAverage};

use super::priority::{self, Level};
use crate::live::host::{now, online_cpus};
use crate::model::{Nanos, Timestamp};

/// With this many runnable threads for each CPU, even starting would take long.
const CROWDED: u32 = 5;
/// With this many, peeka must also win against threads in other sessions and cgroups.
const OVERLOADED: u32 = 16;
const CROWD_CHECK_INTERVAL: Nanos = Nanos::millis(1000);
/// A feed that keeps up is never this far behind the present.
const MAX_LAG: Nanos = Nanos::millis(250);
/// A feed that lags with less than this share of a CPU is held up by others, not by its work.
const STARVED_SHARE: f64 = 0.25;
/// A raised priority removes the signs of the need for it, so it lasts this long after the last.
const HOLD: Nanos = Nanos::millis(5000);

/// The level that the process asked for last. It outlasts a capture, whose report needs a CPU too.
static LEVEL: Mutex<Level> = Mutex::new(Level::Usual);

/// Whether peeka needs all the CPU time that it can get, whether or not it could raise its priority.
pub fn is_high() -> bool {
    *LEVEL.lock().expect("no holder panics") > Level::Usual
}

/// How a feed is keeping up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// How far its work is behind the present.
    pub lag: Nanos,
    /// Events would be lost if it had to wait long for a CPU.
    pub is_flooded: bool,
}

#[derive(Debug)]
pub struct Pressure {
    need: Need,
    crowd_check_due: Timestamp,
}

impl Pressure {
    /// Raises the priority at once on a crowded machine.
    pub fn watch() -> Self {
        let mut pressure = Self { need: Need::new(Usage::now()), crowd_check_due: Timestamp(0) };
        pressure.review(Backlog::default());
        pressure
    }

    pub fn review(&mut self, backlog: Backlog) {
        let usage = Usage::now();
        if usage.time >= self.crowd_check_due {
            self.crowd_check_due = usage.time + CROWD_CHECK_INTERVAL;
            self.need.note_crowd(usage.time, runnable_threads_per_cpu().unwrap_or(0));
            self.include_new_threads();
        }
        self.need.note_backlog(usage, backlog);

        let level = self.need.level(usage.time);
        let earlier = std::mem::replace(&mut *LEVEL.lock().expect("no holder panics"), level);
        if level != earlier {
            priority::set_level(level);
        }
    }

    /// A new thread begins with the usual priority.
    pub fn include_new_threads(&self) {
        let level = *LEVEL.lock().expect("no holder panics");
        if level > Level::Usual {
            priority::set_level(level);
        }
    }
}

fn runnable_threads_per_cpu() -> Option<u32> {
    let runnable = LoadAverage::current().ok()?.cur;
    runnable.checked_div(online_cpus().len().try_into().ok()?)
}

/// The CPU time that peeka has used up to a moment.
#[derive(Clone, Copy, Debug)]
struct Usage {
    time: Timestamp,
    cpu_time: Nanos,
}

impl Usage {
    fn now() -> Self {
        let cpu_time = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)
            .expect("Linux has a clock of each process's CPU time");
        Self { time: now(), cpu_time: std::time::Duration::from(cpu_time).into() }
    }
}

/// Decides which level is needed.
#[derive(Debug)]
struct Need {
    nice_until: Timestamp,
    real_time_until: Timestamp,
    /// The last moment at which the feed did not lag.
    caught_up: Usage,
}

impl Need {
    fn new(usage: Usage) -> Self {
        Self { nice_until: usage.time, real_time_until: usage.time, caught_up: usage }
    }

    fn note_crowd(&mut self, time: Timestamp, runnable_threads_per_cpu: u32) {
        if runnable_threads_per_cpu >= CROWDED {
            self.nice_until = time + HOLD;
        }
        if runnable_threads_per_cpu >= OVERLOADED {
            self.real_time_until = time + HOLD;
        }
    }

    fn note_backlog(&mut self, usage: Usage, backlog: Backlog) {
        if backlog.lag <= MAX_LAG {
            self.caught_up = usage;
        }
        let lagged_for = usage.time - self.caught_up.time;
        let used = usage.cpu_time - self.caught_up.cpu_time;
        let is_starved = used < lagged_for.scaled(STARVED_SHARE);
        if is_starved || backlog.is_flooded {
            self.nice_until = usage.time + HOLD;
        }
    }

    fn level(&self, time: Timestamp) -> Level {
        if time < self.real_time_until {
            Level::RealTime
        } else if time < self.nice_until {
            Level::Nice
        } else {
            Level::Usual
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Timestamp {
        Timestamp(0) + Nanos::millis(millis)
    }

    fn usage(millis: u64, cpu_millis: u64) -> Usage {
        Usage { time: at(millis), cpu_time: Nanos::millis(cpu_millis) }
    }

    #[test]
    fn the_level_follows_the_crowd_and_outlasts_it() {
        for (crowd, level) in [(4, Level::Usual), (5, Level::Nice), (100, Level::RealTime)] {
            let mut need = Need::new(usage(0, 0));
            need.note_crowd(at(0), crowd);
            need.note_crowd(at(1000), 0);
            assert_eq!(need.level(at(1000)), level);
            assert_eq!(need.level(at(0) + HOLD), Level::Usual);
        }
    }

    #[test]
    fn a_lag_raises_the_level_only_if_peeka_lacked_a_cpu() {
        let level_after = |lag_millis, cpu_millis| {
            let mut need = Need::new(usage(0, 0));
            let backlog = Backlog { lag: Nanos::millis(lag_millis), is_flooded: false };
            need.note_backlog(usage(400, cpu_millis), backlog);
            need.level(at(400))
        };
        assert_eq!(level_after(400, 4), Level::Nice);
        assert_eq!(level_after(400, 380), Level::Usual, "it is reading symbols");
        assert_eq!(level_after(100, 4), Level::Usual, "it has little to do");
    }

    #[test]
    fn a_flood_raises_the_level_before_anything_is_late() {
        let mut need = Need::new(usage(0, 0));
        need.note_backlog(usage(5, 5), Backlog { lag: Nanos::ZERO, is_flooded: true });
        assert_eq!(need.level(at(5)), Level::Nice);
    }
}
