//! Sums up the events before a cut, so that those after it make a capture of their own.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::account::{Interval, Observer, Tracked, Tracker};
use crate::model::{
    Activity, Address, Blocking, Event, EventKind, Inode, Nanos, Pid, Ready, Role, Switch,
    Timestamp,
};

/// As many as a live feed remembers. It names any other again when that is next waited on.
const KEPT_NAMES: usize = 1 << 16;
/// The kernel names a file that is in use again after 8.6 s, in bpf/files.h.
const FILE_NAME_LIFE: Nanos = Nanos::millis(10_000);

pub struct Scene {
    /// With the call in which each thread is blocked.
    tracker: Tracker<Option<Blocking>>,
    futex_names: FxHashMap<(Pid, Address), Event>,
    file_names: FxHashMap<Inode, Event>,
    /// The loss that lasts longest.
    loss: Option<(Timestamp, Event)>,
}

impl Scene {
    pub fn new(start: Timestamp, ready: Option<Ready>) -> Self {
        Self {
            tracker: Tracker::new(start, ready),
            futex_names: FxHashMap::default(),
            file_names: FxHashMap::default(),
            loss: None,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        self.tracker.apply(event, &mut EndOfCall);
        match &event.kind {
            EventKind::Blocking(blocking) => {
                if let Some(tracked) = self.tracker.get_mut(blocking.tid) {
                    tracked.data = Some(*blocking);
                }
            }
            EventKind::FutexName(name) => {
                remember(&mut self.futex_names, (name.pid, name.address), event);
            }
            EventKind::FileName(name) => remember(&mut self.file_names, name.inode, event),
            _ => {}
        }
        if let EventKind::Loss { until, .. } = event.kind
            && self.loss.as_ref().is_none_or(|(longest, _)| until > *longest)
        {
            self.loss = Some((until, event.clone()));
        }
    }

    /// Forgets the names that nothing after `now` can need: those of dead processes' futexes, and of
    /// files that no thread waits for and that a live feed would have named again by now.
    pub fn forget_unused_names(&mut self, now: Timestamp) {
        let threads = || self.tracker.threads();
        let alive: FxHashSet<Pid> = threads().filter_map(|tracked| tracked.thread.pid).collect();
        let awaited: FxHashSet<Inode> =
            threads().filter_map(|tracked| Some(tracked.data?.file?.inode)).collect();
        self.futex_names.retain(|(pid, _), _| alive.contains(pid));
        self.file_names
            .retain(|inode, name| now - name.time < FILE_NAME_LIFE || awaited.contains(inode));
    }

    /// Introduces every live thread and tells what it is doing, as the start of a capture does.
    pub fn describe(&mut self, time: Timestamp) -> Vec<Event> {
        let mut threads: Vec<_> = self.tracker.threads_mut().collect();
        threads.sort_by_key(|tracked| tracked.serial);
        let names = self.futex_names.values().chain(self.file_names.values());
        let mut events: Vec<_> = names.map(|name| Event { time, ..name.clone() }).collect();
        for tracked in threads {
            let open = tracked.open_at_end(time);
            let Tracked { thread, cpu, data, .. } = tracked;
            let mut push = |kind| events.push(Event { time, cpu: *cpu, kind });
            push(EventKind::Thread(Arc::clone(thread)));
            let activity = if open.has_delay { open.second } else { open.first };
            if activity != Activity::Unknown && thread.role != Role::Bystander {
                push(EventKind::Listed { tid: thread.tid, activity });
                data.filter(|_| activity.is_blocked())
                    .map(EventKind::Blocking)
                    .into_iter()
                    .for_each(push);
            }
        }
        let ongoing = self.loss.iter().filter(|(until, _)| *until >= time);
        events.extend(ongoing.map(|(_, loss)| Event { time, ..loss.clone() }));
        events
    }
}

/// Adds a name, and forgets the older half of too many.
fn remember<K: Eq + Hash>(names: &mut FxHashMap<K, Event>, key: K, name: &Event) {
    names.insert(key, name.clone());
    if names.len() >= 2 * KEPT_NAMES {
        let mut all: Vec<_> = names.drain().collect();
        all.sort_by_key(|(_, name)| name.time);
        names.extend(all.split_off(KEPT_NAMES));
    }
}

struct EndOfCall;

impl Observer<Option<Blocking>> for EndOfCall {
    fn switched_in(&mut self, tracked: &mut Tracked<Option<Blocking>>, _: &Interval) {
        tracked.data = None;
    }
    fn switched_out(&mut self, _: &mut Tracked<Option<Blocking>>, _: &Interval, _: &Switch) {}
    fn skipped(&mut self, tracked: &mut Tracked<Option<Blocking>>, _: &Interval) {
        tracked.data = None;
    }
    fn retired(&mut self, _: Tracked<Option<Blocking>>) {}
}
