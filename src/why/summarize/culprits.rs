//! Tells whether any of a lock's holders is to blame for the waiting.

use crate::model::Nanos;
use crate::why::report::ThreadShare;
use crate::why::stats::Estimate;
use crate::why::timeline::Lock;

/// A culprit causes at least this share of the waiting.
const CULPRIT_SHARE: f64 = 0.2;
/// It also causes this many times as much waiting as it suffers.
const CULPRIT_RATIO: f64 = 3.0;
/// Unless the culprits together cause this share, there are none.
const ALL_CULPRITS_SHARE: f64 = 0.6;

pub struct Culprits {
    pub culprits: Vec<ThreadShare>,
    /// There are none only because too few waits were examined.
    pub is_undecided: bool,
}

pub fn culprits_among(
    lock: &Lock,
    holders: &[ThreadShare],
    waiters: &[ThreadShare],
    examined: Estimate,
) -> Culprits {
    let suspects = holders_that_stand_out(lock, holders, waiters);
    let looks_caused = total_share(&suspects) >= ALL_CULPRITS_SHARE;
    let culprits = beyond_chance(suspects, examined);
    Culprits { is_undecided: looks_caused && culprits.is_empty(), culprits }
}

fn holders_that_stand_out(
    lock: &Lock,
    holders: &[ThreadShare],
    waiters: &[ThreadShare],
) -> Vec<ThreadShare> {
    let gains = |holder: &ThreadShare| {
        let as_waiter = waiters.iter().find(|waiter| waiter.serial == holder.serial);
        let suffered = as_waiter.map_or(Nanos::ZERO, |waiter| waiter.time);
        // Whoever computes in its turn causes the others' waiting, however it fares itself.
        lock.kind().is_taken_in_turns() || holder.time >= suffered.scaled(CULPRIT_RATIO)
    };
    holders
        .iter()
        .filter(|holder| holder.share >= CULPRIT_SHARE && gains(holder))
        .cloned()
        .collect()
}

/// Keeps the suspects whose shares clear the thresholds by more than the luck of the draw.
fn beyond_chance(mut suspects: Vec<ThreadShare>, examined: Estimate) -> Vec<ThreadShare> {
    suspects.retain(|suspect| examined.proves(suspect.share, CULPRIT_SHARE));
    if !examined.proves(total_share(&suspects), ALL_CULPRITS_SHARE) {
        suspects.clear();
    }
    suspects
}

fn total_share(threads: &[ThreadShare]) -> f64 {
    threads.iter().map(|thread| thread.share).sum()
}
