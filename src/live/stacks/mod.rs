//! Delivers samples with named stacks, by way of two threads.
//!
//! One drains the kernel's rings, opens files and unwinds, which cannot wait. The other names,
//! which may take seconds for a large binary. Each batch says up to when it is complete, and the
//! feed holds its other events back to that time.

mod changes;
mod collector;
mod cpu_sampler;
mod cpus;
mod gaps;
mod hooks;
mod memory;
mod probes;
mod read_ahead;
mod ring;
mod runtimes;
mod sample;
mod target_cpus;
mod thread_readers;
mod watchers;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow, ensure};
use libbpf_rs::Link;
use rustc_hash::FxHashSet;

use self::collector::{Collector, SharedProcesses, WaitId, lock};
use self::cpus::CpuEvents;
use self::gaps::Gaps;
pub use self::hooks::configure;
use self::memory::Remote;
use self::probes::Probes;
use self::read_ahead::ReadAhead;
use self::ring::SampleRing;
use self::runtimes::RuntimePublisher;
use self::sample::Unwound;
pub use self::thread_readers::ThreadReaders;
use self::watchers::Watchers;
use super::bpf::abi::{self, PeekaSkel, types};
use super::host::now;
use super::pacing::courtesy::Courtesy;
use super::perf::pmu;
use crate::model::{Event, Nanos, OpenWaits, Pid, Request, Role, Tid, Timestamp};
use crate::runtimes::{Processes, detect};
use crate::symbols::{Notices, Symbolizer};

/// A wait's sample bears the time of its switch, and interrupts may run before it is taken.
const SETTLING: Nanos = Nanos::millis(20);
/// When the feed is this far behind, the kernel's ring is left to fill and count its losses.
const MAX_BACKLOG: Nanos = Nanos::millis(30_000);
/// Until how long after their collection the naming of samples gives way.
const NAMING_PAUSE: Nanos = Nanos::millis(50);

/// A time that only moves on.
struct Mark(AtomicU64);

impl Mark {
    fn get(&self) -> Timestamp {
        Timestamp(self.0.load(Ordering::Relaxed))
    }

    fn advance(&self, time: Timestamp) {
        self.0.fetch_max(time.0, Ordering::Relaxed);
    }
}

/// Samples, and the time up to which no more will come.
type Delivery<T> = (Vec<T>, Timestamp);

pub struct Stacks {
    _links: Vec<Link>,
    probes: Probes,
    /// Only a command's exit is the usual end of a capture.
    read_ahead: Option<ReadAhead>,
    processes: SharedProcesses,
    notices: Notices,
    gaps: Gaps,
    clock_interval: Option<Nanos>,
    /// Until the capture ends.
    collecting: Option<Collecting>,
    named: Receiver<Delivery<Event>>,
    pending: Vec<Event>,
    complete_until: Timestamp,
    released_until: Timestamp,
    /// Tells the collector's thread up to when the feed is done with its events.
    feed_done: Arc<Mark>,
    is_paused: Arc<AtomicBool>,
    /// The waits that were under way when those were last sampled.
    sampled_waits: FxHashSet<WaitId>,
}

struct Collecting {
    thread: JoinHandle<Collector>,
    to_symbolizer: Sender<Delivery<Unwound>>,
    /// Dropping it stops the thread.
    _running: Sender<()>,
}

