//! Folds samples of a runtime's tasks into entries of a profile.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Entry, Waits};
use crate::model::{Activity, Nanos, Pid, Stack, TaskKey, TaskKeys, TaskKind, TaskState};
use crate::model::{TaskSweep, TimeSpent};

#[derive(Clone, Debug, Default)]
pub struct TaskProfile {
    keys: TaskKeys,
    tasks: FxHashMap<TaskKey, FxHashMap<Option<Arc<Stack>>, Tally>>,
    /// The number of sweeps of each process.
    sweeps: FxHashMap<Pid, u64>,
}

#[derive(Clone, Debug, Default)]
struct Tally {
    waited: TimeSpent,
    /// The number of the last sweep that found it blocked here.
    last_blocked: u64,
}

impl TaskProfile {
    /// A task that is on a thread is left out, as that thread's samples show it.
    pub fn add(&mut self, sweep: &TaskSweep, activities: &[Activity]) {
        let sweeps = self.sweeps.entry(sweep.pid).or_default();
        *sweeps += 1;
        for sample in sweep.samples.iter().filter(|sample| sample.state.is_off_thread()) {
            let activity = sample.state.activity();
            if !activities.contains(&activity) {
                continue;
            }
            let stacks =
                self.tasks.entry(self.keys.of(sweep, &sample.entry, sample.id)).or_default();
            let tally = stacks.entry(sweep.stack(sample.stack).cloned()).or_default();
            tally.waited[activity] += sweep.time_of(sample);
            if sample.state != TaskState::Runnable {
                tally.last_blocked = *sweeps;
            }
        }
    }

    pub fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (key, stacks) in &self.tasks {
            let thread = Arc::new(key.as_thread());
            for (stack, tally) in stacks {
                let still_blocked = u64::from(tally.last_blocked == self.sweeps[&key.pid]);
                entries.push(Entry {
                    thread: Arc::clone(&thread),
                    stack: stack.clone(),
                    samples: 0,
                    waited: tally.waited,
                    waits: Waits { count: 0, estimated: true, longest: Nanos::ZERO, still_blocked },
                });
            }
        }
        entries
    }
}

/// Says why a profile that has a limit on the length of waits lacks these tasks.
pub fn left_out_notice(kind: TaskKind) -> String {
    format!(
        "The waits of {}s are left out, as samples do not tell how long one wait is.",
        kind.noun()
    )
}
