//! Why threads wait: the analysis behind `locks` and `why`. docs/why.md states its rules.
//!
//! The [`World`] follows the events and keeps a bounded history of each thread, CPU and lock.
//! When a wait ends, the [`Books`] look back over it and add its time to its causes. A report
//! settles the open waits in a copy of the books, and draws the findings from that.

mod actor;
mod books;
mod causes;
mod contention;
mod deadlock;
mod estimate;
mod explain;
mod findings;
mod heat;
mod heaviest;
mod history;
mod locks;
mod pace;
mod parties;
mod primitives;
mod python;
mod samples;
#[cfg(test)]
pub mod scenes;
#[cfg(test)]
mod tests;
mod world;

use std::cmp::Reverse;
use std::sync::Arc;

use self::actor::Who;
use self::books::Books;
pub use self::contention::{Contended, Deadlock};
pub use self::explain::{Explanation, Path, Pick};
pub use self::findings::{Cause, Finding};
pub use self::heat::Heat;
pub use self::parties::{Block, Conduct, Party};
pub use self::primitives::Primitive;
pub use self::python::Pauses;
use self::world::World;
use crate::model::{
    Contents, Event, Header, Nanos, Pid, Request, Target, Thread, Tid, TimeSpent, Timestamp,
    TotalsRequest, Window,
};

/// Past this many locks, the half with the least waiting is forgotten.
const LOCKS: usize = 32_768;
/// Past this many threads that have exited, the shorter-lived half is.
const EXITED: usize = 4096;

/// What a report is about.
#[derive(Clone, Debug, Default)]
pub struct Focus {
    pub target: Target,
    /// Of the targets, only these; empty for all. The others are there to be compared with.
    pub tids: Vec<Tid>,
    /// The process of the peeka that is tracing.
    pub own: Option<Pid>,
    pub pick: Pick,
    /// Stacks keep a Python interpreter's own frames.
    pub native: bool,
}

impl Focus {
    /// Widens listed threads to their processes: only targets have locks and stacks, and a
    /// thread's lock is usually held in its process. A file has whatever it has, and so has no
    /// `process_of`.
    pub fn on(mut target: Target, process_of: Option<fn(Tid) -> Option<Pid>>) -> Self {
        let look_up = |process_of| target.tids.iter().copied().map(process_of).collect();
        let processes: Option<Vec<Pid>> = process_of.map_or(Some(Vec::new()), look_up);
        let mut tids = Vec::new();
        if let Some(processes) = processes.filter(|_| target.pids.is_empty()) {
            (tids, target.pids) = (std::mem::take(&mut target.tids), processes);
        }
        Self { target, tids, ..Self::default() }
    }

    /// What the analysis needs of a source.
    pub fn request(&self) -> Request {
        Request {
            target: self.target.clone(),
            totals: Some(TotalsRequest::with(None)),
            events: Contents::default().with_scheduling().with_causes(),
            context: true,
            cgroups: true,
            gives_way: true,
            ..Request::default()
        }
    }

    /// Kernel threads wait for a living, so they count only when asked for.
    fn covers(&self, thread: &Thread) -> bool {
        thread.is_target() && (self.is_named() || !thread.in_kernel) && !self.is_own(thread)
    }

    /// Of the threads that it covers.
    fn shows(&self, thread: &Thread) -> bool {
        self.tids.is_empty() || self.tids.contains(&thread.tid)
    }

    /// As against a whole machine or cgroup.
    fn is_named(&self) -> bool {
        self.target.lists_ids() || self.target.comm.is_some() || !self.tids.is_empty()
    }

    fn is_own(&self, thread: &Thread) -> bool {
        self.own.is_some() && thread.pid == self.own
    }
}

#[derive(Debug)]
pub struct Report {
    pub window: Window,
    /// Those that lose the most time first.
    pub threads: Vec<(Arc<Thread>, TimeSpent)>,
    /// Signals too, the longest waited for first.
    pub locks: Vec<Arc<Contended>>,
    pub deadlocks: Vec<Arc<Deadlock>>,
    /// The worst first.
    pub findings: Vec<Finding>,
    pub explanations: Vec<Arc<Explanation>>,
    pub heat: Heat,
    /// What the capture cannot tell, one sentence each.
    pub notices: Vec<String>,
}

#[derive(Debug)]
pub struct Waits {
    focus: Focus,
    header: Header,
    world: World,
    books: Books,
    now: Timestamp,
    lock_limit: usize,
    forgotten_threads: usize,
}

impl Waits {
    pub fn new(header: &Header, focus: Focus) -> Self {
        Self {
            world: World::new(header, &focus.target, focus.native),
            books: Books::new(header.start, &focus),
            header: header.clone(),
            now: header.start,
            lock_limit: LOCKS,
            forgotten_threads: 0,
            focus,
        }
    }

