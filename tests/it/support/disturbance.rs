//! What a virtual machine's host does to a capture, whatever peeka does.

use std::time::{Duration, Instant};

use procfs::{CurrentSI, KernelStats};
use serde_json::Value;

use super::in_guest;

const ATTEMPTS: usize = 4;
/// Two ticks of the counter of stolen time.
const NOTICEABLE: Duration = Duration::from_millis(20);

/// For a test in which every wait counts. Takes a report again if the host hid a switch, or took
/// the CPUs away for more than 2% of the time. The last attempt stands in any case.
pub fn undisturbed<T>(mut capture: impl FnMut() -> (Value, T)) -> (Value, T) {
    for _ in 1..if in_guest() { 1 } else { ATTEMPTS } {
        let (start, before) = (Instant::now(), stolen());
        let (report, rest) = capture();
        let was_robbed = stolen() - before >= NOTICEABLE.max(start.elapsed() / 50);
        if report["capture"]["unknown_slices"] == 0 && !was_robbed {
            return (report, rest);
        }
    }
    capture()
}

fn stolen() -> Duration {
    KernelStats::current().unwrap().total.steal_duration().unwrap_or_default()
}
