//! Finds what another tool's file cannot tell about a thread.
//!
//! Such a file may lack events without saying so: a virtual machine hides a switch, ftrace
//! overwrites one CPU's buffer sooner than another's, or perf records only some CPUs. Taken at its
//! word, it shows runs and delays that never happened. The audit follows where each thread is
//! supposed to be. When an event contradicts that, or the thread may have been where the file does
//! not look, the audit lists the thread as unknown, and every report drops its interval.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::flaws::{Flaws, REACTION_TIME};
use super::{Source, Summary};
use crate::model::{Activity, Cpu, Event, EventKind, Header, Migration, Nanos, State, Switch};
use crate::model::{Role, Tid, Timestamp, Wake, WakeStage};

/// No CPU stays idle for this long after a thread is woken onto it.
const LONGEST_IDLE_EXIT: Nanos = Nanos::millis(10);

/// Another tool's file, with the audit's listings among its events.
pub struct Audited<S> {
    source: S,
    audit: Audit,
    unaudited: Vec<Event>,
    /// Where the report ends, until the events have passed that time.
    report_end: Option<Timestamp>,
}

impl<S: Source> Audited<S> {
    pub fn new(source: S, flaws: Flaws, report_end: Timestamp) -> Self {
        let audit = Audit::new(flaws, source.header().start);
        Self { source, audit, unaudited: Vec::new(), report_end: Some(report_end) }
    }
}

impl<S: Source> Source for Audited<S> {
    fn header(&self) -> &Header {
        self.source.header()
    }

    fn read(&mut self, events: &mut Vec<Event>) -> Result<bool> {
        let more = self.source.read(&mut self.unaudited)?;
        for event in self.unaudited.drain(..) {
            if let Some(end) = self.report_end.take_if(|end| event.time > *end) {
                self.audit.close(end, events);
            }
            self.audit.pass(event, events);
        }
        if !more && let Some(end) = self.report_end.take() {
            self.audit.close(end.min(self.source.summary().end), events);
        }
        Ok(more)
    }

    fn summary(&self) -> Summary {
        let mut summary = self.source.summary();
        summary.notices.extend_from_slice(&self.audit.flaws.notices);
        summary
    }
}

/// Where a thread is, if the file lacks nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Running {
        cpu: Cpu,
        entry: Entry,
    },
    Queued {
        cpu: Cpu,
        since: Timestamp,
        /// The latest wake event, or `None` if the thread was preempted.
        woken_by: Option<WakeStage>,
    },
    Blocked {
        /// A sched_waking came before the switch-out, and cannot be the one that ends this wait.
        has_stale_waking: bool,
    },
    Unknown,
}

/// How a running thread came onto its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entry {
    Seen,
    BeforeTheFile,
    Missed,
}

#[derive(Debug)]
struct Followed {
    place: Place,
    /// The latest sched_waking since the switch-in cannot be one that overtakes the switch-out.
    has_stale_waking: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct CpuState {
    /// The task that its latest switch or wake event shows there.
    occupant: Option<Tid>,
    has_events: bool,
    has_switched: bool,
    last_went_idle: Option<Timestamp>,
}

struct Audit {
    flaws: Flaws,
    /// Some CPUs are missing at the start, so a thread's first event says nothing of its past.
    begins_incomplete: bool,
    /// The file has every CPU's events at this time.
    is_complete: bool,
    now: Timestamp,
    threads: FxHashMap<Tid, Followed>,
    cpus: Vec<CpuState>,
}

impl Audit {
    fn new(flaws: Flaws, start: Timestamp) -> Self {
        let is_complete = flaws.is_complete_at(start);
        let (threads, cpus) = Default::default();
        Self { flaws, begins_incomplete: !is_complete, is_complete, now: start, threads, cpus }
    }

    /// Appends the event, with the listings that it calls for.
    fn pass(&mut self, mut event: Event, events: &mut Vec<Event>) {
        self.now = event.time;
        if !self.is_complete && self.flaws.is_complete_at(self.now) {
            self.close(self.now, events);
        }
        self.is_complete = self.flaws.is_complete_at(self.now);
        if !self.is_complete {
            self.flaws.roamers.learn(&event);
        }
        let cpu = event.cpu;
        self.cpu(cpu).has_events = true;

        let mut unknown_afterwards = None;
        match &mut event.kind {
            EventKind::Switch(switch) => {
                if self.flaws.has_false_states {
                    switch.state =
                        if switch.prev == Tid::IDLE { State::Runnable } else { State::Sleeping };
                }
                self.switch_out(cpu, switch, events);
                self.switch_in(cpu, switch.next, events);
            }
            EventKind::Wake(wake) => {
                self.see_on_cpu(cpu, wake.current, events);
                if wake.tid.is_thread() && !self.wake(cpu, wake, events) {
                    unknown_afterwards = Some(wake.tid);
                }
            }
            EventKind::Migration(migration) => self.migrate(migration, events),
            EventKind::Thread(thread) if !self.flaws.follows(thread.tid) => {
                Arc::make_mut(thread).role = Role::Bystander;
            }
            _ => {}
        }
        events.push(event);
        if let Some(tid) = unknown_afterwards {
            self.list_as_unknown(tid, events);
        }
    }

