//! Gives each thread its process from its first event on.
//!
//! An event tells at most the pid of the task on the CPU, and a filter needs a thread's pid from its
//! first wait. So one pass notes every pid that is told, and the next gives each event the one that
//! is told soonest after it. That stops at the creation of a thread, as tids are reused.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::model::{Pid, Tid, WakeStage};
use crate::trace::import::{Raw, RawKind, Task};

/// The events up to some place in the trace, in which a tid is of one process.
struct Stretch {
    /// The index of the first event that is not in it.
    end: usize,
    pid: Option<Pid>,
}

#[derive(Default)]
pub struct Pids {
    stretches: FxHashMap<Tid, VecDeque<Stretch>>,
    /// The index of the event that is to be completed next.
    next_index: usize,
}

impl Pids {
    pub fn among(events: impl Iterator<Item = Raw>) -> Self {
        let mut pids = Self::default();
        for (index, raw) in events.enumerate() {
            match raw.kind {
                RawKind::Wake(WakeStage::New, ..) => pids.extend(raw.subject.tid, index, None),
                RawKind::Identity(_) => pids.note(raw.subject, index),
                _ => {}
            }
            pids.note(raw.current, index);
        }
        pids
    }

    fn note(&mut self, task: Task, index: usize) {
        if task.pid.is_some() {
            self.extend(task.tid, index + 1, task.pid);
        }
    }

    fn extend(&mut self, tid: Tid, end: usize, pid: Option<Pid>) {
        let stretches = self.stretches.entry(tid).or_default();
        match stretches.back_mut() {
            Some(last) if last.pid == pid => last.end = end,
            _ => stretches.push_back(Stretch { end, pid }),
        }
    }

    /// It must be given the same events again, in the same order.
    pub fn complete(&mut self, raw: &mut Raw) {
        for task in [&mut raw.current, &mut raw.subject] {
            if task.pid.is_none() {
                task.pid = self.pid_of(task.tid);
            }
        }
        self.next_index += 1;
    }

    fn pid_of(&mut self, tid: Tid) -> Option<Pid> {
        let stretches = self.stretches.get_mut(&tid)?;
        while stretches.front()?.end <= self.next_index {
            stretches.pop_front();
        }
        stretches.front()?.pid
    }
}
