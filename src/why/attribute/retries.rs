//! Joins waits that only timeouts divide.
//!
//! A thread that times out on a lock, and at once tries again, is still in one wait. So a wait that
//! a timeout ended is held back until the thread's next wait shows whether it goes on.

use rustc_hash::FxHashMap;

use crate::model::{Nanos, Timestamp, WakeContext};
use crate::why::timeline::{ThreadKey, Wait};

/// A retry comes after no more running than this.
const MAX_RUN_BEFORE_RETRY: Nanos = Nanos::millis(1);

#[derive(Clone, Debug)]
struct TimedOut {
    wait: Wait,
    retry_by: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Retries {
    held_back: FxHashMap<ThreadKey, TimedOut>,
}

impl Retries {
    /// Takes a thread's next wait, and returns the waits that are now known to be whole.
    pub fn join(
        &mut self,
        thread: &ThreadKey,
        mut wait: Wait,
    ) -> impl Iterator<Item = Wait> + use<> {
        let mut not_retried = None;
        if let Some(mut earlier) = self.held_back.remove(thread) {
            let is_prompt = wait.window.start <= earlier.retry_by;
            if is_prompt && wait.blocked == Nanos::ZERO {
                // It was preempted on its way to the retry.
                earlier.retry_by = earlier.retry_by + wait.window.length();
                self.held_back.insert(thread.clone(), earlier);
            } else if is_prompt && wait.state.blocked_on == earlier.wait.state.blocked_on {
                extend_back(&mut wait, earlier.wait);
            } else {
                not_retried = Some(earlier.wait);
            }
        }
        let whole = if may_be_retried(&wait) {
            let retry_by = wait.window.end + MAX_RUN_BEFORE_RETRY;
            self.held_back.insert(thread.clone(), TimedOut { wait, retry_by });
            None
        } else {
            Some(wait)
        };
        whole.into_iter().chain(not_retried)
    }

    /// Gives up the waits that are held back, as no retry can follow.
    pub fn take_all(&mut self) -> Vec<(ThreadKey, Wait)> {
        self.held_back.drain().map(|(thread, timed_out)| (thread, timed_out.wait)).collect()
    }

    pub fn forget(&mut self, thread: &ThreadKey) {
        self.held_back.remove(thread);
    }
}

fn may_be_retried(wait: &Wait) -> bool {
    // A timer's signal ends a wait as a timeout does.
    (wait.has_timeout || wait.is_handover || wait.woken_in.is_some_and(WakeContext::is_interrupt))
        && wait.state.waker.is_none()
        && wait.state.blocked_on.lock.is_some()
        && !wait.clipped.end
}

fn extend_back(retry: &mut Wait, earlier: Wait) {
    retry.window.start = earlier.window.start;
    retry.clipped.start = earlier.clipped.start;
    retry.woke_last = earlier.woke_last;
    retry.successor = earlier.successor;
    retry.blocked += earlier.blocked;
    retry.is_handover &= earlier.is_handover;
    retry.state.stack = retry.state.stack.take().or(earlier.state.stack);
}
