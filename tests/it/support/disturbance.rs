//! What a virtual machine's host does to a capture, whatever peeka does.

use std::time::{Duration, Instant};

use procfs::{CurrentSI, KernelStats};
use serde_json::Value;

use super::in_guest;

/// A host may hide a switch from four in ten captures of a dozen sleeping processes.
const ATTEMPTS: usize = 7;
/// Two ticks of the counter of stolen time.
const NOTICEABLE: Duration = Duration::from_millis(20);
/// A hidden switch spoils one wait, and those that tests plant last about this long.
const HIDDEN_SWITCH: Duration = Duration::from_millis(100);

/// For a test in which every wait counts. Takes a report again if the host hid a switch, or took
/// the CPUs away for more than 2% of the time. Failing that, the least disturbed attempt stands.
pub fn undisturbed<T>(mut capture: impl FnMut() -> (Value, T)) -> (Value, T) {
    let mut disturbed = Vec::new();
    for _ in 0..if in_guest() { 1 } else { ATTEMPTS } {
        let (start, before) = (Instant::now(), stolen());
        let attempt = capture();
        let robbed_of = stolen() - before;
        let hidden = attempt.0["capture"]["unknown_slices"].as_u64().unwrap();
        if hidden == 0 && robbed_of < NOTICEABLE.max(start.elapsed() / 50) {
            return attempt;
        }
        disturbed.push((robbed_of + HIDDEN_SWITCH * u32::try_from(hidden).unwrap(), attempt));
    }
    disturbed.into_iter().min_by_key(|(harm, _)| *harm).unwrap().1
}

fn stolen() -> Duration {
    KernelStats::current().unwrap().total.steal_duration().unwrap_or_default()
}