impl Stacks {
    /// `slots` are of the threads that exist already.
    pub fn start(
        skeleton: &PeekaSkel<'_>,
        request: &Request,
        slots: impl Iterator<Item = types::slot>,
    ) -> Result<Self> {
        let notices = Notices::default();
        let processes = Arc::new(Mutex::new(Processes::new(notices.clone(), detect)?));
        let ring = SampleRing::map(skeleton)?;
        let targets: Vec<_> = slots.filter(|slot| abi::role(slot.role) == Role::Target).collect();
        let threads: Vec<_> = targets.iter().map(|slot| Tid(slot.tid)).collect();
        let cpus = CpuEvents::open(skeleton, request, &threads, notices.clone())?;
        let gaps = cpus.gaps();
        let links = hooks::attach(skeleton, &notices);
        if request.target.command {
            lock(&processes).follow(Pid::own(), Tid(Pid::own().0));
        }
        for slot in &targets {
            lock(&processes).follow(Pid(slot.identity.pid), Tid(slot.tid));
        }

        let (mut probes, to_probe) = Probes::new(notices.clone());
        let to_probe = request.events.collections.then_some(to_probe);
        let mut runtimes = RuntimePublisher::new(skeleton, to_probe, notices.clone())?;
        let is_paused = Arc::new(AtomicBool::new(false));
        let mut watchers = Watchers::new(request.events, Arc::clone(&is_paused));
        runtimes.publish(&mut lock(&processes), &mut watchers);
        for slot in &targets {
            watchers.add_target(Pid(slot.identity.pid), &lock(&processes));
        }
        probes.attach_new(skeleton);

        let shared = Arc::clone(&processes);
        let collector =
            Collector::new(ring, cpus, runtimes, watchers, shared, notices.clone(), request);
        let (unwound, named) = spawn_symbolizer(notices.clone(), request.gives_way)?;
        let feed_done = Arc::new(Mark(now().0.into()));
        let collecting =
            spawn_collector(collector, unwound, Arc::clone(&feed_done), request.gives_way)?;
        Ok(Self {
            _links: links,
            probes,
            read_ahead: request.target.command.then(ReadAhead::new),
            processes,
            notices,
            gaps,
            clock_interval: cpu_sampler::clock_interval(request),
            collecting: Some(collecting),
            named,
            pending: Vec::new(),
            complete_until: Timestamp(0),
            released_until: Timestamp(0),
            feed_done,
            is_paused,
            sampled_waits: FxHashSet::default(),
        })
    }

    /// In a pause, no runtime looks at its process.
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.store(is_paused, Ordering::Relaxed);
    }

    /// Probes the collectors of the runtimes that have appeared.
    pub fn probe_collectors(&mut self, skeleton: &PeekaSkel<'_>) {
        self.probes.attach_new(skeleton);
    }

    /// See [`ReadAhead`]. `list` runs `list_open_waits`.
    pub fn read_ahead(&mut self, list: impl Fn() -> Result<Vec<types::sample>>) -> Result<()> {
        let Some(read_ahead) = &mut self.read_ahead else { return Ok(()) };
        read_ahead.run_if_due(&self.processes, list)
    }

    /// The time up to which all samples are ready.
    pub fn complete_until(&mut self) -> Result<Timestamp> {
        self.feed_done.advance(self.released_until);
        while let Some(collecting) = &self.collecting {
            let received = self.named.try_recv();
            ensure!(!matches!(received, Err(TryRecvError::Disconnected)), "naming failed");
            ensure!(!collecting.thread.is_finished(), "unwinding failed");
            let Ok((events, until)) = received else { break };
            self.pending.extend(events);
            self.complete_until = self.complete_until.max(until);
        }
        Ok(self.complete_until)
    }

    /// The samples up to a time, in order.
    pub fn release(&mut self, until: Timestamp) -> Vec<Event> {
        let released = self.pending.extract_if(.., |event| event.time <= until);
        // Time never runs backwards, even for a sample that came too late.
        let mut samples: Vec<_> =
            released.map(|e| Event { time: e.time.max(self.released_until), ..e }).collect();
        samples.sort_by_key(|event| event.time);
        self.released_until = until;
        samples
    }

    /// Adds samples of the waits that are under way. They are ready once the present is.
    pub fn sample_open_waits(
        &mut self,
        which: OpenWaits,
        list: impl Fn() -> Result<Vec<types::sample>>,
    ) -> Result<()> {
        let Some(collecting) = &self.collecting else { return Ok(()) };
        let mut waiting = list()?;
        let earlier =
            std::mem::replace(&mut self.sampled_waits, waiting.iter().map(WaitId::of).collect());
        waiting.retain(|wait| which == OpenWaits::All || !earlier.contains(&WaitId::of(wait)));
        let waiting = collector::read_waiting(&self.processes, waiting, list)?;
        collecting.to_symbolizer.send((waiting, Timestamp(0))).map_err(|_| anyhow!("naming failed"))
    }

    /// Makes all samples ready, once the window is closed. `list` runs `list_open_waits`.
    pub fn finish(
        &mut self,
        end: Timestamp,
        list: impl Fn() -> Result<Vec<types::sample>>,
    ) -> Result<()> {
        let Some(Collecting { thread, to_symbolizer, _running }) = self.collecting.take() else {
            return Ok(());
        };
        drop(_running);
        let collector = thread.join().map_err(|_| anyhow!("unwinding failed"))?;
        let sent = to_symbolizer.send((collector.finish(end, list)?, Timestamp::MAX));
        drop(to_symbolizer);
        for (events, until) in self.named.iter() {
            self.pending.extend(events);
            self.complete_until = until;
        }
        ensure!(sent.is_ok() && self.complete_until == Timestamp::MAX, "naming failed");
        Ok(())
    }

    pub fn notices(&self) -> Vec<String> {
        // The kernel may lower its limit at any time, when samples take it too long.
        let throttling = self.clock_interval.and_then(pmu::throttling_notice);
        self.notices.list().into_iter().chain(self.gaps.notices()).chain(throttling).collect()
    }

    pub fn thread_readers(&self) -> ThreadReaders {
        ThreadReaders::new(Arc::clone(&self.processes))
    }

    /// The address of the GIL that an address is in, in the process of a live thread.
    pub fn gil_around(&self, pid: Pid, tid: Tid, address: u64) -> Option<u64> {
        lock(&self.processes).runtime_of(pid)?.global_lock_of(address, &Remote::new(tid))
    }

    /// The variable at an address in a process, as `name` or `name+offset`.
    pub fn variable(&self, pid: Pid, address: u64) -> Option<String> {
        // The symbols may have to be read first, so the lock is let go.
        let process = lock(&self.processes).follow(pid, Tid(pid.0)).cloned();
        process?.variable(address)
    }
}