    /// Lists the threads whose unfinished intervals the file does not vouch for.
    fn close(&mut self, time: Timestamp, events: &mut Vec<Event>) {
        self.now = self.now.max(time);
        let doubtful = self.threads.iter().filter(|(_, thread)| self.is_doubtful(thread.place));
        let mut tids: Vec<Tid> = doubtful.map(|(&tid, _)| tid).collect();
        tids.sort_unstable();
        for tid in tids {
            self.forget(tid, events);
        }
    }

    fn is_doubtful(&self, place: Place) -> bool {
        match place {
            Place::Running { cpu, .. } => !self.covers(cpu),
            // It may have gone on to a CPU that is missing.
            Place::Queued { .. } | Place::Blocked { .. } if !self.is_complete => true,
            Place::Queued { cpu, since, woken_by } => {
                let is_idle = self.state_of(cpu).occupant == Some(Tid::IDLE);
                is_idle && woken_by.is_some() && self.now - since > LONGEST_IDLE_EXIT
            }
            Place::Blocked { .. } => self.flaws.has_false_states,
            Place::Unknown => false,
        }
    }

    /// Takes note that an event shows this task on this CPU.
    fn see_on_cpu(&mut self, cpu: Cpu, tid: Tid, events: &mut Vec<Event>) {
        if tid == Tid::UNKNOWN {
            return;
        }
        let is_first_sight_of_cpu = self.state_of(cpu).occupant.is_none();
        self.displace_occupant(cpu, tid, events);
        if !tid.is_thread() {
            return;
        }
        let entry = match self.place_of(tid) {
            Some(Place::Running { cpu: known, .. }) if known == cpu => return,
            None if is_first_sight_of_cpu => Entry::BeforeTheFile,
            _ => {
                self.list_as_unknown(tid, events);
                Entry::Missed
            }
        };
        self.put(tid, Place::Running { cpu, entry });
    }

    /// Whoever else was thought to run there has left at an unknown time.
    fn displace_occupant(&mut self, cpu: Cpu, by: Tid, events: &mut Vec<Event>) {
        if let Some(occupant) = self.cpu(cpu).occupant.replace(by)
            && occupant != by
            && matches!(self.place_of(occupant), Some(Place::Running { cpu: known, .. }) if known == cpu)
        {
            self.forget(occupant, events);
        }
    }

    fn switch_out(&mut self, cpu: Cpu, switch: &Switch, events: &mut Vec<Event>) {
        let tid = switch.prev;
        let seems_to_wait =
            matches!(self.place_of(tid), Some(Place::Queued { .. } | Place::Blocked { .. }));
        if seems_to_wait && self.is_complete && self.state_of(cpu).has_switched {
            // The accounting sees for itself that a switch-in is missing, and keeps the sleep.
            self.displace_occupant(cpu, tid, events);
        } else {
            self.see_on_cpu(cpu, tid, events);
        }
        if switch.state.is_final() {
            self.threads.remove(&tid);
        } else if let Some(thread) = self.threads.get_mut(&tid) {
            let has_stale_waking = std::mem::take(&mut thread.has_stale_waking);
            thread.place = if switch.state.activity().is_queued() {
                Place::Queued { cpu, since: self.now, woken_by: None }
            } else {
                Place::Blocked { has_stale_waking }
            };
        }
    }

    fn switch_in(&mut self, cpu: Cpu, tid: Tid, events: &mut Vec<Event>) {
        let now = self.now;
        let state = self.cpu(cpu);
        state.occupant = Some(tid);
        state.has_switched = true;
        if tid == Tid::IDLE {
            state.last_went_idle = Some(now);
        }
        if !tid.is_thread() {
            return;
        }
        let is_wait_doubtful = match self.place_of(tid) {
            Some(Place::Queued { cpu: queue, since, woken_by }) if !self.is_complete => {
                // A CPU may still go idle while a wake is under way.
                let surely_queued = if woken_by.is_some() { since + REACTION_TIME } else { since };
                let was_taken = self.state_of(cpu).last_went_idle >= Some(surely_queued);
                was_taken || queue != cpu || self.flaws.roamers.contains(tid)
            }
            Some(Place::Blocked { has_stale_waking }) => {
                has_stale_waking || !self.is_complete || self.flaws.has_false_states
            }
            _ => false,
        };
        if is_wait_doubtful {
            self.list_as_unknown(tid, events);
        }
        let place = Place::Running { cpu, entry: Entry::Seen };
        self.threads.insert(tid, Followed { place, has_stale_waking: false });
    }

