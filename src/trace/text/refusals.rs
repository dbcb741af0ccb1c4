//! Recognises the texts from which no time can be trusted.
//!
//! On each CPU, the task that a switch lets in is the one that leaves at the next. A few breaks in
//! that chain are events that went missing. The way in which a text breaks it tells what else is wrong.

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::Tid;
use crate::trace::import::{PER_TASK_REMEDY, Raw, RawKind};

/// Fewer breaks than this are no pattern.
const FEWEST_BREAKS: usize = 3;
/// Nor are breaks at fewer than one in this many switches.
const SWITCHES_PER_BREAK: usize = 10;

fn switches(events: &[Raw]) -> impl Iterator<Item = &Raw> {
    events.iter().filter(|raw| matches!(raw.kind, RawKind::Switch(_)))
}

/// For each break, the task that entered a CPU and was not the next to leave it.
fn breaks(events: &[Raw]) -> impl Iterator<Item = Tid> {
    let mut occupants = FxHashMap::default();
    switches(events).filter_map(move |raw| {
        let expected = occupants.insert(raw.cpu, raw.subject.tid)?;
        (expected != raw.current.tid).then_some(expected)
    })
}

pub fn count_breaks(events: &[Raw]) -> usize {
    breaks(events).count()
}

fn is_pattern(breaks: usize, events: &[Raw]) -> bool {
    breaks >= FEWEST_BREAKS.max(switches(events).count() / SWITCHES_PER_BREAK)
}

/// Times that are not a clock's scramble events that were in order as they were written.
pub fn check_times(sorted: &[Raw], breaks_as_written: usize) -> Result<()> {
    let added_breaks = count_breaks(sorted).saturating_sub(breaks_as_written);
    ensure!(
        !is_pattern(added_breaks, sorted),
        "its times contradict the order of its events, as when they are the differences that \
         `perf script --deltatime` prints; give one trace, with the times of its clock"
    );
    Ok(())
}

/// A switch belongs to the task that leaves. So where only some tasks are followed, the others enter
/// CPUs and never leave them, and the idle task is one of those.
pub fn check_all_tasks(sorted: &[Raw]) -> Result<()> {
    let leavers: FxHashSet<Tid> = switches(sorted).map(|raw| raw.current.tid).collect();
    if leavers.contains(&Tid::IDLE) {
        return Ok(());
    }
    let never_leaving = breaks(sorted).filter(|tid| !leavers.contains(tid)).count();
    ensure!(
        !is_pattern(never_leaving, sorted),
        "this trace follows only some tasks, {PER_TASK_REMEDY}"
    );
    Ok(())
}
