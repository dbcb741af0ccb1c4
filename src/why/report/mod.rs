//! What the analysis has found, as plain data, and the words for it.
//!
//! This is all that renderers see of the analysis. Its types serialise to the documented JSON.

mod account;
mod finding;
mod heat_map;
mod lock;
mod single_wait;
mod stack_names;
mod thread;
pub mod words;

use std::sync::Arc;

pub use self::account::{
    AccountPart, GroupAccount, IdlePlaces, PartReason, PeriodSummary, SampledTasks,
};
pub use self::finding::{EvidenceLine, Finding, FindingKey, Loss, Related, Severity, Summary};
pub use self::heat_map::HeatMap;
pub use self::lock::{Deadlock, LockSummary};
pub use self::single_wait::{Clipped, CpuRuns, Run, SingleWait};
pub use self::thread::{ActivitySummary, BlockedIn, Chain, ChainLink, NamedLock};
pub use self::thread::{ThreadShare, ThreadTime};
use crate::model::{Thread, Window};

#[derive(Debug)]
pub struct Report {
    pub window: Window,
    /// The worst comes first, and each cause before its symptoms.
    pub findings: Vec<Finding>,
    /// What to say in place of a verdict if there is no finding.
    pub without_finding: String,
    /// The group with the most working time comes first.
    pub groups: Vec<GroupAccount>,
    pub idle_places: IdlePlaces,
    /// Those that lose the most time come first.
    pub threads: Vec<ThreadTime>,
    /// Locks and signals, the longest waited for first.
    pub locks: Vec<Arc<LockSummary>>,
    pub deadlocks: Vec<Deadlock>,
    pub single_waits: Vec<Arc<SingleWait>>,
    pub heat: HeatMap,
    /// What the capture cannot tell, one sentence each.
    pub notices: Vec<String>,
}

impl Report {
    /// Leaves out the locks and deadlocks for which none of these threads waited.
    pub fn keep_locks_of(&mut self, is_shown: impl Fn(&Thread) -> bool) {
        let is_awaited =
            |lock: &Arc<LockSummary>| lock.waiters.iter().any(|waiter| is_shown(&waiter.thread));
        self.deadlocks.retain(|deadlock| deadlock.locks.iter().any(is_awaited));
        self.locks.retain(is_awaited);
    }
}