    /// Returns whether the reports may start a delay at this wake.
    fn wake(&mut self, waker_cpu: Cpu, wake: &Wake, events: &mut Vec<Event>) -> bool {
        let Wake { tid, stage, target_cpu, .. } = *wake;
        let mut since = self.now;
        match self.place_of(tid) {
            _ if stage == WakeStage::New => {}
            Some(Place::Running { cpu, entry }) => {
                if stage == WakeStage::Waking {
                    // Only a waking from another CPU can overtake the switch-out.
                    self.set_stale_waking(tid, entry != Entry::Seen || cpu == waker_cpu);
                }
                // Without its switch-in, the accounting takes the thread for one that waits.
                return entry == Entry::Seen || (entry == Entry::BeforeTheFile && cpu == waker_cpu);
            }
            Some(Place::Queued { since: queued_since, woken_by, .. }) => {
                let is_same_wake =
                    woken_by == Some(WakeStage::Waking) && stage == WakeStage::Wakeup;
                if self.is_complete || is_same_wake {
                    since = queued_since;
                } else {
                    // It has run and blocked on a CPU that is missing.
                    self.list_as_unknown(tid, events);
                }
            }
            None if self.begins_incomplete => self.list_as_unknown(tid, events),
            _ => {}
        }
        let is_covered = self.covers(target_cpu);
        let queued = Place::Queued { cpu: target_cpu, since, woken_by: Some(stage) };
        self.put(tid, if is_covered { queued } else { Place::Unknown });
        if stage == WakeStage::Waking {
            // This counts only if the thread leaves a CPU without having been seen to enter it.
            self.set_stale_waking(tid, true);
        }
        is_covered
    }

    fn migrate(&mut self, migration: &Migration, events: &mut Vec<Event>) {
        let Migration { tid, from, to, .. } = *migration;
        let is_covered = self.covers(from) && self.covers(to);
        // Reports may count the delay so far at a migration, so it must be judged by then.
        let is_trusted = is_covered && !self.flaws.roamers.contains(tid);
        match self.place_of(tid) {
            Some(Place::Queued { cpu, since, woken_by })
                if self.is_complete || (is_trusted && cpu == from) =>
            {
                self.put(tid, Place::Queued { cpu: to, since, woken_by });
            }
            Some(Place::Queued { .. }) => self.forget(tid, events),
            Some(Place::Blocked { .. }) if !is_covered => self.forget(tid, events),
            _ => {}
        }
    }

    /// Whether the file has this CPU's events now.
    fn covers(&self, cpu: Cpu) -> bool {
        self.is_complete || (self.state_of(cpu).has_events && !self.flaws.has_ended(cpu, self.now))
    }

    fn forget(&mut self, tid: Tid, events: &mut Vec<Event>) {
        self.list_as_unknown(tid, events);
        self.put(tid, Place::Unknown);
    }

    fn list_as_unknown(&self, tid: Tid, events: &mut Vec<Event>) {
        let kind = EventKind::Listed { tid, activity: Activity::Unknown };
        events.push(Event { time: self.now, cpu: Cpu::default(), kind });
    }

    fn place_of(&self, tid: Tid) -> Option<Place> {
        self.threads.get(&tid).map(|thread| thread.place)
    }

    fn put(&mut self, tid: Tid, place: Place) {
        self.threads.entry(tid).or_insert(Followed { place, has_stale_waking: false }).place =
            place;
    }

    fn set_stale_waking(&mut self, tid: Tid, is_stale: bool) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.has_stale_waking = is_stale;
        }
    }

    fn state_of(&self, cpu: Cpu) -> CpuState {
        self.cpus.get(index(cpu)).copied().unwrap_or_default()
    }

    fn cpu(&mut self, cpu: Cpu) -> &mut CpuState {
        if index(cpu) >= self.cpus.len() {
            self.cpus.resize(index(cpu) + 1, CpuState::default());
        }
        &mut self.cpus[index(cpu)]
    }
}

fn index(Cpu(number): Cpu) -> usize {
    number.into()
}
