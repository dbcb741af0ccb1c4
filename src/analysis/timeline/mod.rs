//! Picks the events that timehist shows, and names the threads in them.

mod held;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::held::HeldRow;
use self::held::HeldRows;
use crate::model::RuntimeFrameFilter;
use crate::model::{Contents, Event, EventKind, Migration, Slice, Target, Thread, Threads, Tid};
use crate::model::{Stack, Timestamp, WakeContext, WakeStage};

pub enum Row<'a> {
    Slice {
        thread: Arc<Thread>,
        next: Arc<Thread>,
        slice: &'a Slice,
        /// Where the thread spent the slice's wait, if that was sampled.
        stack: Option<Arc<Stack>>,
        /// The wakeup and migrations of the slice's wait, if they were held back for it.
        held: Vec<HeldRow>,
    },
    /// `waker` is `None` if it was an interrupt.
    Wake {
        thread: Arc<Thread>,
        waker: Option<Arc<Thread>>,
        context: WakeContext,
    },
    Migration {
        thread: Arc<Thread>,
        mover: Arc<Thread>,
        migration: Migration,
    },
    Loss {
        events: u64,
    },
}

/// The rows to show besides slices.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    pub wakeups: bool,
    pub migrations: bool,
    /// A filter drops some slices, so these rows show only along with their own.
    pub only_with_their_slice: bool,
}

pub struct Timeline {
    shown: Shown,
    /// The stage that stands for a wake: the waking if there is one, as only it knows the waker.
    stage: WakeStage,
    target: Target,
    threads: Threads,
    frame_filter: RuntimeFrameFilter,
    /// Each thread's latest sampled wait, with its end.
    waits: FxHashMap<Tid, (Timestamp, Option<Arc<Stack>>)>,
    held: HeldRows,
    /// A row has named a waker that may only have been interrupted.
    pub doubts_wakers: bool,
}

impl Timeline {
    pub fn new(shown: Shown, contents: &Contents, target: &Target) -> Self {
        let stage = if contents.wakings { WakeStage::Waking } else { WakeStage::Wakeup };
        let (threads, frame_filter, waits) = Default::default();
        Self {
            shown,
            stage,
            target: target.clone(),
            threads,
            frame_filter,
            waits,
            held: HeldRows::default(),
            doubts_wakers: false,
        }
    }

    pub fn row<'a>(&mut self, event: &'a Event) -> Option<Row<'a>> {
        match &event.kind {
            EventKind::Thread(thread) => self.threads.update(thread),
            EventKind::Loss { events, .. } => return Some(Row::Loss { events: *events }),
            EventKind::WaitSample(sample) => {
                self.waits.insert(sample.tid, (event.time, sample.stack.clone()));
            }
            EventKind::Slice(slice) => {
                // An earlier one belongs to a slice that a filter has dropped.
                let is_its_own = |end| slice.run.is_none_or(|run| end >= event.time - run);
                let wait = self.waits.remove(&slice.tid).filter(|wait| is_its_own(wait.0));
                return Some(Row::Slice {
                    thread: self.thread(slice.tid),
                    next: self.thread(slice.next),
                    slice,
                    stack: wait.and_then(|wait| Some(self.frame_filter.apply(&wait.1?))),
                    held: self.held.release(slice, event.time),
                });
            }
            EventKind::Exit(tid) => {
                self.threads.forget(*tid);
                self.waits.remove(tid);
                self.held.forget(*tid);
            }
            EventKind::Wake(wake)
                if self.shown.wakeups && [self.stage, WakeStage::New].contains(&wake.stage) =>
            {
                // The idle task wakes nobody, whatever the source can tell of interrupts.
                let by_task = !wake.context.is_interrupt() && wake.current != Tid::IDLE;
                let (thread, waker) =
                    (self.thread(wake.tid), by_task.then(|| self.thread(wake.current)));
                if (thread.is_target() || waker.as_ref().is_some_and(|waker| waker.is_target()))
                    && (self.target.has_cpu(event.cpu) || self.target.has_cpu(wake.target_cpu))
                {
                    self.doubts_wakers |= by_task && wake.context == WakeContext::Unknown;
                    let row = Row::Wake { thread, waker, context: wake.context };
                    return self.show_or_hold(wake.tid, event, row);
                }
            }
            EventKind::Migration(migration) if self.shown.migrations => {
                let thread = self.thread(migration.tid);
                if thread.is_target()
                    && (self.target.has_cpu(migration.from) || self.target.has_cpu(migration.to))
                {
                    let mover = self.thread(migration.current);
                    let row = Row::Migration { thread, mover, migration: *migration };
                    return self.show_or_hold(migration.tid, event, row);
                }
            }
            _ => {}
        }
        None
    }

    fn show_or_hold(&mut self, tid: Tid, event: &Event, row: Row<'static>) -> Option<Row<'static>> {
        if !self.shown.only_with_their_slice {
            return Some(row);
        }
        // Other threads have no slices.
        if self.threads.get(tid).is_target() {
            self.held.hold(tid, HeldRow { time: event.time, cpu: event.cpu, row });
        }
        None
    }

    fn thread(&mut self, tid: Tid) -> Arc<Thread> {
        Arc::clone(self.threads.get(tid))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::cast::Cast;
    use crate::model::{Cpu, Priority, Wake};

    fn on_cpu_0(kind: EventKind) -> Event {
        Event { time: Timestamp(0), cpu: Cpu(0), kind }
    }

    fn timeline(target: &Target) -> Timeline {
        let shown = Shown { wakeups: true, migrations: false, only_with_their_slice: false };
        Timeline::new(shown, &Contents::default(), target)
    }

    #[test]
    fn a_thread_is_kept_until_its_exit() {
        let (mut timeline, mut cast) =
            (timeline(&Target::default()), Cast::new(&Target::default()));
        let thread = Arc::new(Thread::unnamed(Tid(7)));
        let mut holders_after = |kind| {
            let event = on_cpu_0(kind);
            assert!(timeline.row(&event).is_none() && cast.apply(&event).is_none());
            drop(event);
            Arc::strong_count(&thread) - 1
        };
        assert_eq!(holders_after(EventKind::Thread(Arc::clone(&thread))), 2);
        assert_eq!(holders_after(EventKind::Exit(Tid(7))), 0);
    }

    #[test]
    fn a_cpu_has_the_wakeups_that_others_send_to_it() {
        let mut timeline = timeline(&Target { cpus: vec![Cpu(2)], ..Target::default() });
        let thread = Arc::new(Thread { tid: Tid(7), ..Thread::default() });
        timeline.row(&on_cpu_0(EventKind::Thread(thread)));
        let shown = [1, 2].map(|cpu| {
            let wake = Wake {
                stage: WakeStage::Wakeup,
                tid: Tid(7),
                priority: Priority(120),
                target_cpu: Cpu(cpu),
                throttled: false,
                current: Tid(8),
                context: WakeContext::Task,
            };
            timeline.row(&on_cpu_0(EventKind::Wake(wake))).is_some()
        });
        assert_eq!(shown, [false, true]);
    }
}
