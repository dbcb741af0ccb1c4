//! Finds the crews for which clients queue.
//!
//! A worker that always finds a connection waiting never blocks in accept. Its home stays unseen, and
//! its slowest step would pass for it.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::model::{Nanos, Pid};
use crate::why::timeline::{SiteId, Timeline};

/// Returns each crew by its first site.
pub fn crews_with_backlog(timeline: &Timeline, window: Nanos) -> Vec<SiteId> {
    let mut by_address = BTreeMap::<&str, FxHashSet<Pid>>::new();
    for (pid, address, _) in timeline.observed.lasting_backlogs(window) {
        by_address.entry(address).or_default().insert(pid);
    }
    by_address.values().filter_map(|processes| acceptors(timeline, processes)).collect()
}

/// The crew that has most of the threads of the processes which have one listening socket.
fn acceptors(timeline: &Timeline, processes: &FxHashSet<Pid>) -> Option<SiteId> {
    let threads = || {
        timeline
            .anchors()
            .filter(|(thread, _)| thread.pid.is_some_and(|pid| processes.contains(&pid)))
    };
    // A parent that shares the socket with its children only looks after them.
    let parents: FxHashSet<Option<Pid>> = threads().map(|(thread, _)| thread.parent).collect();
    let mut sizes = BTreeMap::<SiteId, usize>::new();
    for (_, anchor) in threads().filter(|(thread, _)| !parents.contains(&thread.pid)) {
        let sites = &timeline.sites.crew_of(anchor)?.sites;
        if sites.iter().filter_map(|&id| timeline.sites.get(id)).any(|site| site.awaits_clients()) {
            // That crew's home is known, so nothing need be inferred.
            return None;
        }
        *sizes.entry(timeline.sites.get(anchor)?.crew).or_default() += 1;
    }
    let largest = *sizes.values().max()?;
    let mut contenders = sizes.into_iter().filter(|&(_, size)| size == largest);
    let (crew, _) = contenders.next()?;
    contenders.next().is_none().then_some(crew)
}