fn spawn_collector(
    mut collector: Collector,
    out: Sender<Delivery<Unwound>>,
    feed_done: Arc<Mark>,
    gives_way: bool,
) -> Result<Collecting> {
    let ((running, stop), to_symbolizer) = (mpsc::channel(), out.clone());
    let thread = thread::Builder::new().name("peeka-unwind".into()).spawn(move || {
        let (mut until, mut pause) = (Timestamp(0), collector.pause());
        while stop.recv_timeout(pause.into()) == Err(RecvTimeoutError::Timeout) {
            if until - feed_done.get() > MAX_BACKLOG {
                pause = collector.pause();
                continue;
            }
            until = now();
            let mut courtesy = Courtesy::new(gives_way, collector.pause());
            let batch = collector.collect(until, &mut courtesy);
            if out.send((batch, until - SETTLING)).is_err() {
                break;
            }
            pause = collector.pause() - courtesy.spent();
            collector.sweep(feed_done.get());
        }
        collector
    })?;
    Ok(Collecting { thread, to_symbolizer, _running: running })
}

type SymbolizerEnds = (Sender<Delivery<Unwound>>, Receiver<Delivery<Event>>);

fn spawn_symbolizer(notices: Notices, gives_way: bool) -> Result<SymbolizerEnds> {
    let (unwound, input) = mpsc::channel::<Delivery<Unwound>>();
    let (output, named) = mpsc::channel();
    thread::Builder::new().name("peeka-names".into()).spawn(move || {
        let mut symbolizer = Symbolizer::new(&notices);
        input.into_iter().try_for_each(|(samples, until)| {
            // A symbolizer that has fallen behind has no pause left.
            let pause = NAMING_PAUSE - (now() - (until + SETTLING));
            let mut courtesy = Courtesy::new(gives_way, pause);
            let events = samples.into_iter().map(|sample| {
                courtesy.give_way();
                sample.name(&mut symbolizer)
            });
            output.send((events.collect(), until))
        })
    })?;
    Ok((unwound, named))
}