    pub fn add(&mut self, events: &[Event]) {
        for event in events {
            if event.time > self.now {
                self.now = event.time;
                self.settle();
            }
            self.world.apply(event);
        }
    }

    fn settle(&mut self) {
        while let Some((who, wait)) = self.world.log.ended.pop() {
            if self.focus.covers(&who.0) {
                self.books.settle(&self.world, &who, wait);
            }
        }
        let exited = &mut self.world.log.exited;
        if exited.len() > EXITED {
            exited.sort_by_key(|(_, time)| Reverse(time.total()));
            for (who, _) in exited.drain(EXITED / 2..) {
                self.books.threads.remove(&who);
                self.forgotten_threads += 1;
            }
        }
        if self.world.locks.count() > self.lock_limit {
            let in_use = self.world.tracker.threads().flat_map(|tracked| tracked.data.locks());
            let kept = self.books.forget_locks(LOCKS / 2, in_use.collect());
            self.world.locks.retain(|id| kept.contains(&id));
            self.lock_limit = kept.len() + LOCKS / 2;
        }
    }

    /// Everything from the start to `end`, which the events must have reached. More may follow.
    pub fn report(&self, end: Timestamp) -> Report {
        let (world, mut books) = (&self.world, self.books.clone());
        let mut waits = world.log.ended.clone();
        let mut times = world.log.exited.clone();
        for tracked in world.tracker.threads().filter(|tracked| self.focus.covers(&tracked.thread))
        {
            let (who, mut time) = (Who::of(tracked), tracked.data.time);
            if self.focus.target.has_cpu(tracked.cpu) {
                waits.extend(World::open_wait(tracked, end).map(|wait| (who.clone(), wait)));
                for (part, doing) in tracked.data.unrecorded(&tracked.open_at_end(end), tracked.cpu)
                {
                    time[doing.activity] += part.length();
                }
            }
            times.push((who, time));
        }
        for (who, wait) in waits.into_iter().filter(|(who, _)| self.focus.covers(&who.0)) {
            books.settle(world, &who, wait);
        }
        books.close(world);
        times.retain(|(who, time)| self.focus.covers(&who.0) && time.total() > Nanos::ZERO);

        let window = Window::new(self.header.start, end);
        let mut locks = contention::rank(world, std::mem::take(&mut books.locks));
        let cycles = deadlock::cycles(world, end);
        let mut deadlocks: Vec<_> = cycles
            .iter()
            .filter_map(|cycle| Deadlock::new(world, cycle, &locks))
            .map(Arc::new)
            .collect();
        let evidence = findings::Evidence {
            world,
            focus: &self.focus,
            window,
            books: &books.threads,
            times: times.iter().cloned().collect(),
            locks: &locks,
            deadlocks: &deadlocks,
        };
        let findings = evidence.findings();
        let is_shown =
            |lock: &Contended| lock.waiters.iter().any(|party| self.focus.shows(&party.thread));
        deadlocks.retain(|deadlock| deadlock.steps.iter().any(|(_, lock)| is_shown(lock)));
        locks.retain(|lock| is_shown(lock));
        times.retain(|(who, _)| self.focus.shows(&who.0));

        let lost = findings::losses(&findings);
        times.sort_by_key(|(who, time)| {
            (
                Reverse(lost.get(&who.1).copied()),
                time[crate::model::Activity::Sleep].share_of(time.total()).to_bits(),
                who.id(),
            )
        });
        let threads = times.into_iter().map(|(who, time)| (who.0, time)).collect();
        let notices = self.notices(books.forgotten);
        Report {
            window,
            threads,
            locks,
            deadlocks,
            findings,
            explanations: books.explainer.picked,
            heat: books.heat,
            notices,
        }
    }

    fn notices(&self, forgotten: Nanos) -> Vec<String> {
        let contents = &self.header.contents;
        let mut notices = Vec::new();
        if !contents.calls {
            notices.push(
                "This file has no locks or stacks; `peeka sched record -g` saves them.".into(),
            );
        }
        if !contents.exact_states {
            notices.push(
                "It tells neither disk waits from other D states, nor quotas from busy CPUs."
                    .into(),
            );
        }
        if forgotten > Nanos::ZERO {
            notices.push(format!("Past {LOCKS} locks, the least waited for were dropped, with {forgotten} of waiting."));
        }
        if self.forgotten_threads > 0 {
            notices.push(format!(
                "{} short-lived threads were dropped, apart from their waits on locks.",
                self.forgotten_threads
            ));
        }
        notices
    }
}
