//! The one place that decides why a thread waits, and whether that time is lost.
//!
//! The kernel tells a thread's state and the call that it is in, and the stage `homes` whether the
//! thread had work. Everything after this stage goes by the [`WaitReason`] that it is given here.

use super::lock_use::is_lock;
use super::report::ActivitySummary;
use super::timeline::{BlockedOn, Lock, LockId, Purpose, ThreadState, Timeline, Wait, WaitSite};
use crate::known_frames::{Intent, KernelCause, LockKind};
use crate::model::{Activity, Call, FileKind, Nanos, Tid};

/// A lock only hands out work if its holder awaits work for this share of the waiting.
const HOLDER_AWAITS_WORK: f64 = 0.8;

/// Each part of a wait has exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitReason {
    /// It wants a CPU, and others have it.
    RunQueue,
    /// It wants a CPU, and its cgroup is out of quota.
    Throttled,
    /// It wants something that another thread holds.
    Lock(LockId),
    /// Its language runtime has stopped it, to collect garbage.
    RuntimePause,
    Disk,
    /// The kernel holds it back until pages that it has dirtied are written.
    DirtyPages,
    /// It is in a page fault, or must free memory first.
    Memory,
    /// A signal, a tracer or a freezer holds it.
    Stopped,
    /// It has called vfork or posix_spawn, and its child has yet to call exec.
    Spawn,
    /// It is in any other uninterruptible wait.
    Kernel,
    /// In the middle of its work, it waits for another process or host.
    Peer,
    /// In the middle of its work, it waits for a slot, or for room in a queue.
    Pool,
    /// In the middle of its work, it waits for a thread to which it has handed some.
    Thread,
    /// In the middle of its work, it sleeps for a set time.
    Sleep,
    /// In the middle of its work, it waits for anything else.
    Other,
    /// It waits for work, or for something to end.
    Idle,
    /// It sleeps for a set time, and is not known to have work.
    Timer,
    /// It is parked alone, as both a pool's spare worker and a thread that awaits a result are.
    Parked,
    /// It reads, polls or waits on a condvar. That may be for its next job, or within this one.
    Unexplained,
}

impl WaitReason {
    /// Whether the thread is known to have had work to do.
    pub fn is_lost_time(self) -> bool {
        !matches!(self, Self::Idle | Self::Timer | Self::Parked | Self::Unexplained)
    }

    /// Whether the thread that ends such a wait has decided how long it lasts.
    pub fn depends_on_waker(self) -> bool {
        self.starts_a_chain() || matches!(self, Self::Spawn | Self::Idle)
    }

    /// Whether it is worth asking what held up the waker.
    pub fn starts_a_chain(self) -> bool {
        matches!(
            self,
            Self::Lock(_)
                | Self::Kernel
                | Self::Peer
                | Self::Pool
                | Self::Thread
                | Self::Other
                | Self::Parked
                | Self::Unexplained
        )
    }

    /// Whether a finding would say what the waker did. A lock keeps its own account of that.
    pub fn is_explained_by_waker(self) -> bool {
        matches!(
            self,
            Self::Peer
                | Self::Pool
                | Self::Stopped
                | Self::Spawn
                | Self::Parked
                | Self::Unexplained
        )
    }
}

/// Why a thread in this state is off the CPU. It is `None` if the thread runs, or may do so.
pub fn reason_for(timeline: &Timeline, tid: Tid, state: &ThreadState) -> Option<WaitReason> {
    match state.activity {
        Activity::Running | Activity::Unknown => None,
        Activity::Runnable | Activity::Throttled => Some(reason_for_delay(state.activity)),
        Activity::Sleep | Activity::Io | Activity::Uninterruptible => {
            let site = timeline.sites.get(state.site);
            Some(match reason_for_block(timeline, state.activity, state.blocked_on, site) {
                WaitReason::Parked | WaitReason::Unexplained
                    if timeline.is_runtime_at_rest(tid, state.blocked_on) =>
                {
                    WaitReason::Idle
                }
                reason => reason,
            })
        }
    }
}

/// Why a thread that is ready does not run.
pub fn reason_for_delay(queued_as: Activity) -> WaitReason {
    if queued_as == Activity::Throttled { WaitReason::Throttled } else { WaitReason::RunQueue }
}

/// Why threads block at a site.
pub fn reason_at(timeline: &Timeline, site: &WaitSite) -> WaitReason {
    let manner = site.manner;
    let blocked_on =
        BlockedOn { call: manner.call, lock: site.lock, object: None, cause: manner.cause };
    reason_for_block(timeline, manner.activity, blocked_on, Some(site))
}

