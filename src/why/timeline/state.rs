//! What the timeline holds. `events` changes it, and `queries` reads it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cpu::CpuHistory;
use super::ended::Ended;
use super::lock::LockId;
use super::lock_table::LockTable;
use super::loops::LoopTable;
use super::objects::ObjectTable;
use super::observed::Observed;
use super::pauses::PauseHistory;
use super::site_table::SiteTable;
use super::thread::{ThreadHistory, ThreadKey};
use crate::account::Tracker;
use crate::model::{Header, Pid, Ready, RuntimeFrameFilter, Target, TimeSpent};
use crate::model::{Timestamp, WakeStage, Window};

/// Threads that wait in a circle, from the lowest tid on. Each is with the lock that it wants, which
/// the next one holds.
pub type Cycle = Vec<(ThreadKey, LockId)>;

/// The end of a freeze, in which each thread of a process is woken.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thaw {
    pub pid: Option<Pid>,
    pub frozen: Window,
}

#[derive(Debug)]
pub struct Timeline {
    pub locks: LockTable,
    pub sites: SiteTable,
    pub objects: ObjectTable,
    pub loops: LoopTable,
    pub observed: Observed,
    /// What has ended, and is yet to be added to the totals.
    pub ended: Ended,
    pub(super) threads: Tracker<ThreadHistory>,
    /// This is indexed by the CPU's number.
    pub(super) cpus: Vec<CpuHistory>,
    pub(super) pauses: FxHashMap<Pid, PauseHistory>,
    /// The deadlocks that a signal or an exit has ended.
    pub(super) broken_cycles: Vec<Cycle>,
    pub(super) last_thaw: Option<Thaw>,
    pub(super) frame_filter: RuntimeFrameFilter,
    /// The wake event that names the waker in this capture.
    pub(super) waker_stage: WakeStage,
    pub(super) capture_start: Timestamp,
}

impl Timeline {
    /// With `native`, stacks keep a language runtime's own frames.
    pub fn new(header: &Header, target: &Target, native: bool) -> Self {
        Self {
            locks: LockTable::default(),
            sites: SiteTable::default(),
            objects: ObjectTable::default(),
            loops: LoopTable::default(),
            observed: Observed::default(),
            last_thaw: None,
            ended: Ended::new(target, header.start),
            threads: Tracker::new(header.start, header.contents.ready(Ready::Wakeup)),
            cpus: Vec::new(),
            pauses: FxHashMap::default(),
            broken_cycles: Vec::new(),
            frame_filter: RuntimeFrameFilter::unless(native),
            waker_stage: if header.contents.wakings {
                WakeStage::Waking
            } else {
                WakeStage::Wakeup
            },
            capture_start: header.start,
        }
    }

    /// Counts each thread's time afresh from `start`, and forgets what is unlikely to be needed again.
    pub fn start_window(&mut self, start: Timestamp, mut kept_locks: FxHashSet<LockId>) {
        self.ended.counted_from = start;
        for thread in self.threads.threads_mut() {
            thread.data.time = TimeSpent::default();
        }
        let live: FxHashSet<Pid> =
            self.threads.threads().filter_map(|tracked| tracked.thread.pid).collect();
        self.pauses.retain(|pid, _| live.contains(pid));
        // No new stack would come to refute these again.
        kept_locks.extend(self.locks.lookalikes_in(&live));
        self.locks.forget_except(&kept_locks);
        self.locks.forget_processes_except(&live);
        self.locks.forget_stacks();
        self.sites.forget_unused_if_crowded();
        self.objects.forget_if_crowded();
        self.loops.forget_except(&live, |tid| self.threads.get(tid).is_some());
        self.observed = Observed::default();
        self.frame_filter.forget_unused();
        self.broken_cycles.clear();
    }
}
