//! The questions that later stages ask of the timeline.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::ended::{ThreadLife, ThreadWait};
use super::lock::{Lock, LockId, Owner};
use super::pauses::Pause;
use super::site::SiteId;
use super::state::Timeline;
use super::thread::{RunSample, ThreadHistory, ThreadKey};
use super::wait::{BlockedOn, ThreadState, Wait};
use crate::account::Tracked;
use crate::model::{Cpu, Nanos, Pid, Priority, Thread, Tid, Timestamp, Window};

/// A lock is followed back through this many forks.
const MAX_ANCESTORS: usize = 16;

impl Timeline {
    /// A thread that is alive, or has exited lately.
    fn tracked(&self, tid: Tid) -> Option<&Tracked<ThreadHistory>> {
        self.threads.get(tid).or_else(|| self.ended.recently_exited(tid))
    }

    /// The thread that has this tid now, or had it last.
    pub fn find(&self, tid: Tid) -> Option<ThreadKey> {
        self.tracked(tid).map(ThreadKey::of)
    }

    /// As [`Self::find`], but with a stand-in for the idle task and for unknown threads.
    pub fn key_of(&self, tid: Tid) -> ThreadKey {
        self.find(tid).unwrap_or_else(|| ThreadKey::untracked(tid))
    }

    /// The thread under its latest name.
    pub fn latest(&self, key: &ThreadKey) -> Arc<Thread> {
        Arc::clone(self.tracked_as(key).map_or(&key.thread, |tracked| &tracked.thread))
    }

    pub fn priority_of(&self, key: &ThreadKey) -> Option<Priority> {
        self.tracked_as(key)?.data.priority
    }

    fn tracked_as(&self, key: &ThreadKey) -> Option<&Tracked<ThreadHistory>> {
        self.tracked(key.tid).filter(|tracked| tracked.serial == key.serial)
    }

    /// What a thread did in a window, as far as that is known.
    pub fn states_of(
        &self,
        tid: Tid,
        window: Window,
    ) -> impl Iterator<Item = (Window, ThreadState)> {
        let open = (self.threads.get(tid).into_iter())
            .flat_map(move |live| live.data.unrecorded(&live.clock.open(window.end), live.cpu))
            .map(move |(span, state)| (span.clip(window), state))
            .filter(|(span, _)| span.start < span.end);
        let past = (self.tracked(tid).into_iter())
            .flat_map(move |tracked| tracked.data.states.during(window))
            .map(|(span, state)| (span, state.clone()));
        open.chain(past)
    }

    /// The on-CPU samples of a thread that fell in a window.
    pub fn samples_of(&self, tid: Tid, window: Window) -> impl Iterator<Item = &RunSample> + Clone {
        self.tracked(tid).into_iter().flat_map(move |tracked| tracked.data.samples_in(window))
    }

    /// Whether the thread's stack has shown that this is where a runtime keeps it without work.
    pub fn is_runtime_at_rest(&self, tid: Tid, blocked_on: BlockedOn) -> bool {
        self.tracked(tid)
            .is_some_and(|tracked| tracked.data.runtime_idle_waits.contains(&blocked_on))
    }

    /// Each live thread that has blocked at a site with a stack, with one such site.
    pub fn anchors(&self) -> impl Iterator<Item = (&Thread, SiteId)> {
        self.threads
            .threads()
            .filter_map(|tracked| Some((&*tracked.thread, tracked.data.sites.anchor?)))
    }

    /// The live processes that a process has started.
    pub fn children_of(&self, parent: Pid) -> impl Iterator<Item = Pid> {
        let threads = self.threads.threads().map(|tracked| &tracked.thread);
        let leaders = threads.filter(|thread| thread.pid == Some(Pid(thread.tid.0)));
        leaders.filter(move |leader| leader.parent == Some(parent)).filter_map(|leader| leader.pid)
    }

    /// Whether a process was started by another, or by one of that one's descendants.
    pub fn descends_from(&self, pid: Pid, ancestor: Pid) -> bool {
        let parent_of = |pid: &Pid| self.tracked(Tid(pid.0))?.thread.parent;
        std::iter::successors(parent_of(&pid), parent_of)
            .take(MAX_ANCESTORS)
            .any(|pid| pid == ancestor)
    }

    /// The CPUs that have had an event, and those numbered below them.
    pub fn cpus(&self) -> impl Iterator<Item = Cpu> {
        (0..=u16::MAX).take(self.cpus.len()).map(Cpu)
    }

