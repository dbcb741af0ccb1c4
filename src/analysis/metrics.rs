//! Counters that only grow, for the whole target and for a bounded number of its cgroups.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Activity, Batch, Capture, Cgroup, Container, Nanos, Ready, Thread};
use crate::model::{Timestamp, Totals};

/// The buckets end at these powers of two of nanoseconds, 1 µs to 4.3 s, as the bars of `sched
/// hist` do. One more holds the rest.
pub const DELAY_BOUNDS: RangeInclusive<u32> = Nanos::FIRST_OCTAVE..=32;
const DELAY_BUCKETS: usize = (*DELAY_BOUNDS.end() - *DELAY_BOUNDS.start() + 2) as usize;

/// How long a cgroup without threads stays, so that its last values are scraped.
const LINGER: Nanos = Nanos::millis(120_000);

/// Times are `Duration`s, as the waits of 30,000 threads would fill a `Nanos` within a week.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub run: Duration,
    pub wait: Duration,
    pub runnable: Duration,
    pub throttled: Duration,
    pub voluntary: u64,
    pub involuntary: u64,
    pub delay: Duration,
    pub delays: [u64; DELAY_BUCKETS],
    /// Only `watch` counts these two: working time by the reason that it was lost to, and incidents by kind.
    pub lost: BTreeMap<&'static str, Duration>,
    pub incidents: BTreeMap<&'static str, u64>,
}

impl Counters {
    fn add(&mut self, totals: &Totals) {
        self.run += Duration::from(totals.time[Activity::Running]);
        self.wait += Duration::from(totals.wait);
        self.runnable += Duration::from(totals.time[Activity::Runnable]);
        self.throttled += Duration::from(totals.time[Activity::Throttled]);
        self.voluntary += totals.voluntary;
        self.involuntary += totals.involuntary;
        self.delay += Duration::from(totals.distribution.total);
        for &(bucket, count) in totals.distribution.buckets() {
            let index = (bucket.start().octave() - DELAY_BOUNDS.start()) as usize;
            self.delays[index.min(DELAY_BUCKETS - 1)] += count;
        }
    }
}

#[derive(Clone, Debug)]
pub struct CgroupCounters {
    /// Holding it also keeps its name known to the feed after it is removed.
    pub cgroup: Arc<Cgroup>,
    pub container: Option<Arc<Container>>,
    pub counters: Counters,
    had_threads: Timestamp,
}

/// Every reason and every kind has its series from the start, so that its first rise can be seen.
#[derive(Clone, Debug, Default)]
pub struct WatchLabels {
    pub reasons: Vec<&'static str>,
    pub kinds: Vec<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub ready: Ready,
    pub host: Counters,
    /// By path.
    pub cgroups: BTreeMap<String, CgroupCounters>,
    /// Of the cgroups past the limit.
    pub other: Counters,
    /// How many of those had threads at the last checkpoint.
    pub other_cgroups: u64,
    /// Of cgroups that were gone before they could be named, or are outside our namespace.
    pub unknown: Counters,
    pub lost_events: u64,
    pub unknown_slices: u64,
    pub untracked_tasks: u64,
    /// Only `watch` has these three.
    pub watch_labels: Option<WatchLabels>,
    /// The time in which no incident could be noticed.
    pub blind: Duration,
    pub unsaved_incidents: u64,
}

/// What a cgroup has gained since the last checkpoint.
struct Gain {
    cgroup: Arc<Cgroup>,
    container: Option<Arc<Container>>,
    totals: Totals,
}

/// Folds a feed's totals into [`Metrics`].
pub struct Meter {
    metrics: Metrics,
    max_cgroups: usize,
    /// By path.
    gains: BTreeMap<String, Gain>,
}

impl Meter {
    pub fn new(ready: Ready, max_cgroups: usize) -> Self {
        let metrics = Metrics { ready, ..Metrics::default() };
        Self { metrics, max_cgroups, gains: BTreeMap::new() }
    }

    pub fn with_watch(mut self, labels: WatchLabels) -> Self {
        self.metrics.watch_labels = Some(labels);
        self
    }

    /// They are consistent right after [`Self::settle`].
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub fn add(&mut self, batch: &Batch) {
        for thread in &batch.threads {
            self.metrics.host.add(&thread.totals);
            let Some(cgroup) = &thread.thread.cgroup else {
                self.metrics.unknown.add(&thread.totals);
                continue;
            };
            let new =
                || Gain { cgroup: Arc::clone(cgroup), container: None, totals: Totals::default() };
            let gain = self.gains.entry(cgroup.path.clone()).or_insert_with(new);
            gain.container.clone_from(&thread.thread.container);
            gain.totals.merge(&thread.totals);
        }
    }

    pub fn add_lost_time(&mut self, thread: &Thread, reason: &'static str, time: Nanos) {
        *self.metrics.host.lost.entry(reason).or_default() += Duration::from(time);
        *self.metrics.of_cgroup(thread).lost.entry(reason).or_default() += Duration::from(time);
    }

