//! Finds out what the threads are doing after events were lost.
//!
//! Any thread may have had events among the lost, so a loss makes them all unknown until their next
//! switch. A deadlocked or starved thread has none. But the kernel's clock of a thread goes on while
//! a ring is full. So after a loss the feed lists the tasks again, and passes on what those clocks say.

use crate::account::Clock;
use crate::live::bpf::abi::PeekaSkel;
use crate::model::{Activity, Nanos, Recovery, Tid, Timestamp};

/// While losses go on, the tasks are listed at most this often,
const MIN_INTERVAL: Nanos = Nanos::millis(100);
/// and for at most this share of the time, as peeka is already behind.
const MAX_SHARE_OF_TIME: f64 = 0.1;

/// Tells when the tasks are to be listed again.
#[derive(Debug, Default)]
pub struct Schedule {
    /// The number of events that had been lost before the last listing.
    recovered_losses: u64,
    not_before: Timestamp,
}

impl Schedule {
    pub fn has_new_loss(&self, lost_events: u64) -> bool {
        lost_events > self.recovered_losses
    }

    pub fn is_due(&self, lost_events: u64, now: Timestamp) -> bool {
        self.has_new_loss(lost_events) && now >= self.not_before
    }

    pub fn note_listing(&mut self, lost_events: u64, began: Timestamp, ended: Timestamp) {
        self.recovered_losses = lost_events;
        self.not_before = began + MIN_INTERVAL.max((ended - began).scaled(1.0 / MAX_SHARE_OF_TIME));
    }
}

/// Whether the kernel keeps the time of each task's last switch. If not, a listing tells only what
/// a thread does from then on.
pub fn has_clocks(skeleton: &PeekaSkel<'_>) -> bool {
    skeleton.maps.rodata_data.is_some_and(|config| config.runs_clocks)
}

/// What a thread was doing at `listed_at`, by its clock. A listing that began then has found it in
/// the activity `listed`, and the clock was read after that. `None` if it has moved on meanwhile.
pub fn from_clock(
    tid: Tid,
    clock: &Clock,
    listed: Activity,
    listed_at: Timestamp,
) -> Option<Recovery> {
    let open = clock.open(listed_at);
    let is_queued = open.split < open.end;
    let (activity, since) =
        if is_queued { (open.second, open.split) } else { (open.first, open.start) };
    // A thread that has yet to run has had no switch.
    let starts_at_switch = open.whole && (open.is_wait || activity == Activity::Running);
    let is_as_listed = activity.is_blocked() == listed.is_blocked()
        && activity.is_queued() == listed.is_queued()
        && activity != Activity::Unknown;
    (is_as_listed && since < listed_at).then_some(Recovery {
        tid,
        activity,
        since,
        since_switch: starts_at_switch && since == open.start,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::account::Phase;

    const LISTED_AT: Timestamp = Timestamp(900);

    fn recovered(clock: &Clock, listed: Activity) -> Option<(Activity, Timestamp, bool)> {
        let recovery = from_clock(Tid(7), clock, listed, LISTED_AT)?;
        Some((recovery.activity, recovery.since, recovery.since_switch))
    }

    #[test]
    fn a_thread_is_recovered_from_its_last_switch_or_wakeup() {
        let unseen = Clock::new(Phase::Unseen, Timestamp(1), Activity::Sleep);
        assert_eq!(
            recovered(&unseen, Activity::Sleep),
            Some((Activity::Sleep, Timestamp(1), false))
        );

        let mut clock = Clock::new(Phase::Off, Timestamp(100), Activity::Io);
        assert_eq!(recovered(&clock, Activity::Io), Some((Activity::Io, Timestamp(100), true)));
        clock.wake(Timestamp(300), false);
        assert_eq!(
            recovered(&clock, Activity::Runnable),
            Some((Activity::Runnable, Timestamp(300), false))
        );
    }

    #[test]
    fn a_thread_that_moves_during_the_listing_is_left_to_its_events() {
        let asleep_since = |time| Clock::new(Phase::Off, Timestamp(time), Activity::Sleep);
        assert_eq!(recovered(&asleep_since(901), Activity::Sleep), None);
        assert_eq!(recovered(&asleep_since(100), Activity::Running), None);
    }

    #[test]
    fn a_slow_listing_is_repeated_seldom_and_only_after_another_loss() {
        let at = |millis| Timestamp(0) + Nanos::millis(millis);
        let mut schedule = Schedule::default();
        assert!(schedule.is_due(5, at(0)));
        schedule.note_listing(5, at(0), at(40));
        assert!(!schedule.is_due(9, at(390)));
        assert!(schedule.is_due(9, at(410)));
        assert!(!schedule.is_due(5, at(410)));
    }
}
