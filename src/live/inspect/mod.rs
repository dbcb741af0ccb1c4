//! Looks up in /proc and in cgroups what no scheduler event tells.
//!
//! A thread that is never woken has no waker to name, and a client that is never accepted is no
//! thread of the target. Nothing here opens a target's files or reads another process's memory.

mod accept_queues;
mod holders;
mod memory_limits;
mod tcp_listeners;

use std::fs;
use std::sync::Arc;

use self::accept_queues::AcceptQueues;
pub use self::holders::LongWait;
use self::memory_limits::MemoryLimits;
use super::host::now;
use crate::model::{Cpu, Event, EventKind, Nanos, Observation, Pid, Timestamp, Title, Tracer};
use crate::symbols::status_of;

/// Queues and limits are looked at this often,
const SURVEY_INTERVAL: Nanos = Nanos::millis(400);
/// and for at most this share of the time.
const MAX_SHARE_OF_TIME: f64 = 0.01;
/// No more of the target's processes are looked at.
const MAX_PROCESSES: usize = 1024;
const MAX_TITLE_CHARACTERS: usize = 128;

pub struct Inspector {
    accept_queues: AcceptQueues,
    memory_limits: MemoryLimits,
    surveyed_at: Timestamp,
    survey_due: Timestamp,
}

impl Inspector {
    pub fn new(start: Timestamp) -> Self {
        Self {
            accept_queues: AcceptQueues::default(),
            memory_limits: MemoryLimits::new(),
            surveyed_at: start,
            survey_due: start,
        }
    }

    /// Looks at the accept queues and the memory limits of the target's processes, now and then.
    pub fn survey_if_due(&mut self, processes: impl FnOnce() -> Vec<Pid>) -> Vec<Event> {
        let began = now();
        if began < self.survey_due {
            return Vec::new();
        }
        let processes = processes();
        if processes.is_empty() {
            return Vec::new();
        }
        let observations = self.survey(&processes, began);
        let least_pause = (now() - began).scaled(1.0 / MAX_SHARE_OF_TIME);
        // The first survey has more to find out than those after it.
        let is_first = self.survey_due == self.surveyed_at;
        self.survey_due =
            began + if is_first { SURVEY_INTERVAL } else { SURVEY_INTERVAL.max(least_pause) };
        self.surveyed_at = began;
        events(observations, began)
    }

    /// Finds all that there is to know of the target as it is now, for events at `time`.
    pub fn explain(
        &mut self,
        waits: Vec<LongWait>,
        processes: Vec<Pid>,
        time: Timestamp,
    ) -> Vec<Event> {
        let mut observations = self.survey(&processes, time);
        self.surveyed_at = time;
        observations.extend(holders::of(&waits).into_iter().map(Observation::FileHolder));
        for &pid in processes.iter().take(MAX_PROCESSES) {
            observations.extend(title_of(pid).map(Observation::Title));
            observations.extend(tracer_of(pid).map(Observation::Tracer));
        }
        events(observations, time)
    }

    fn survey(&mut self, processes: &[Pid], time: Timestamp) -> Vec<Observation> {
        let processes = &processes[..processes.len().min(MAX_PROCESSES)];
        let queues = self.accept_queues.waiting(processes, time - self.surveyed_at);
        let limits = self.memory_limits.newly_hit(processes);
        let queues = queues.into_iter().map(Observation::AcceptQueue);
        queues.chain(limits.into_iter().map(Observation::MemoryLimit)).collect()
    }
}

fn events(observations: Vec<Observation>, time: Timestamp) -> Vec<Event> {
    let kinds = observations.into_iter().map(Arc::new).map(EventKind::Observation);
    kinds.map(|kind| Event { time, cpu: Cpu(0), kind }).collect()
}

fn title_of(pid: Pid) -> Option<Title> {
    let text = title_in(&fs::read(format!("/proc/{pid}/cmdline")).ok()?)?;
    Some(Title { pid, text })
}

/// Arguments may hold secrets. So this takes only what has the usual form of a title, `name: state`,
/// and stands in the place of the program's name.
fn title_in(command_line: &[u8]) -> Option<String> {
    let first = String::from_utf8_lossy(command_line.split(|&byte| byte == 0).next()?);
    let (name, _) = first.split_once(": ")?;
    let is_title = !name.contains([' ', '/']) && !first.contains(" -");
    is_title.then(|| first.trim_end().chars().take(MAX_TITLE_CHARACTERS).collect())
}

fn tracer_of(pid: Pid) -> Option<Tracer> {
    let tracer = status_of(pid.0)?.tracerpid;
    (tracer != 0).then_some(Tracer { pid, tracer: Pid(tracer) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_kept_and_arguments_are_not() {
        let title = title_in(b"postgres: shop idle in transaction   \0\0");
        assert_eq!(title.as_deref(), Some("postgres: shop idle in transaction"));
        assert_eq!(title_in(b"curl\0-H\0Authorization: secret\0"), None);
        assert_eq!(title_in(b"curl -H Authorization: secret"), None);
        assert_eq!(title_in(b"nginx: master process nginx -g token"), None);
    }
}