    /// It counts once for the host, and once for the cgroup of each of these threads.
    pub fn add_incident<'a>(
        &mut self,
        threads: impl Iterator<Item = &'a Thread>,
        kind: &'static str,
    ) {
        *self.metrics.host.incidents.entry(kind).or_default() += 1;
        for thread in threads {
            *self.metrics.of_cgroup(thread).incidents.entry(kind).or_default() += 1;
        }
    }

    pub fn add_blind_time(&mut self, time: Nanos) {
        self.metrics.blind += Duration::from(time);
    }

    pub fn set_unsaved_incidents(&mut self, count: u64) {
        self.metrics.unsaved_incidents = count;
    }

    /// Ends a checkpoint. A cgroup keeps its series while it has threads. New ones get what room
    /// there is, those that ran longest first.
    pub fn settle(&mut self, capture: &Capture) {
        let (metrics, now) = (&mut self.metrics, capture.window.end);
        metrics.lost_events += capture.lost_events;
        metrics.unknown_slices += capture.unknown_slices;
        metrics.untracked_tasks += capture.untracked_tasks;
        metrics.other_cgroups = 0;

        let mut gains: Vec<_> = std::mem::take(&mut self.gains).into_iter().collect();
        gains.sort_by_key(|(path, Gain { totals, .. })| {
            (!metrics.cgroups.contains_key(path), Reverse(totals.time[Activity::Running]))
        });
        for (path, Gain { cgroup, container, totals }) in gains {
            let known = metrics.cgroups.remove(&path);
            if metrics.cgroups.len() < self.max_cgroups || metrics.drop_longest_empty(now) {
                let mut counters = known.map(|known| known.counters).unwrap_or_default();
                counters.add(&totals);
                metrics
                    .cgroups
                    .insert(path, CgroupCounters { cgroup, container, counters, had_threads: now });
            } else {
                metrics.other.add(&totals);
                metrics.other_cgroups += 1;
            }
        }
        metrics.cgroups.retain(|_, cgroup| now - cgroup.had_threads < LINGER);
    }
}

impl Metrics {
    fn of_cgroup(&mut self, thread: &Thread) -> &mut Counters {
        let Some(cgroup) = &thread.cgroup else { return &mut self.unknown };
        self.cgroups.get_mut(&cgroup.path).map_or(&mut self.other, |known| &mut known.counters)
    }

    /// Tells whether there was an empty cgroup. Even a sleeping thread gains time at every
    /// checkpoint, so one that gained nothing has none.
    fn drop_longest_empty(&mut self, now: Timestamp) -> bool {
        let empty = self.cgroups.iter().filter(|entry| entry.1.had_threads < now);
        let path = empty.min_by_key(|entry| entry.1.had_threads).map(|entry| entry.0.clone());
        path.is_some_and(|path| self.cgroups.remove(&path).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Serial, ThreadTotals, Window};

    /// A checkpoint at which a thread in each of these cgroups has run for so many milliseconds.
    fn checkpoint(meter: &mut Meter, second: u64, runs: &[(&str, u64)]) -> Vec<(String, u128)> {
        let mut batch = Batch::default();
        for &(path, millis) in runs {
            let cgroup = Some(Arc::new(Cgroup { path: path.into(), quota: None }));
            let mut totals = Totals::default();
            totals.time[Activity::Running] = Nanos::millis(millis);
            let thread = Arc::new(Thread { cgroup, ..Thread::default() });
            batch.threads.push(ThreadTotals { serial: Serial(0), thread, totals });
        }
        meter.add(&batch);
        let window = Window::new(Timestamp(0), Timestamp(second * 1_000_000_000));
        meter.settle(&Capture { window, ..Capture::default() });
        let cgroups = meter.metrics().cgroups.iter();
        cgroups.map(|(path, cgroup)| (path.clone(), cgroup.counters.run.as_millis())).collect()
    }

    #[test]
    fn the_busiest_get_the_room_and_keep_it_while_they_have_threads() {
        let mut meter = Meter::new(Ready::Wakeup, 2);
        let kept = checkpoint(&mut meter, 1, &[("/a", 1), ("/b", 3), ("/c", 2)]);
        assert_eq!(kept, [("/b".into(), 3), ("/c".into(), 2)]);
        let kept = checkpoint(&mut meter, 2, &[("/a", 50), ("/b", 1), ("/c", 1)]);
        assert_eq!(kept, [("/b".into(), 4), ("/c".into(), 3)]);
        assert_eq!((meter.metrics().other.run.as_millis(), meter.metrics().other_cgroups), (51, 1));

        let kept = checkpoint(&mut meter, 3, &[("/a", 5), ("/c", 1)]);
        assert_eq!(kept, [("/a".into(), 5), ("/c".into(), 4)]);
        assert_eq!((meter.metrics().host.run.as_millis(), meter.metrics().other_cgroups), (64, 0));
    }

    #[test]
    fn an_empty_cgroup_lingers_and_then_goes() {
        let mut meter = Meter::new(Ready::Wakeup, 9);
        checkpoint(&mut meter, 1, &[("/a", 1)]);
        assert_eq!(checkpoint(&mut meter, 120, &[]), [("/a".into(), 1)]);
        assert_eq!(checkpoint(&mut meter, 121, &[]), []);
    }

    #[test]
    fn delays_fall_under_their_bounds_and_times_outgrow_64_bits() {
        let mut totals = Totals { wait: Nanos::MAX, ..Totals::default() };
        for nanos in [0, 1_023, 1_024, (1 << 32) - 1, 1 << 32, 1 << 40] {
            totals.distribution.record(Nanos(nanos), Timestamp(0));
        }
        let mut counters = Counters::default();
        counters.add(&totals);
        let used: Vec<_> = counters.delays.into_iter().enumerate().filter(|b| b.1 > 0).collect();
        assert_eq!(used, [(0, 2), (1, 1), (22, 1), (23, 2)]);
        counters.add(&totals);
        assert_eq!(counters.wait.as_nanos(), 2 * u128::from(u64::MAX));
    }
}