    /// Who ran on a CPU in a window, the idle task too, the latest first.
    pub fn runs_on(&self, cpu: Cpu, window: Window) -> impl Iterator<Item = (Window, ThreadKey)> {
        (self.cpus.get(usize::from(cpu.0)).into_iter())
            .flat_map(move |history| history.during(window))
            .map(|(span, tid)| (span, self.key_of(tid)))
    }

    /// How much of a window a process spent paused by its runtime.
    pub fn paused_time(&self, pid: Pid, window: Window) -> Nanos {
        self.pauses.get(&pid).map_or(Nanos::ZERO, |pauses| pauses.time_in(window))
    }

    /// The thread that a lock's memory names, if it can be the owner.
    pub fn owner_of(&self, lock: &Lock) -> Option<Owner> {
        let owner = lock.named_owner()?;
        let thread = &self.tracked(owner.tid)?.thread;
        let can_own = !thread.in_kernel && (!lock.is_private || thread.pid == lock.pid);
        can_own.then_some(owner)
    }

    /// The thread of an ancestor process that held a private lock when a fork copied it.
    pub fn inherited_from(&self, lock: &Lock) -> Option<Arc<Thread>> {
        let owner = lock.named_owner().filter(|_| lock.is_private)?;
        let thread = &self.tracked(owner.tid)?.thread;
        self.descends_from(lock.pid?, thread.pid?).then(|| Arc::clone(thread))
    }

    /// The owner that a C library's private lock names, if its process has no such thread.
    pub fn absent_owner_of(&self, lock: &Lock) -> Option<Tid> {
        let owner = lock.named_owner().filter(|_| lock.is_private && lock.caller.is_libc())?;
        let is_present =
            self.threads.get(owner.tid).is_some_and(|live| live.thread.pid == lock.pid);
        (!is_present).then_some(owner.tid)
    }

    /// The locks that some thread waits for now.
    pub fn awaited_locks(&self) -> FxHashSet<LockId> {
        self.threads.threads().flat_map(|tracked| tracked.data.awaited_locks()).collect()
    }

    /// The waits that are under way, as if they ended at `end`.
    pub fn open_waits(&self, end: Timestamp) -> impl Iterator<Item = ThreadWait> {
        let counted = self.threads.threads().filter(|tracked| self.ended.counts_cpu(tracked.cpu));
        counted.filter_map(move |tracked| {
            Some(ThreadWait { thread: ThreadKey::of(tracked), wait: open_wait(tracked, end)? })
        })
    }

    /// The threads that are not waiting for work, each with the start of its run or wait.
    pub fn steps_under_way(&self, now: Timestamp) -> impl Iterator<Item = (&Thread, Timestamp)> {
        self.threads.threads().filter_map(move |tracked| {
            let open = tracked.clock.open(now);
            let site =
                self.sites.get(tracked.data.wait.state.site).filter(|_| open.first.is_blocked());
            let is_idle = site.is_some_and(|site| site.purpose.is_idle());
            (!is_idle).then_some((&*tracked.thread, open.start))
        })
    }

    /// The pauses that are under way, as if they ended at `end`.
    pub fn open_pauses(&self, end: Timestamp) -> impl Iterator<Item = Pause> {
        let open = self.pauses.values().filter_map(|pauses| pauses.under_way.clone());
        open.map(move |pause| Pause { window: Window::new(pause.window.start, end), ..pause })
    }

    /// How each live thread has spent the window, up to `end`.
    pub fn live_thread_times(&self, end: Timestamp) -> impl Iterator<Item = ThreadLife> {
        self.threads.threads().map(move |tracked| {
            let mut time = tracked.data.time;
            for (part, state) in tracked.data.unrecorded(&tracked.open_at_end(end), tracked.cpu) {
                time[state.activity] += part.clip(self.ended.counted_on(tracked.cpu)).length();
            }
            ThreadLife { thread: ThreadKey::of(tracked), time, until: end }
        })
    }
}

/// The wait that a thread is in, as if it ended now.
pub(super) fn open_wait(tracked: &Tracked<ThreadHistory>, now: Timestamp) -> Option<Wait> {
    let interval = tracked.open_at_end(now);
    if !interval.first.is_blocked() && !interval.first.is_queued() {
        return None;
    }
    let mut wait = tracked.data.wait.clone().with_times(&interval, tracked.cpu);
    wait.clipped.end = true;
    Some(wait)
}
