//! Reads the totals in the table of bpf/slots.h, and frees the slots of tasks that have exited.

use std::sync::atomic::{Ordering, fence};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::distributions::Distributions;
use crate::account::{Interval, LISTING_LAG, Ledger};
use crate::live::bpf::abi::{self, PeekaSkel, types};
use crate::live::bpf::shared::{SharedArray, field};
use crate::live::events::identity::Describer;
use crate::model::{Activity, TimeSpent, Timestamp, Totals, Window};
use crate::model::{Batch, Cpu, Longest, Nanos, Per, Request, Role, Serial, Target, ThreadTotals};

/// What has been delivered for the task in a slot.
struct Delivered {
    serial: Serial,
    totals: Totals,
}

pub struct Table {
    slots: SharedArray<types::slot>,
    cpu_states: SharedArray<types::cpu_state>,
    distributions: Distributions,
    target: Target,
    /// `None` if no totals are wanted.
    ledger: Option<Ledger>,
    per: Option<Per>,
    delivered: FxHashMap<usize, Delivered>,
    serials: u64,
    /// Slices without a switch-in that the end of the capture has cut.
    unknown_at_end: u64,
    /// When the latest listing of tasks began.
    listed_at: Timestamp,
}

impl Table {
    pub fn map(skeleton: &PeekaSkel<'_>, request: &Request) -> Result<Self> {
        let cpu_states = SharedArray::map(&skeleton.maps.cpu_states)?;
        for cpu in 0..cpu_states.len() {
            let is_target = request.target.has_cpu(Cpu(cpu as u16));
            cpu_states.store(cpu, field!(types::cpu_state, is_target), is_target.into());
        }
        let totals = request.totals.as_ref();
        Ok(Self {
            slots: SharedArray::map(&skeleton.maps.slots)?,
            cpu_states,
            distributions: Distributions::new(skeleton)?,
            target: request.target.clone(),
            ledger: totals.map(|totals| Ledger { from: Timestamp(0), waits: totals.waits.clone() }),
            per: totals.and_then(|totals| Some(totals.distribution?.1)),
            delivered: FxHashMap::default(),
            serials: 0,
            unknown_at_end: 0,
            listed_at: Timestamp(0),
        })
    }

    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// The slot that a listing names; `None` for an untracked task, or one that has exited since.
    pub fn listed(&self, listing: &types::listing) -> Option<types::slot> {
        let index = listing.slot as usize;
        (index < self.slots.len()).then(|| self.slots.get(index)).filter(|slot| slot.task != 0)
    }

    /// Spares the kernel from introducing a task that we have introduced.
    pub fn mark_announced(&self, listing: &types::listing) {
        self.slots.store(listing.slot as usize, field!(types::slot, announced), 1);
    }

    pub fn unknown_slices(&self) -> u64 {
        let of = |cpu| self.cpu_states.load(cpu, field!(types::cpu_state, unknown_slices));
        self.unknown_at_end + (0..self.cpu_states.len()).map(of).sum::<u64>()
    }

    /// Corrects a listing begun at `time` for the threads that have left their CPUs since.
    pub fn update(&mut self, listings: &mut [types::listing], time: Timestamp) {
        self.listed_at = time;
        for listing in listings.iter_mut().filter(|listing| is_on_cpu(listing)) {
            let Some(types::slot { clock, .. }) = self.listed(listing) else { continue };
            let is_off = clock.phase == types::phase::PHASE_OFF.0 as u8;
            if is_off && Timestamp(clock.since) + LISTING_LAG >= time {
                listing.activity = clock.activity;
            }
        }
    }

    pub fn collect_carries(&mut self) -> Result<()> {
        if self.per.is_some() {
            self.distributions.collect_carries()?;
        }
        Ok(())
    }

    /// Delivers the totals of retired tasks, and frees their slots. Returns how many there were.
    pub fn harvest(
        &mut self,
        start: Timestamp,
        describer: &mut Describer,
        batch: &mut Batch,
    ) -> Result<u64> {
        let mut freed = 0;
        for index in 0..self.slots.len() {
            if self.tenancy(index) != types::tenancy::SLOT_RETIRED {
                continue;
            }
            fence(Ordering::Acquire);
            let slot = self.slots.get(index);
            self.deliver(index, Window::new(start, start), None, false, describer, batch)?;
            self.delivered.remove(&index);
            if self.per == Some(Per::Thread) {
                self.distributions.clear(index)?;
            }
            self.slots.set(index, types::slot { tenancy: slot.tenancy, ..Default::default() });
            fence(Ordering::Release);
            self.slots.store(
                index,
                field!(types::slot, tenancy),
                types::tenancy::SLOT_FREE.0 as u8,
            );
            freed += 1;
        }
        Ok(freed)
    }

