//! Tells from its switches how a trace was filtered, and whether its times can be trusted.
//!
//! On each CPU, the task that a switch lets in is the one that leaves at the next. A few breaks in
//! that chain are events that went missing. The way in which a trace breaks it tells what else is
//! wrong.

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Cpu, Tid};
use crate::trace::import::{PER_TASK_REMEDY, Raw, RawKind};

/// Fewer breaks than this are no pattern.
const FEWEST_BREAKS: usize = 3;
/// Nor are breaks at fewer than one in this many switches.
const SWITCHES_PER_BREAK: usize = 10;

fn is_switch(raw: &Raw) -> bool {
    matches!(raw.kind, RawKind::Switch(_))
}

/// One task entered a CPU, and another was the next to leave it.
struct Break {
    entered: Tid,
    left: Tid,
}

#[derive(Default)]
pub struct BreakCounter {
    occupants: FxHashMap<Cpu, Tid>,
    switches: usize,
    breaks: usize,
}

impl BreakCounter {
    pub fn add(&mut self, raw: &Raw) {
        if is_switch(raw) {
            self.add_switch(raw);
        }
    }

    fn add_switch(&mut self, raw: &Raw) -> Option<Break> {
        self.switches += 1;
        let entered = self.occupants.insert(raw.cpu, raw.subject.tid)?;
        let left = raw.current.tid;
        // After a loss, Perfetto does not tell who leaves.
        if entered == left || left == Tid::UNKNOWN {
            return None;
        }
        self.breaks += 1;
        Some(Break { entered, left })
    }

    fn is_pattern(&self, breaks: usize) -> bool {
        breaks >= FEWEST_BREAKS.max(self.switches / SWITCHES_PER_BREAK)
    }
}

/// Refuses a trace that cannot be used. Returns the threads for which it was filtered, if it was.
pub fn check(
    sorted: impl Iterator<Item = Raw> + Clone,
    as_written: &BreakCounter,
) -> Result<Option<FxHashSet<Tid>>> {
    let switches = sorted.filter(is_switch);
    let mut counter = BreakCounter::default();
    let mut at_breaks = FxHashSet::default();
    let mut breaks_after_entering: FxHashMap<Tid, usize> = FxHashMap::default();
    let mut leavers = FxHashSet::default();
    for raw in switches.clone() {
        leavers.insert(raw.current.tid);
        if let Some(Break { entered, left }) = counter.add_switch(&raw) {
            at_breaks.extend([entered, left]);
            *breaks_after_entering.entry(entered).or_default() += 1;
        }
    }

    // Times that are not a clock's scramble events that were in order as they were written.
    ensure!(
        !counter.is_pattern(counter.breaks.saturating_sub(as_written.breaks)),
        "its times contradict the order of its events, as when they are the differences that \
         `perf script --deltatime` prints; give one trace, with the times of its clock"
    );
    if counter.breaks >= FEWEST_BREAKS
        && let Some(followed) = followed_threads(switches, &at_breaks)
    {
        return Ok(Some(followed));
    }

    // A switch belongs to the task that leaves. So where only some tasks are followed, the others
    // enter CPUs and never leave them, and the idle task is one of those.
    breaks_after_entering.retain(|tid, _| !leavers.contains(tid));
    ensure!(
        leavers.contains(&Tid::IDLE) || !counter.is_pattern(breaks_after_entering.values().sum()),
        "this trace follows only some tasks, {PER_TASK_REMEDY}"
    );
    Ok(None)
}

/// The threads for which a trace was filtered, as by grep or `sched script --pid`, if it was. Each
/// switch is then to or from one of them, and the chain breaks only at the others.
fn followed_threads(
    switches: impl Iterator<Item = Raw> + Clone,
    at_breaks: &FxHashSet<Tid>,
) -> Option<FxHashSet<Tid>> {
    let may_be_followed = |tid: Tid| tid.is_thread() && !at_breaks.contains(&tid);
    // Another thread may be spared breaks by chance, so only those that a switch needs are taken.
    let mut followed = FxHashSet::default();
    for raw in switches.clone() {
        let (prev, next) = (raw.current.tid, raw.subject.tid);
        match (may_be_followed(prev), may_be_followed(next)) {
            (false, false) => return None,
            (true, false) => followed.insert(prev),
            (false, true) => followed.insert(next),
            (true, true) => continue,
        };
    }
    let mut only_among_themselves = FxHashSet::default();
    for raw in switches {
        let tids = [raw.current.tid, raw.subject.tid];
        if !tids.iter().any(|tid| followed.contains(tid)) {
            only_among_themselves.extend(tids);
        }
    }
    followed.extend(only_among_themselves);
    Some(followed)
}
