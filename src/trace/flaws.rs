//! What is wrong with another tool's file as a whole, and the signs by which that is known.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::import::{Raw, RawKind};
use super::roamers::Roamers;
use crate::model::text::counted;
use crate::model::{Cpu, Nanos, Tid, Timestamp, WakeStage, Window};

/// A CPU usually has an event this soon after a thread is sent to it.
pub const REACTION_TIME: Nanos = Nanos::millis(1);

const UNKNOWN_MEANWHILE: &str = "a thread that may have been there is unknown";

/// The default is a file without flaws.
#[derive(Clone, Debug, Default)]
pub struct Flaws {
    /// Some CPU's events are missing before this time.
    incomplete_until: Timestamp,
    /// The last event of each CPU whose later ones are missing.
    early_ends: FxHashMap<Cpu, Timestamp>,
    /// The earliest of those.
    incomplete_after: Option<Timestamp>,
    /// The states in which threads leave their CPUs are not the real ones.
    pub has_false_states: bool,
    /// Kept only if some CPU is missing at some time.
    pub roamers: Roamers,
    /// The only threads that have all their events, if the file was filtered.
    followed: Option<FxHashSet<Tid>>,
    pub notices: Vec<String>,
}

impl Flaws {
    pub fn is_complete_at(&self, time: Timestamp) -> bool {
        time >= self.incomplete_until && self.incomplete_after.is_none_or(|after| time <= after)
    }

    pub fn has_ended(&self, cpu: Cpu, time: Timestamp) -> bool {
        self.early_ends.get(&cpu).is_some_and(|&end| time > end)
    }

    pub fn follows(&self, tid: Tid) -> bool {
        self.followed.as_ref().is_none_or(|followed| followed.contains(&tid))
    }

    pub fn follow_only(&mut self, threads: FxHashSet<Tid>) {
        let count = counted(threads.len() as u64, "thread");
        self.notices.push(format!(
            "This file was filtered for {count}; others appear only where they met one, and have \
             no times."
        ));
        self.followed = Some(threads);
    }

    /// For a file that says on how many CPUs it was recorded.
    pub fn check_cpu_count(&mut self, recorded: usize, online: usize) {
        if recorded < online {
            self.incomplete_until = Timestamp::MAX;
            self.notices.push(format!(
                "CPUs are missing: this file has {recorded} of {online}, so {UNKNOWN_MEANWHILE}. \
                 Record without -C, and give -C to the report."
            ));
        }
    }

    /// The idle task never blocks. Linux 4.14 to 4.19 say that it does, as they report every state
    /// as the next one.
    pub fn check_states(&mut self, events: impl Iterator<Item = Raw>) {
        let (mut blocked, mut runnable) = (0_u64, 0_u64);
        for raw in events.filter(|raw| raw.current.tid == Tid::IDLE) {
            match raw.kind {
                RawKind::Switch(state) if state.activity().is_queued() => runnable += 1,
                RawKind::Switch(_) => blocked += 1,
                _ => {}
            }
        }
        if blocked > runnable {
            self.has_false_states = true;
            self.notices.push(
                "This file's thread states are wrong: its idle task blocks, which is impossible. \
                 Every switch is read as a sleep, and a wait without a wake event is unknown."
                    .into(),
            );
        }
    }

    /// Finds the CPUs that begin late, end early or are absent. `events` is the whole file, sorted.
    /// `has_wrapped` is whether the file says that its oldest events were overwritten.
    pub fn check_cpus(&mut self, events: impl Iterator<Item = Raw> + Clone, has_wrapped: bool) {
        let gaps = CpuGaps::find(events.clone());
        let (absent, late): (Vec<Cpu>, Vec<Cpu>) =
            gaps.unseen_before_start.iter().partition(|cpu| !gaps.spans.contains_key(cpu));
        let last_start = gaps.spans.values().map(|span| span.start).max().unwrap_or_default();
        if has_wrapped || !late.is_empty() {
            self.incomplete_until = last_start;
            self.notices.push(format!(
                "Some CPUs begin later than others, as when ftrace overwrites its oldest events. \
                 Until {last_start}, {UNKNOWN_MEANWHILE}."
            ));
        }
        if !absent.is_empty() {
            self.incomplete_until = Timestamp::MAX;
            let cpus = listed(&absent);
            self.notices.push(format!(
                "CPUs are missing: this file has no event of {cpus}, so {UNKNOWN_MEANWHILE}."
            ));
        }
        let ends = gaps.unseen_after_end.iter().map(|&cpu| (cpu, gaps.spans[&cpu].end));
        self.early_ends = ends.collect();
        self.incomplete_after = self.early_ends.values().copied().min();
        if let Some(first_end) = self.incomplete_after {
            self.notices.push(format!(
                "Some CPUs end earlier than others, as when a buffer fills. \
                 After {first_end}, {UNKNOWN_MEANWHILE}."
            ));
        }
        if self.incomplete_until > Timestamp::default() || self.incomplete_after.is_some() {
            self.roamers = Roamers::among(events);
        }
    }
}

