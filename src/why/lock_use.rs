//! Tells a lock from a mere signal.

use super::timeline::Lock;
use crate::known_frames::LockKind;
use crate::model::FutexOperation;

/// A semaphore or a bare futex is judged once it has woken a waiter this often.
const WAKES_TO_JUDGE: u64 = 4;
/// It is a lock if one in this many of those wakes came from the waiter that was woken last.
const WAKES_PER_PASSING_ON: u64 = 4;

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