    /// Delivers what every task and CPU has gained, with the intervals that are open at the end
    /// of `window`. With `again`, another call will follow.
    pub fn deliver_all(
        &mut self,
        window: Window,
        listings: &[types::listing],
        again: bool,
        describer: &mut Describer,
        batch: &mut Batch,
    ) -> Result<()> {
        if !again {
            let has_open_run =
                |slot: types::slot| slot.clock.phase == types::phase::PHASE_ON.0 as u8;
            let running = listings
                .iter()
                .filter(|it| is_on_cpu(it) || self.listed(it).is_some_and(has_open_run));
            let open = running.filter_map(|it| self.open(&self.listed(it)?, window, Some(it)));
            self.unknown_at_end = open.filter(|open| open.damaged).count() as u64;
        }
        if self.ledger.is_none() {
            return Ok(());
        }
        let listings: FxHashMap<_, _> =
            listings.iter().map(|listing| (listing.slot as usize, listing)).collect();
        for index in 0..self.slots.len() {
            if self.tenancy(index) != types::tenancy::SLOT_FREE {
                self.deliver(
                    index,
                    window,
                    listings.get(&index).copied(),
                    again,
                    describer,
                    batch,
                )?;
            }
        }
        if self.per == Some(Per::Cpu) {
            for cpu in 0..self.cpu_states.len() {
                let gained = self.distributions.take(cpu, again)?;
                self.cpu_states.store(cpu, field!(types::cpu_state, longest_taken), 1);
                batch.cpus.extend((gained.count > 0).then_some((Cpu(cpu as u16), gained)));
            }
        }
        Ok(())
    }

    fn tenancy(&self, index: usize) -> types::tenancy {
        types::tenancy(self.slots.load(index, field!(types::slot, tenancy)).into())
    }

    /// A target's interval that the end of `window` cuts.
    fn open(
        &self,
        slot: &types::slot,
        window: Window,
        listing: Option<&types::listing>,
    ) -> Option<Interval> {
        let on_target_cpu = listing
            .map_or(self.target.cpus.is_empty(), |listing| self.target.has_cpu(Cpu(listing.cpu)));
        let counts = on_target_cpu && abi::role(slot.role) == Role::Target;
        let clock = abi::clock(&slot.clock, window.start).filter(|_| counts)?;
        if listing.is_some_and(|it| !is_on_cpu(it)) && clock.was_running_at(self.listed_at) {
            // Its switch-out reached no tracer, so nobody knows when the run ended.
            return Some(clock.unknown(window.end));
        }
        Some(clock.open_as_listed(window.end, listing.is_some_and(is_on_cpu)))
    }

    fn deliver(
        &mut self,
        index: usize,
        window: Window,
        listing: Option<&types::listing>,
        again: bool,
        describer: &mut Describer,
        batch: &mut Batch,
    ) -> Result<()> {
        let Some(ledger) = &self.ledger else { return Ok(()) };
        let slot = self.slots.get(index);
        let mut all = totals_of(&slot.totals, window.start);
        if let Some(open) = self.open(&slot, window, listing) {
            ledger.add_open(&mut all, &open);
        }

        let mut delivered = self.delivered.remove(&index).unwrap_or_else(|| {
            self.serials += 1;
            Delivered { serial: Serial(self.serials), totals: Totals::default() }
        });
        let mut totals = all.since(&delivered.totals);
        if self.per == Some(Per::Thread) && slot.clock.phase != types::phase::PHASE_UNSEEN.0 as u8 {
            totals.distribution = self.distributions.take(index, again)?;
            self.slots.store(index, field!(types::slot, longest_taken), 1);
        }
        let serial = delivered.serial;
        if again {
            delivered.totals.merge(&Totals { distribution: Default::default(), ..totals.clone() });
            self.delivered.insert(index, delivered);
        }
        if totals != Totals::default() {
            batch.threads.push(ThreadTotals { serial, thread: describer.slot(&slot), totals });
        }
        Ok(())
    }
}

fn is_on_cpu(listing: &types::listing) -> bool {
    abi::activity(listing.activity) == Activity::Running
}

pub(super) fn totals_of(raw: &types::totals, start: Timestamp) -> Totals {
    let end = Timestamp(raw.clipped_delay_end);
    Totals {
        time: TimeSpent::from_fn(|activity| Nanos(raw.time[activity as usize])),
        wait: Nanos(raw.wait),
        voluntary: raw.voluntary,
        involuntary: raw.involuntary,
        clipped_delay: (end > start).then_some(Longest { length: end - start, end }),
        ..Totals::default()
    }
}
