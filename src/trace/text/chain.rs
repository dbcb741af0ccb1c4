//! Tells from its switches how a text was filtered, and whether its times can be trusted.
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

/// One task entered a CPU, and another was the next to leave it.
struct Break {
    entered: Tid,
    left: Tid,
}

fn breaks(events: &[Raw]) -> impl Iterator<Item = Break> {
    let mut occupants = FxHashMap::default();
    switches(events).filter_map(move |raw| {
        let entered = occupants.insert(raw.cpu, raw.subject.tid)?;
        let left = raw.current.tid;
        (entered != left).then_some(Break { entered, left })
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

/// The threads for which a text was filtered, as by grep or `sched script --pid`, if it was. Each
/// switch is then to or from one of them, and the chain breaks only at the others.
pub fn followed_threads(sorted: &[Raw]) -> Option<FxHashSet<Tid>> {
    if count_breaks(sorted) < FEWEST_BREAKS {
        return None;
    }
    let others: FxHashSet<Tid> = breaks(sorted).flat_map(|it| [it.entered, it.left]).collect();
    let may_be_followed = |tid: Tid| tid.is_thread() && !others.contains(&tid);
    // Another thread may be spared breaks by chance, so only those that a switch needs are taken.
    let mut followed = FxHashSet::default();
    for raw in switches(sorted) {
        let (prev, next) = (raw.current.tid, raw.subject.tid);
        match (may_be_followed(prev), may_be_followed(next)) {
            (false, false) => return None,
            (true, false) => followed.insert(prev),
            (false, true) => followed.insert(next),
            (true, true) => continue,
        };
    }
    let mut only_among_themselves = Vec::new();
    for raw in switches(sorted) {
        let tids = [raw.current.tid, raw.subject.tid];
        if !tids.iter().any(|tid| followed.contains(tid)) {
            only_among_themselves.extend(tids);
        }
    }
    followed.extend(only_among_themselves);
    Some(followed)
}

/// A switch belongs to the task that leaves. So where only some tasks are followed, the others enter
/// CPUs and never leave them, and the idle task is one of those.
pub fn check_all_tasks(sorted: &[Raw]) -> Result<()> {
    let leavers: FxHashSet<Tid> = switches(sorted).map(|raw| raw.current.tid).collect();
    if leavers.contains(&Tid::IDLE) {
        return Ok(());
    }
    let never_leaving = breaks(sorted).filter(|it| !leavers.contains(&it.entered)).count();
    ensure!(
        !is_pattern(never_leaving, sorted),
        "this trace follows only some tasks, {PER_TASK_REMEDY}"
    );
    Ok(())
}
