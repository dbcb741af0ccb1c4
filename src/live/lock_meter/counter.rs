//! Counts the acquisitions in one process, on a thread of its own, since probes are slow to remove.

use std::mem::MaybeUninit;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::address_space::AddressSpace;
use super::budget::Budget;
use super::bursts::Bursts;
use super::held::Watch;
use super::probes::{HAS_QUICK_LINKS, ProbeCosts, Probes};
use super::sites::Site;
use crate::live::host::{self, targets};
use crate::model::{Acquisitions, Address, CountedKind, CountedLock, LockPlace, Nanos, Pid};
use crate::model::{Precision, SharedPlace, Target, Timestamp, Window};

const STEP: Nanos = Nanos::millis(5);
/// The process's map and its locks are looked at this often, and at every step in the beginning.
const LOOK_INTERVAL: Nanos = Nanos::millis(100);
/// This many of a process's locks are watched for how long they are held.
const MAX_WATCHED: usize = 64;
/// A process that is slowed by more than this share would have taken its locks far more often.
const LARGEST_SLOWDOWN: f64 = 0.5;

/// How counting in a process starts.
pub enum Start {
    /// The process runs, and the window is still to open.
    BeforeWindow,
    /// The process is about to execute a command, which is expected to have these sites.
    BeforeExec(Vec<Site>),
    /// The process has been running in the window.
    Late,
}

enum Order {
    /// The counter answers on this channel once it counts.
    Begin(Sender<()>),
    End(Timestamp),
}

#[derive(Default)]
pub struct Counts {
    pub locks: Vec<(CountedLock, Option<SharedPlace>)>,
    pub notices: Vec<String>,
}

pub struct Counter {
    orders: Sender<Order>,
    thread: JoinHandle<Result<Counts>>,
}

impl Counter {
    /// Unless it starts late, this returns once the probes are in or have failed.
    pub fn spawn(
        pid: Pid,
        start: Start,
        costs: ProbeCosts,
        watches: Sender<Option<Watch>>,
    ) -> Self {
        let (orders, received) = mpsc::channel();
        let (ready, is_ready) = mpsc::channel();
        let is_late = matches!(start, Start::Late);
        let thread = thread::spawn(move || {
            let mut storage = MaybeUninit::uninit();
            let probes = Probes::load(pid, &mut storage, costs)?;
            let mut counting = Counting::new(pid, probes, watches)?;
            match counting.start(start) {
                Err(_) if counting.has_process_exited() => return Ok(Counts::default()),
                started => started?,
            }
            _ = ready.send(());
            counting.run(&received)
        });
        if !is_late {
            _ = is_ready.recv();
        }
        Self { orders, thread }
    }

    pub fn begin(&self) {
        let (answer, answered) = mpsc::channel();
        if self.orders.send(Order::Begin(answer)).is_ok() {
            _ = answered.recv();
        }
    }

    pub fn end(&self, time: Timestamp) {
        _ = self.orders.send(Order::End(time));
    }

    pub fn finish(self) -> Result<Counts> {
        drop(self.orders);
        self.thread.join().expect("a counter does not panic")
    }
}

struct Counting<'a> {
    pid: Pid,
    probes: Probes<'a>,
    space: AddressSpace,
    watches: Sender<Option<Watch>>,
    sites: Vec<Site>,
    /// Some releases of these kinds may have come before their probe.
    late_kinds: Vec<CountedKind>,
    inside_global_lock: FxHashSet<Address>,
    budget: Budget,
    /// The budget has been charged with this much.
    paid: Nanos,
    /// The probes slowed the process so much that its usual rate is unknown.
    was_slowed: bool,
    /// The probes have been in since then.
    probed_since: Option<Timestamp>,
    /// This is `None` until the window opens.
    bursts: Option<Bursts>,
}

impl<'a> Counting<'a> {
    fn new(pid: Pid, probes: Probes<'a>, watches: Sender<Option<Watch>>) -> Result<Self> {
        Ok(Self {
            pid,
            probes,
            space: AddressSpace::new(pid)?,
            watches,
            sites: Vec::new(),
            late_kinds: Vec::new(),
            inside_global_lock: FxHashSet::default(),
            budget: Budget::default(),
            paid: Nanos::ZERO,
            was_slowed: false,
            probed_since: None,
            bursts: None,
        })
    }

    fn start(&mut self, start: Start) -> Result<()> {
        let is_window_open = !matches!(start, Start::BeforeWindow);
        let is_late = matches!(start, Start::Late);
        let present_sites = self.space.refresh().unwrap_or_default();
        self.sites = if let Start::BeforeExec(sites) = start { sites } else { present_sites };
        if is_late {
            self.late_kinds.extend(self.sites.iter().map(|site| site.kind));
        }
        self.put_probes_in()?;
        if is_window_open {
            self.open_window();
        }
        Ok(())
    }