fn listed(cpus: &[Cpu]) -> String {
    match cpus {
        [cpu] => format!("CPU {cpu}"),
        _ => counted(cpus.len() as u64, "CPU"),
    }
}

/// The CPUs on which threads must have run at a time when the file has no event from there.
#[derive(Default)]
struct CpuGaps {
    /// From each CPU's first event to its last.
    spans: FxHashMap<Cpu, Window>,
    /// With those that have no event at all.
    unseen_before_start: BTreeSet<Cpu>,
    unseen_after_end: BTreeSet<Cpu>,
}

/// A thread was sent to a CPU at a time outside that CPU's span.
#[derive(Clone, Copy)]
struct Departure {
    cpu: Cpu,
    time: Timestamp,
}

impl CpuGaps {
    fn find(events: impl Iterator<Item = Raw> + Clone) -> Self {
        let mut gaps = Self::default();
        let mut end = Timestamp::default();
        for raw in events.clone() {
            end = raw.time;
            gaps.spans.entry(raw.cpu).or_insert(Window::new(raw.time, raw.time)).end = raw.time;
        }
        let mut departures: FxHashMap<Tid, Departure> = FxHashMap::default();
        let mut have_run: FxHashSet<Tid> = FxHashSet::default();
        for raw in events {
            // The CPU that the event says its subject comes from, and the one that it goes to.
            let (from, to) = match raw.kind {
                RawKind::Switch(_) => {
                    have_run.insert(raw.current.tid);
                    (None, raw.cpu)
                }
                RawKind::Wake(WakeStage::Waking, last_cpu, _) => (Some(last_cpu), last_cpu),
                RawKind::Wake(_, target, _) => (None, target),
                RawKind::Migration(from, to) => (Some(from), to),
                _ => continue,
            };
            let tid = raw.subject.tid;
            match (departures.remove(&tid), from) {
                (Some(departure), _) => gaps.check_return(departure, &raw),
                // The thread has got there unseen.
                (None, Some(from)) if have_run.contains(&tid) => gaps.note_unseen(from, raw.time),
                (None, _) => {}
            }
            if !gaps.is_within_span(to, raw.time) {
                departures.insert(tid, Departure { cpu: to, time: raw.time });
            }
        }
        for departure in departures.into_values() {
            if gaps.silence_after(departure, end) > REACTION_TIME {
                gaps.unseen_before_start.insert(departure.cpu);
            }
        }
        gaps
    }

    /// Judges a thread's next event after it was sent to a CPU.
    fn check_return(&mut self, departure: Departure, next: &Raw) {
        let span = self.spans.get(&departure.cpu);
        if span.is_some_and(|span| departure.time > span.end) {
            // A thread may starve behind one that causes no event, but is then not woken again.
            let is_woken = matches!(next.kind, RawKind::Wake(..));
            if is_woken && next.time - departure.time > REACTION_TIME {
                self.unseen_after_end.insert(departure.cpu);
            }
            return;
        }
        // A CPU that was only quiet begins by taking up the thread.
        let begins_cpu = next.cpu == departure.cpu && span.is_some_and(|it| it.start == next.time);
        if !begins_cpu && self.silence_after(departure, next.time) > REACTION_TIME {
            self.unseen_before_start.insert(departure.cpu);
        }
    }

    /// For how long a CPU that had not begun stayed without events, up to `until`.
    fn silence_after(&self, departure: Departure, until: Timestamp) -> Nanos {
        let start = self.spans.get(&departure.cpu).map_or(until, |span| span.start);
        start.min(until) - departure.time
    }

    /// Takes note that a thread has been on this CPU by this time.
    fn note_unseen(&mut self, cpu: Cpu, time: Timestamp) {
        if self.spans.get(&cpu).is_none_or(|span| time < span.start) {
            self.unseen_before_start.insert(cpu);
        }
    }

    fn is_within_span(&self, cpu: Cpu, time: Timestamp) -> bool {
        self.spans.get(&cpu).is_some_and(|span| (span.start..=span.end).contains(&time))
    }
}
