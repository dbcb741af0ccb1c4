//! The waits that are still under way where a report or a file ends.

use rustc_hash::FxHashMap;

use crate::model::{Event, EventKind, Timestamp};

/// The samples of the waits that outlast the `late` events, drawn out to `end`.
pub fn still_open(samples: Vec<Event>, late: &[Event], end: Timestamp) -> Vec<Event> {
    let resumed: FxHashMap<_, _> = (late.iter())
        .filter_map(|event| match &event.kind {
            EventKind::Switch(switch) => Some((switch.next, event.time)),
            _ => None,
        })
        .collect();
    let still_open = samples.into_iter().filter_map(|mut event| {
        let EventKind::WaitSample(sample) = &mut event.kind else { return None };
        let sampled = std::mem::replace(&mut event.time, end);
        sample.prolong(end - sampled);
        resumed.get(&sample.tid).is_none_or(|&time| time < sampled).then_some(event)
    });
    still_open.collect()
}