    fn run(mut self, orders: &Receiver<Order>) -> Result<Counts> {
        let started = host::now();
        let mut last_step = started;
        let mut last_look = started;
        let end = loop {
            match orders.recv_timeout(STEP.into()) {
                Ok(Order::Begin(answer)) => {
                    self.open_window();
                    _ = answer.send(());
                }
                Ok(Order::End(time)) => break time,
                Err(RecvTimeoutError::Disconnected) => break host::now(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let now = host::now();
            let slowdown = self.pay_for(now - last_step);
            last_step = now;
            if self.probed_since.is_some() && self.budget.is_used_up() {
                self.was_slowed |= slowdown > LARGEST_SLOWDOWN;
                self.take_probes_out();
                if !*HAS_QUICK_LINKS {
                    // A perf event's breakpoint may stay after its program has stopped running.
                    last_step = host::now();
                    self.budget.spend(last_step - now, (last_step - now).scaled(slowdown));
                }
                continue;
            }

            let mut outcome = Ok(());
            if self.probed_since.is_none() && self.budget.allows_a_burst() {
                outcome = self.put_probes_in();
            } else if now - started < LOOK_INTERVAL || now - last_look >= LOOK_INTERVAL {
                last_look = now;
                outcome = self.look();
            }
            if (outcome.is_err() || last_look == now) && self.has_process_exited() {
                break now;
            }
            outcome?;
        };
        Ok(self.conclude(end))
    }

    /// Charges the budget with the latest hits, and returns the share of the time that they took.
    fn pay_for(&mut self, elapsed: Nanos) -> f64 {
        let cost = self.probes.spent() - self.paid;
        self.paid += cost;
        self.budget.spend(elapsed, cost);
        cost.share_of(elapsed).min(1.0)
    }

    fn has_process_exited(&self) -> bool {
        targets::has_exited(&Target { pids: vec![self.pid], ..Target::default() })
    }

    fn open_window(&mut self) {
        let now = host::now();
        self.bursts = Some(Bursts::new(now));
        if self.probed_since.is_some() {
            self.probed_since = Some(now);
            self.probes.set_counting(true);
        }
    }

    fn put_probes_in(&mut self) -> Result<()> {
        for site in &self.sites {
            self.probes.attach(site)?;
        }
        self.probed_since = Some(host::now());
        self.probes.set_counting(self.bursts.is_some());
        Ok(())
    }

    fn take_probes_out(&mut self) {
        self.probes.set_counting(false);
        let end = host::now();
        self.probes.detach_all();
        if let (Some(start), Some(bursts)) = (self.probed_since.take(), &mut self.bursts) {
            bursts.add(Window::new(start, end), self.probes.released());
        }
    }

    /// Probes what the process has loaded since the last look, and watches the locks that it uses.
    fn look(&mut self) -> Result<()> {
        for site in self.space.refresh().unwrap_or_default() {
            if self.sites.iter().any(|known| known.is_same(&site)) {
                continue;
            }
            if self.probed_since.is_some() {
                self.probes.attach(&site)?;
            }
            self.late_kinds.extend(self.bursts.is_some().then_some(site.kind));
            self.sites.push(site);
        }
        for lock in self.probes.released().take(MAX_WATCHED) {
            if self.space.is_in_global_lock(lock.address) {
                self.inside_global_lock.insert(lock.address);
            } else {
                let place = LockPlace { pid: self.pid, address: lock.futex };
                _ = self.watches.send(Some((place, lock.sign)));
            }
        }
        Ok(())
    }

    fn conclude(mut self, end: Timestamp) -> Counts {
        let was_probed_to_the_end = self.probed_since.is_some();
        self.take_probes_out();
        let mut counts = Counts { locks: Vec::new(), notices: self.notices() };
        let Some(mut bursts) = self.bursts.take() else { return counts };
        if !was_probed_to_the_end {
            bursts.extend_to(end);
        }
        for count in bursts.counts.values() {
            let lock = &count.released;
            if self.inside_global_lock.contains(&lock.address)
                || self.space.is_in_global_lock(lock.address)
            {
                continue;
            }
            let is_late = self.late_kinds.contains(&lock.kind);
            let precision = if is_late || self.was_slowed {
                Precision::AtLeast
            } else if bursts.has_gaps {
                Precision::Estimate
            } else {
                Precision::Exact
            };
            // Between bursts, locks are freed unseen.
            let of_earlier_locks = if bursts.has_gaps { 0 } else { lock.earlier_count };
            let counted = CountedLock {
                places: vec![LockPlace { pid: self.pid, address: lock.futex }],
                kind: lock.kind,
                sign: lock.sign,
                name: self.space.name_of(lock),
                acquisitions: Acquisitions { count: count.estimate.round() as u64, precision },
                of_earlier_locks,
            };
            counts.locks.push((counted, self.space.shared_place_of(lock.address)));
        }
        if bursts.has_gaps {
            counts.notices.push(
                "Locks were taken too often to count each time, so they were counted in bursts. \
                 One that is taken rarely may be missing."
                    .into(),
            );
        }
        counts
    }

    fn notices(&self) -> Vec<String> {
        let pid = self.pid;
        let mut notices = Vec::new();
        if self.sites.is_empty() && !self.has_process_exited() {
            notices.push(format!(
                "No acquisitions are counted in process {pid}, which has no symbol for \
                 pthread_mutex_unlock."
            ));
        }
        let uncounted = self.probes.uncounted();
        if uncounted > 0 {
            notices.push(format!(
                "Process {pid} has too many locks to count: {uncounted} acquisitions of the later \
                 ones are left out."
            ));
        }
        notices
    }
}
