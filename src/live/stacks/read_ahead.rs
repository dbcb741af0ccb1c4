//! Shows a runtime the stacks of long waits while they last.
//!
//! A wait's sample is taken as it ends, and is unwound some milliseconds later. A command often
//! exits in between, and takes with it the memory that holds the names of its functions.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::collector::{SharedProcesses, WaitId, lock};
use super::memory::Remote;
use super::sample::Unwound;
use crate::live::bpf::abi::types;
use crate::live::now;
use crate::model::{Nanos, Pid, Tid, Timestamp};

const INTERVAL: Nanos = Nanos::millis(40);
/// A shorter wait is one of many, whose samples have made the names known.
const LONG_WAIT: Nanos = Nanos::millis(10);
/// The pause after a round is at least this many times as long as the round.
const PAUSE_PER_WORK: f64 = 20.0;

pub struct ReadAhead {
    due: Timestamp,
    /// The waits that are under way, and have been read.
    read: FxHashSet<WaitId>,
}

impl ReadAhead {
    pub fn new() -> Self {
        Self { due: now(), read: FxHashSet::default() }
    }

    /// `list` gives the threads that are waiting.
    pub fn run_if_due(
        &mut self,
        processes: &SharedProcesses,
        list: impl Fn() -> Result<Vec<types::sample>>,
    ) -> Result<()> {
        if now() < self.due {
            return Ok(());
        }
        self.due = now() + INTERVAL;
        if !lock(processes).runtimes().any(|runtime| runtime.remembers_names()) {
            return Ok(());
        }
        let started = now();
        let waiting = list()?;
        // The listing visits every task of the machine.
        self.due = self.due.max(now() + (now() - started).scaled(PAUSE_PER_WORK));

        let earlier = std::mem::take(&mut self.read);
        for raw in waiting.iter().filter(|raw| Nanos(raw.blocked) >= LONG_WAIT) {
            let mut processes = lock(processes);
            let runtime = processes.runtime_of(Pid(raw.pid));
            if !runtime.is_some_and(|runtime| runtime.remembers_names()) {
                continue;
            }
            let wait = WaitId::of(raw);
            let memory = Remote::new(Tid(raw.tid));
            // A stack is cut short if the process's newest mappings are not known yet.
            if earlier.contains(&wait)
                || Unwound::new(raw, &memory, &memory, &mut processes).is_whole()
            {
                self.read.insert(wait);
            }
        }
        Ok(())
    }
}