fn reason_for_block(
    timeline: &Timeline,
    activity: Activity,
    blocked_on: BlockedOn,
    site: Option<&WaitSite>,
) -> WaitReason {
    let futex = timeline.locks.get(blocked_on.lock);
    let lock = futex.filter(|lock| is_lock(lock));
    match (blocked_on.cause, lock) {
        (Some(cause), _) if cause.is_stop() => return WaitReason::Stopped,
        (Some(KernelCause::DirtyPages), None) => return WaitReason::DirtyPages,
        (Some(_), None) => return WaitReason::Memory,
        _ if activity.is_disk(blocked_on.call) => return WaitReason::Disk,
        (_, Some(lock)) => return WaitReason::Lock(lock.id),
        _ if futex.is_some_and(|futex| futex.kind() == LockKind::Pause) => {
            return WaitReason::RuntimePause;
        }
        _ => {}
    }
    if activity == Activity::Uninterruptible {
        let is_spawn = blocked_on.call == Some(Call::Child);
        return if is_spawn { WaitReason::Spawn } else { WaitReason::Kernel };
    }
    match site {
        Some(site) if site.purpose == Purpose::Working => reason_within_work(site, futex),
        Some(site) if site.purpose == Purpose::Idle => WaitReason::Idle,
        _ => reason_by_call(blocked_on.call, futex),
    }
}

fn reason_within_work(site: &WaitSite, futex: Option<&Lock>) -> WaitReason {
    let has_peer =
        site.manner.file.is_some_and(FileKind::has_peer) || site.usage.ended_by_answer > 0;
    let wants_slot =
        site.path.intents.last().is_some_and(|&(_, intent)| intent == Intent::AwaitsResource);
    match site.manner.call {
        Some(Call::Child | Call::Connect | Call::Write) => WaitReason::Peer,
        _ if has_peer => WaitReason::Peer,
        _ if site.is_waking_others => WaitReason::Other,
        // A wait for a slot may time out each time, if none comes free.
        _ if site.is_timer() && !(futex.is_some() && wants_slot) => WaitReason::Sleep,
        Some(Call::Futex) => {
            // A worker that was free to take the request at once is only slow.
            let is_for_one = site.follows_request()
                && site.usage.ended_by_fellow == 0
                && !futex.is_some_and(|futex| futex.usage.has_several_waiters());
            let is_join = futex
                .is_some_and(|futex| matches!(futex.kind(), LockKind::Join | LockKind::Barrier));
            if is_for_one || is_join { WaitReason::Thread } else { WaitReason::Pool }
        }
        _ => WaitReason::Other,
    }
}

/// It is for a wait whose site does not say whether the thread has work.
fn reason_by_call(call: Option<Call>, futex: Option<&Lock>) -> WaitReason {
    match (call, futex) {
        (Some(Call::Sleep), _) => WaitReason::Timer,
        (Some(Call::Child | Call::Signal | Call::Accept), _) => WaitReason::Idle,
        // A condvar or semaphore that several threads await is a pool's.
        (_, Some(futex)) if futex.kind() == LockKind::Join || futex.usage.has_several_waiters() => {
            WaitReason::Idle
        }
        (_, Some(futex)) if futex.kind() == LockKind::Park => WaitReason::Parked,
        _ => WaitReason::Unexplained,
    }
}

/// How much of a wait's blocked time has the reason [`WaitReason::RuntimePause`]. A collector keeps
/// its interpreter's global lock, so those who want that wait for the pause too.
pub fn time_in_runtime_pause(timeline: &Timeline, wait: &Wait) -> Nanos {
    let lock = timeline.locks.get(wait.state.blocked_on.lock);
    if lock.is_some_and(|lock| lock.kind() == LockKind::Pause) {
        return wait.blocked;
    }
    match lock.filter(|lock| lock.kind().is_taken_in_turns()).and_then(|lock| lock.pid) {
        Some(pid) => timeline.paused_time(pid, wait.blocked_window()).min(wait.blocked),
        None => Nanos::ZERO,
    }
}

/// The time for which a wait kept its thread from work. A delay for a CPU always does.
pub fn lost_time(wait: &Wait, blocked_for: Option<WaitReason>) -> Nanos {
    let is_lost = blocked_for.is_some_and(WaitReason::is_lost_time);
    wait.queued_window().length() + if is_lost { wait.blocked } else { Nanos::ZERO }
}

/// Whether a lock only decides who takes the next connection or job, going by what its holders did.
pub fn only_hands_out_work(
    timeline: &Timeline,
    lock: &Lock,
    holders_did: &[ActivitySummary],
    waiting: Nanos,
) -> bool {
    let awaits_work = |did: &&ActivitySummary| match did.blocked_in.call {
        Some(Call::Accept) => true,
        // A database's session keeps its locks while it awaits its client, and that is a fault.
        Some(Call::Read | Call::Poll) if lock.kind() != LockKind::Custom => {
            let is_there = |site: &&WaitSite| site.stack.is_some() && site.stack == did.stack;
            timeline.sites.all().filter(is_there).any(may_await_any_job)
        }
        _ => false,
    };
    let awaiting_work: Nanos = holders_did.iter().filter(awaits_work).map(|did| did.time).sum();
    awaiting_work.share_of(waiting) >= HOLDER_AWAITS_WORK
}

/// A wait for one client, for an answer or for a timer is for something else. One that never ends may be stuck.
fn may_await_any_job(site: &WaitSite) -> bool {
    site.purpose != Purpose::Working
        && site.manner.file != Some(FileKind::Accepted)
        && (site.usage.ended_by_thread > 0 || site.awaits_clients())
        && !site.follows_request()
}
