//! The one place that decides why a thread waits, and whether that time is lost.
//!
//! The kernel tells only a thread's state and the call that it is in. A futex may be a lock that
//! holds the thread up, or the place where it waits for work. Everything after this stage goes by
//! the [`WaitReason`] that it is given here.

use super::report::ActivitySummary;
use super::timeline::{Lock, LockId, ThreadState, Timeline, Wait};
use crate::known_frames::LockKind;
use crate::model::{Activity, Call, FutexOperation, Nanos, Tid};

/// A semaphore or a bare futex is judged once it has woken a waiter this often.
const WAKES_TO_JUDGE: u64 = 4;
/// It is a lock if one in this many of those wakes came from the waiter that was woken last.
const WAKES_PER_PASSING_ON: u64 = 4;
/// A lock only hands out work if its holder awaits a connection for this share of the waiting.
const HOLDER_ACCEPTS: f64 = 0.8;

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
    /// It has called vfork or posix_spawn, and its child has yet to call exec.
    Spawn,
    /// It is in any other uninterruptible wait.
    Kernel,
    /// It asked to sleep for a set time.
    Sleep,
    /// It waits for work, or for something to end.
    Idle,
    /// It is parked alone, as both a pool's spare worker and a thread that awaits a result are.
    Parked,
    /// It reads, polls or waits on a condvar. That may be for its next job, or within this one.
    Unexplained,
}

impl WaitReason {
    /// Whether the thread is known to have had work to do.
    pub fn is_lost_time(self) -> bool {
        !matches!(self, Self::Sleep | Self::Idle | Self::Parked | Self::Unexplained)
    }

    /// Whether the thread that ends such a wait has decided how long it lasts.
    pub fn depends_on_waker(self) -> bool {
        matches!(
            self,
            Self::Lock(_)
                | Self::Spawn
                | Self::Kernel
                | Self::Idle
                | Self::Parked
                | Self::Unexplained
        )
    }

    /// Whether it is worth asking what held up the waker.
    pub fn starts_a_chain(self) -> bool {
        self.depends_on_waker() && !matches!(self, Self::Idle | Self::Spawn)
    }
}

/// Why a thread in this state is off the CPU. It is `None` if the thread runs, or may do so.
pub fn reason_for(timeline: &Timeline, tid: Tid, state: &ThreadState) -> Option<WaitReason> {
    match state.activity {
        Activity::Running | Activity::Unknown => None,
        Activity::Runnable | Activity::Throttled => Some(reason_for_delay(state.activity)),
        Activity::Sleep | Activity::Io | Activity::Uninterruptible => {
            Some(reason_for_block(timeline, tid, state))
        }
    }
}

/// Why a thread that is ready does not run.
pub fn reason_for_delay(queued_as: Activity) -> WaitReason {
    if queued_as == Activity::Throttled { WaitReason::Throttled } else { WaitReason::RunQueue }
}

fn reason_for_block(timeline: &Timeline, tid: Tid, state: &ThreadState) -> WaitReason {
    let blocked_on = state.blocked_on;
    let futex = timeline.locks.get(blocked_on.lock);
    if state.activity.is_disk(blocked_on.call) {
        return WaitReason::Disk;
    }
    if let Some(lock) = futex.filter(|lock| is_lock(lock)) {
        return WaitReason::Lock(lock.id);
    }
    if state.activity == Activity::Uninterruptible {
        let is_spawn = blocked_on.call == Some(Call::Child);
        return if is_spawn { WaitReason::Spawn } else { WaitReason::Kernel };
    }
    match blocked_on.call {
        Some(Call::Sleep) => return WaitReason::Sleep,
        Some(Call::Child | Call::Signal | Call::Accept) => return WaitReason::Idle,
        _ => {}
    }
    match futex {
        // A condvar or semaphore that several threads await is a pool's.
        Some(futex) if futex.kind() == LockKind::Join || futex.usage.has_several_waiters() => {
            WaitReason::Idle
        }
        _ if timeline.is_runtime_at_rest(tid, blocked_on) => WaitReason::Idle,
        Some(futex) if futex.kind() == LockKind::Park => WaitReason::Parked,
        _ => WaitReason::Unexplained,
    }
}

/// How much of a wait's blocked time has the reason [`WaitReason::RuntimePause`] instead of its
/// own. A collector keeps its interpreter's global lock, so those who want that wait for the pause.
pub fn time_in_runtime_pause(timeline: &Timeline, wait: &Wait) -> Nanos {
    let lock = timeline.locks.get(wait.state.blocked_on.lock);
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

/// Whether its waiters want something that another thread holds, rather than to be notified.
pub fn is_lock(lock: &Lock) -> bool {
    let usage = &lock.usage;
    match lock.kind() {
        // What mostly times out is a periodic job. Each thread that is stuck may time out once.
        LockKind::Custom => usage.timeouts <= usage.wakes.max(usage.waiter_count()),
        // Programs use these two both ways, so only their use can tell.
        LockKind::Semaphore | LockKind::Futex => {
            let is_passed_on = usage.wakes_by_last_woken * WAKES_PER_PASSING_ON >= usage.wakes;
            // musl's condvars expect a mutex's value too, but each has one waiter and no bit set.
            let may_be_mutex =
                usage.has_several_waiters() || lock.operation == Some(FutexOperation::WaitBitset);
            usage.wakes >= WAKES_TO_JUDGE
                && (is_passed_on || (may_be_mutex && usage.always_expects_contended()))
        }
        kind => !kind.is_signal(),
    }
}

/// Whether a lock only decides who takes the next connection, going by what its holders did.
pub fn only_hands_out_work(holders_did: &[ActivitySummary], waiting: Nanos) -> bool {
    let accepting = holders_did.iter().filter(|did| did.blocked_in.call == Some(Call::Accept));
    accepting.map(|did| did.time).sum::<Nanos>().share_of(waiting) >= HOLDER_ACCEPTS
}
