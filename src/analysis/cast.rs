//! Names the threads in each scheduler event, for the reports that show events one by one.

use std::sync::Arc;

use crate::model::{Event, EventKind, Target, Thread, Threads, Tid};

/// The two threads of an event.
pub struct Actors {
    /// The task on the CPU: at a switch, the one that leaves.
    pub current: Arc<Thread>,
    /// The task that is switched to, woken or moved.
    pub subject: Arc<Thread>,
    /// The event is about a target, and on one of the target's CPUs.
    pub wanted: bool,
}

pub struct Cast {
    target: Target,
    threads: Threads,
}

impl Cast {
    pub fn new(target: &Target) -> Self {
        Self { target: target.clone(), threads: Threads::default() }
    }

    /// `None` for all but switches, wakes, migrations and losses.
    pub fn apply(&mut self, event: &Event) -> Option<Actors> {
        let (current, subject) = match &event.kind {
            EventKind::Switch(switch) => (switch.prev, switch.next),
            EventKind::Wake(wake) => (wake.current, wake.tid),
            EventKind::Migration(migration) => (migration.current, migration.tid),
            EventKind::Loss { .. } => (Tid::UNKNOWN, Tid::UNKNOWN),
            EventKind::Thread(thread) => {
                self.threads.update(thread);
                return None;
            }
            EventKind::Exit(tid) => {
                self.threads.forget(*tid);
                return None;
            }
            _ => return None,
        };
        let [current, subject] = [current, subject].map(|tid| Arc::clone(self.threads.get(tid)));
        let here = self.target.has_cpu(event.cpu);
        let wanted = match &event.kind {
            EventKind::Switch(switch) => {
                if switch.state.is_final() {
                    self.threads.forget(switch.prev);
                }
                here && (current.is_target() || subject.is_target())
            }
            EventKind::Wake(wake) => {
                subject.is_target() && (here || self.target.has_cpu(wake.target_cpu))
            }
            EventKind::Migration(migration) => {
                let cpus = [migration.from, migration.to];
                subject.is_target() && (here || cpus.iter().any(|&cpu| self.target.has_cpu(cpu)))
            }
            _ => true,
        };
        Some(Actors { current, subject, wanted })
    }
}
