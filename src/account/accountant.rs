//! Computes from an event stream the slices and totals that a report asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Interval, Ledger, Observer, Tracked, Tracker};
use crate::model::{Batch, Cpu, Distribution, Event, EventKind, Metric, Nanos, Per, Ready};
use crate::model::{Request, Slice, SliceFilter, Switch, Target, ThreadTotals, Timestamp, Totals};

#[derive(Debug, Default)]
struct Account {
    totals: Totals,
    /// Of the slice that is under way.
    wait: Option<Nanos>,
    delay: Option<Nanos>,
}

#[derive(Debug)]
struct Books {
    ledger: Ledger,
    target: Target,
    wants_totals: bool,
    distribution: Option<(Metric, Per)>,
    slices: Option<SliceFilter>,
    cpus: BTreeMap<Cpu, Distribution>,
    unknown_slices: u64,
}

#[derive(Debug)]
pub struct Accountant {
    tracker: Tracker<Account>,
    books: Books,
}

impl Accountant {
    /// The events begin at `start`; those before `from` only set the scene.
    pub fn new(request: &Request, ready: Option<Ready>, start: Timestamp, from: Timestamp) -> Self {
        let totals = request.totals.as_ref();
        let waits = totals.map_or(Nanos::ZERO..=Nanos::MAX, |totals| totals.waits.clone());
        let books = Books {
            ledger: Ledger { from, waits },
            target: request.target.clone(),
            wants_totals: totals.is_some(),
            distribution: totals.and_then(|totals| totals.distribution),
            slices: request.slices,
            cpus: BTreeMap::new(),
            unknown_slices: 0,
        };
        Self { tracker: Tracker::new(start, ready), books }
    }

    /// Appends the slice that the event ends, and the totals of a thread that it retires.
    #[inline]
    pub fn apply(&mut self, event: &Event, batch: &mut Batch) {
        self.tracker.apply(event, &mut Entry { books: &mut self.books, batch });
    }

    /// Delivers all totals up to `now`, and returns the number of unknown slices among them.
    pub fn checkpoint(&mut self, now: Timestamp, batch: &mut Batch) -> u64 {
        let books = &mut self.books;
        for tracked in self.tracker.threads_mut() {
            if books.counts(tracked, now) {
                let open = tracked.open_at_end(now);
                books.unknown_slices += u64::from(open.damaged);
                books.ledger.add_open(&mut tracked.data.totals, &open);
            }
            books.deliver(tracked, batch);
        }
        books.ledger.from = books.ledger.from.max(now);
        batch.cpus.extend(std::mem::take(&mut books.cpus));
        std::mem::take(&mut books.unknown_slices)
    }
}

impl Books {
    fn counts(&self, tracked: &Tracked<Account>, now: Timestamp) -> bool {
        tracked.thread.is_target() && now >= self.ledger.from && self.target.has_cpu(tracked.cpu)
    }

    fn record(&mut self, tracked: &mut Tracked<Account>, interval: &Interval) {
        self.ledger.add(&mut tracked.data.totals, interval);
        let Some((metric, per)) = self.distribution else { return };
        let length = match metric {
            Metric::Delay => interval.delay(),
            Metric::Wait => interval.wait(),
            Metric::Run => interval.run(),
        };
        match (length, per) {
            (None, _) => {}
            (Some(length), Per::Thread) => {
                tracked.data.totals.distribution.record(length, interval.end)
            }
            (Some(length), Per::Cpu) => {
                self.cpus.entry(tracked.cpu).or_default().record(length, interval.end)
            }
        }
    }

    fn deliver(&self, tracked: &mut Tracked<Account>, batch: &mut Batch) {
        let totals = std::mem::take(&mut tracked.data.totals);
        if self.wants_totals && totals != Totals::default() {
            let thread = Arc::clone(&tracked.thread);
            batch.threads.push(ThreadTotals { serial: tracked.serial, thread, totals });
        }
    }
}

/// The books, open for one event.
struct Entry<'a> {
    books: &'a mut Books,
    batch: &'a mut Batch,
}

impl Observer<Account> for Entry<'_> {
    fn switched_in(&mut self, tracked: &mut Tracked<Account>, wait: &Interval) {
        (tracked.data.wait, tracked.data.delay) = (wait.wait(), wait.delay());
        if self.books.wants_totals && self.books.counts(tracked, wait.end) {
            self.books.record(tracked, wait);
        }
    }

    fn switched_out(&mut self, tracked: &mut Tracked<Account>, run: &Interval, switch: &Switch) {
        if !self.books.counts(tracked, run.end) {
            return;
        }
        self.books.unknown_slices += u64::from(tracked.damaged);
        if self.books.wants_totals {
            self.books.record(tracked, run);
            let involuntary = switch.state.activity().is_queued();
            tracked.data.totals.involuntary += u64::from(involuntary);
            tracked.data.totals.voluntary += u64::from(!involuntary);
        }
        if let Some(filter) = self.books.slices {
            let slice = Slice {
                tid: switch.prev,
                priority: switch.prev_priority,
                state: switch.state,
                next: switch.next,
                wait: run.run().and(tracked.data.wait),
                delay: run.run().and(tracked.data.delay),
                run: run.run(),
            };
            if filter.passes(&slice) {
                let events = &mut self.batch.events;
                Event::append(events, run.end, tracked.cpu, || EventKind::Slice(slice));
            }
        }
    }

    fn skipped(&mut self, tracked: &mut Tracked<Account>, gap: &Interval) {
        tracked.data.wait = None;
        tracked.data.delay = None;
        if self.books.counts(tracked, gap.end) {
            self.books.unknown_slices += 1;
            self.books.ledger.add(&mut tracked.data.totals, gap);
        }
    }

    fn retired(&mut self, mut tracked: Tracked<Account>) {
        self.books.deliver(&mut tracked, self.batch);
    }
}
