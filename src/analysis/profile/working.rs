//! Takes the waits for work out of a profile.

use rustc_hash::FxHashMap;

use super::Profile;
use crate::model::{Activity, Nanos, Stack, Tid, TimeSpent};

/// Every wakeup has some delay. It is worth showing from this much on average.
const NOTICEABLE_DELAY: Nanos = Nanos::micros(500);

impl Profile {
    /// Leaves out the waits at idle places. A thread has work once it is woken, so its delays for a CPU
    /// stay if they are long. `idle_of` gives all of a thread's idle time, some of which has no stack.
    pub fn leave_out_idle(
        &mut self,
        is_idle: impl Fn(&Stack) -> bool,
        idle_of: impl Fn(Tid) -> Nanos,
    ) {
        let mut left_out = FxHashMap::<Tid, Nanos>::default();
        for entry in
            self.entries.iter_mut().filter(|entry| entry.stack.as_deref().is_some_and(&is_idle))
        {
            *left_out.entry(entry.thread.tid).or_default() +=
                std::mem::take(&mut entry.waited[Activity::Sleep]);
            if entry.waited.total() < NOTICEABLE_DELAY.scaled(entry.waits.count as f64) {
                entry.waited = TimeSpent::default();
            }
            entry.waits.longest = entry.waits.longest.min(entry.waited.total());
            entry.waits.still_blocked = 0;
        }
        for entry in self.entries.iter_mut().filter(|entry| entry.stack.is_none()) {
            let tid = entry.thread.tid;
            let without_stack = idle_of(tid) - left_out.get(&tid).copied().unwrap_or_default();
            entry.waited[Activity::Sleep] = entry.waited[Activity::Sleep] - without_stack;
        }
        let mut entries = std::mem::take(&mut self.entries);
        entries.retain(|entry| self.weight(entry) > 0);
        entries.sort_by_key(|entry| std::cmp::Reverse(self.weight(entry)));
        self.entries = entries;
    }
}
