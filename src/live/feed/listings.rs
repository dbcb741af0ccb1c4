//! Turns listings of the tasks into events: at the edges of a capture, and after a gap in it.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::programs::{Admit, Programs};
use super::{LiveFeed, recovery};
use crate::live::bpf::abi::{self, types};
use crate::live::events::{calls, files};
use crate::live::host::now;
use crate::live::inspect::LongWait;
use crate::live::totals::table::Table;
use crate::model::{Activity, Cpu, Event, EventKind, Recovery, Role, Thread, Tid, Timestamp};

impl LiveFeed {
    /// Corrects a listing just taken for the threads that have moved on since the start.
    pub(super) fn backdate(&mut self, listings: &mut [types::listing]) {
        if !self.streams {
            return;
        }
        let fullness = self.rings.poll(&mut self.describer);
        self.review_pressure(fullness);
        let ran: FxHashSet<Tid> = self.rings.first_to_leave(&mut self.describer).collect();
        // Such a thread was woken before the start, and perhaps after the listing before this one.
        let mut waited = self.rings.first_seen_entering(&mut self.describer);
        if !self.header.contents.wakeups {
            waited.clear();
        }
        let is_queued = |activity| abi::activity(activity).is_queued();
        for listing in listings {
            let Some(slot) = self.table.listed(listing) else { continue };
            let tid = Tid(slot.tid);
            // The kernel's clock kept an earlier listing, if a wake or a switch came before this one.
            // It keeps none of a thread that was blocked then.
            let kept = slot.clock.listed;
            listing.activity = match abi::activity(kept) {
                _ if ran.contains(&tid) => types::activity::ACTIVITY_RUNNING.0 as u8,
                _ if is_queued(kept) => kept,
                _ if waited.contains(&tid) => types::activity::ACTIVITY_RUNNABLE.0 as u8,
                _ if !is_queued(listing.activity) => continue,
                Activity::Unknown => types::activity::ACTIVITY_SLEEP.0 as u8,
                _ => kept,
            };
            listing.call.number = types::call_number::NO_CALL.0 as u16;
        }
    }

    /// The events that tell of the traced threads in a listing.
    pub(super) fn introduce(&mut self, listings: &[types::listing], time: Timestamp) -> Vec<Event> {
        let mut events = Vec::new();
        let streams = self.streams;
        for listing in listings.iter().filter(|_| streams) {
            let Some(slot) = self.table.listed(listing) else { continue };
            if abi::role(slot.role) != Role::Bystander {
                self.table.mark_announced(listing);
                let listed = EventKind::Listed {
                    tid: Tid(slot.tid),
                    activity: abi::activity(listing.activity),
                };
                let thread = self.describer.slot(&slot);
                events.extend(self.tell_of(thread, listed, listing, time));
            }
        }
        events
    }

    /// The events that describe a listed thread, its state, and the call that it is blocked in.
    fn tell_of(
        &mut self,
        thread: Arc<Thread>,
        state: EventKind,
        listing: &types::listing,
        time: Timestamp,
    ) -> impl Iterator<Item = Event> + use<> {
        let gil_around = |at| self.stacks.as_ref()?.gil_around(thread.pid?, thread.tid, at);
        let mut blocking = calls::listed(&thread, listing, gil_around);
        if let (Some(blocking), Some(runtimes)) = (&mut blocking, &mut self.describer.runtimes) {
            runtimes.explain_present(blocking);
        }
        let blocking = blocking.map(EventKind::Blocking);
        let name = (listing.has_name != 0 && blocking.is_some())
            .then(|| EventKind::FileName(Arc::new(files::name(thread.tid, &listing.name))));
        let cpu = Cpu(listing.cpu);
        let kinds = [EventKind::Thread(thread), state].into_iter().chain(name).chain(blocking);
        kinds.map(move |kind| Event { time, cpu, kind })
    }

    /// Lists the tasks again, if events have been lost.
    pub(super) fn recover_from_loss(&mut self) -> Result<()> {
        let lost_events = self.rings.lost_events();
        let listed_at = now();
        if self.header.contents.switches && self.recoveries.is_due(lost_events, listed_at) {
            self.recover_all(listed_at)?;
            self.recoveries.note_listing(lost_events, listed_at, now());
        }
        Ok(())
    }

    /// Stops the events and the samples until [`Self::resume`]. The totals go on.
    pub fn pause(&mut self) {
        self.set_paused(true);
    }

    /// Lets the events come again, and tells what each thread is doing.
    pub fn resume(&mut self) -> Result<()> {
        self.set_paused(false);
        self.recover_all(now())
    }

    /// Each end of a pause is marked as a loss, after which no thread's state is known.
    fn set_paused(&mut self, is_paused: bool) {
        self.programs.set_paused(is_paused);
        self.stacks.iter().for_each(|stacks| stacks.set_paused(is_paused));
        let time = now();
        let gap = |cpu| Event { time, cpu, kind: EventKind::Loss { events: 0, until: time } };
        self.rings.add_others((0..self.header.cpus.unwrap_or(1)).map(Cpu).map(gap));
    }

    fn recover_all(&mut self, listed_at: Timestamp) -> Result<()> {
        let listings = self.programs.list_tasks(Admit::Nobody)?;
        let events = self.recover(&listings, listed_at, listed_at);
        self.rings.add_others(events);
        Ok(())
    }

    /// The events at `time` that recover the traced threads of a listing begun at `listed_at`.
    pub(super) fn recover(
        &mut self,
        listings: &[types::listing],
        listed_at: Timestamp,
        time: Timestamp,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        for listing in listings {
            let Some(slot) = self.table.listed(listing) else { continue };
            if abi::role(slot.role) == Role::Bystander {
                continue;
            }
            let tid = Tid(slot.tid);
            let activity = abi::activity(listing.activity);
            let found = if recovery::has_clocks(self.programs.skeleton()) {
                abi::clock(&slot.clock, self.header.start)
                    .and_then(|clock| recovery::from_clock(tid, &clock, activity, listed_at))
            } else {
                Some(Recovery { tid, activity, since: listed_at, since_switch: false })
            };
            if let Some(found) = found {
                let thread = self.describer.slot(&slot);
                events.extend(self.tell_of(thread, EventKind::Recovery(found), listing, time));
            }
        }
        events
    }

    /// Looks up who is behind the waits of a listing that have lasted long, for events at `time`.
    pub(super) fn inspect(&mut self, listings: &[types::listing], time: Timestamp) -> Vec<Event> {
        let Some(inspector) = &mut self.inspector else { return Vec::new() };
        let start = self.header.start;
        let waits = listings.iter().filter_map(|listing| {
            let slot = self.table.listed(listing)?;
            let open = abi::clock(&slot.clock, start)?.open(time);
            LongWait::of(&slot, listing, open.split - open.start)
        });
        inspector.explain(waits.collect(), self.futexes.target_processes(), time)
    }

    /// Lets the next listing see the files of the targets that are in a poll or select now.
    pub(super) fn refresh_watch_lists(&mut self) -> Result<()> {
        if self.header.contents.calls {
            let listings = self.programs.list_tasks(Admit::Nobody)?;
            copy_watch_lists(&self.programs, &self.table, &listings);
        }
        Ok(())
    }
}

pub(super) fn copy_watch_lists(programs: &Programs, table: &Table, listings: &[types::listing]) {
    for listing in listings {
        if let Some(slot) = table.listed(listing) {
            programs.copy_watch_list(Tid(slot.tid), listing);
        }
    }
}
