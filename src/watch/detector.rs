//! Tells new trouble from small losses, and from trouble that has been reported.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Nanos, Timestamp, Window};
use crate::why::report::{Finding, FindingKey, Report, ThreadShare};

/// A cause is remembered for this long. If it comes back sooner, it is the same incident.
const MEMORY: Nanos = Nanos::millis(30_000);
/// A cause that was reported is news again if it gets this many times as bad.
const MUCH_WORSE: f64 = 4.0;
/// A cause that was reported is still there while it does this share of the threshold.
const STILL_THERE: f64 = 0.5;
/// Many short waits are easier to bear than one of their total length.
const WEIGHT_OF_SHORT_WAITS: f64 = 2.0 / 3.0;
/// A cause lasts from one window into the next if it takes this share of each from a thread.
const LASTING_SHARE: f64 = 0.5;

/// A finding's key does not say who suffers, and one service's trouble must not hide another's.
#[derive(Clone, PartialEq, Eq, Hash)]
struct CauseId {
    key: FindingKey,
    cgroup: Option<String>,
}

impl CauseId {
    fn of(finding: &Finding, victim: &ThreadShare) -> Self {
        let cgroup = victim.thread.cgroup.as_ref().map(|cgroup| cgroup.path.clone());
        Self { key: finding.key.clone(), cgroup }
    }

    fn of_worst_hit(finding: &Finding) -> Self {
        let victim = finding.loss.victims.iter().max_by_key(|victim| victim.time);
        victim.map_or_else(
            || Self { key: finding.key.clone(), cgroup: None },
            |victim| Self::of(finding, victim),
        )
    }

    /// A symptom may outlast its cause by a window, and another victim may be hit worst next time.
    fn all_of(cause: &[Finding]) -> FxHashSet<Self> {
        let of_victims = cause.iter().flat_map(|finding| {
            finding.loss.victims.iter().map(|victim| Self::of(finding, victim))
        });
        of_victims.chain([Self::of_worst_hit(&cause[0])]).collect()
    }
}

/// Where a cause stands since it was reported.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Course {
    /// The report may have seen only its start, so the next window tells how bad it is.
    Starting,
    /// It has been in every window since.
    Unbroken,
    Broken,
}

struct Reported {
    course: Course,
    /// The harm that it did then.
    harm: Nanos,
    /// The harm that it has done in the recent windows, the oldest first.
    recent: VecDeque<(Timestamp, Nanos)>,
}

impl Reported {
    /// What a window must do to be news. That falls again if the cause has long been milder.
    fn harm_that_is_news(&self) -> Nanos {
        let worst_lately = self.recent.iter().map(|&(_, harm)| harm).max().unwrap_or_default();
        self.harm.min(worst_lately).scaled(MUCH_WORSE)
    }
}

pub struct Detector {
    threshold: Nanos,
    reported: FxHashMap<CauseId, Reported>,
    /// The harm that each lasting cause has done without a break. One window cannot show a wait that
    /// is longer than itself.
    lasting: FxHashMap<CauseId, Nanos>,
}

impl Detector {
    pub fn new(threshold: Nanos) -> Self {
        Self { threshold, reported: FxHashMap::default(), lasting: FxHashMap::default() }
    }

    pub fn finds_new_trouble(&self, report: &Report) -> bool {
        causes(&report.findings).any(|cause| self.is_new_trouble(cause, report.window))
    }

    /// Remembers a window that has closed. Returns the keys of the causes that are new trouble.
    pub fn learn(&mut self, report: &Report) -> Vec<FindingKey> {
        let window = report.window;
        let (new, others): (Vec<_>, Vec<_>) =
            causes(&report.findings).partition(|cause| self.is_new_trouble(cause, window));
        let least_harm = self.threshold.min(window.length()).scaled(STILL_THERE);
        let is_still_there = |cause: &&[Finding]| {
            harm_of(cause) >= least_harm
                && self.reported.contains_key(&CauseId::of_worst_hit(&cause[0]))
        };
        let old: Vec<_> = others.into_iter().filter(is_still_there).collect();

        self.note_lasting(report);
        old.iter().for_each(|cause| self.note(cause, window.end, Course::Unbroken));
        new.iter().for_each(|cause| self.note(cause, window.end, Course::Starting));
        self.forget_what_is_over(window.end);
        new.iter().map(|cause| cause[0].key.clone()).collect()
    }

    /// Time in which nothing was looked at does not count toward the end of an incident.
    pub fn skip(&mut self, time: Nanos) {
        for (seen, _) in self.reported.values_mut().flat_map(|reported| &mut reported.recent) {
            *seen = *seen + time;
        }
    }

    fn is_new_trouble(&self, cause: &[Finding], window: Window) -> bool {
        let harm_with_past = self.harm_with_past(cause, window);
        let is_news = |reported: &Reported| match reported.course {
            Course::Starting => false,
            Course::Unbroken => harm_of(cause) >= reported.harm_that_is_news(),
            Course::Broken => harm_with_past >= reported.harm_that_is_news(),
        };
        harm_with_past >= self.threshold
            && self.reported.get(&CauseId::of_worst_hit(&cause[0])).is_none_or(is_news)
    }

    fn harm_with_past(&self, cause: &[Finding], window: Window) -> Nanos {
        let past = self.lasting.get(&CauseId::of_worst_hit(&cause[0]));
        harm_of(cause) + past.copied().filter(|_| is_lasting(cause, window)).unwrap_or_default()
    }

    fn note_lasting(&mut self, report: &Report) {
        let lasting = causes(&report.findings).filter(|cause| is_lasting(cause, report.window));
        let with_harm = |cause: &[Finding]| {
            (CauseId::of_worst_hit(&cause[0]), self.harm_with_past(cause, report.window))
        };
        self.lasting = lasting.map(with_harm).collect();
    }

    fn note(&mut self, cause: &[Finding], now: Timestamp, course: Course) {
        let harm = harm_of(cause);
        for id in CauseId::all_of(cause) {
            let first = || Reported { course, harm, recent: VecDeque::new() };
            let reported = self.reported.entry(id).or_insert_with(first);
            reported.recent.push_back((now, harm));
            match (reported.course, course) {
                (_, Course::Starting) => (reported.course, reported.harm) = (course, harm),
                (Course::Starting, _) => {
                    (reported.course, reported.harm) = (course, reported.harm.max(harm))
                }
                _ => {}
            }
        }
    }

    fn forget_what_is_over(&mut self, now: Timestamp) {
        self.reported.retain(|_, reported| {
            reported.recent.retain(|&(seen, _)| now - seen < MEMORY);
            if reported.recent.back().is_none_or(|&(seen, _)| seen < now) {
                reported.course = Course::Broken;
            }
            !reported.recent.is_empty()
        });
    }
}

/// Each finding that nothing explains, followed by its symptoms.
pub(super) fn causes(findings: &[Finding]) -> impl Iterator<Item = &[Finding]> {
    findings.chunk_by(|_, next| next.explained_by.is_some())
}

/// The longest wait, or the most that one thread has lost.
fn harm_of(cause: &[Finding]) -> Nanos {
    let harm = |finding: &Finding| {
        let in_short_waits = most_lost_by_one_thread(finding).scaled(WEIGHT_OF_SHORT_WAITS);
        finding.loss.worst.unwrap_or_default().max(in_short_waits)
    };
    cause.iter().map(harm).max().unwrap_or_default()
}

fn is_lasting(cause: &[Finding], window: Window) -> bool {
    let lost = cause.iter().map(most_lost_by_one_thread);
    lost.max().unwrap_or_default().share_of(window.length()) >= LASTING_SHARE
}

fn most_lost_by_one_thread(finding: &Finding) -> Nanos {
    finding.loss.victims.iter().map(|victim| victim.time).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    use crate::model::{Cgroup, Layout, Pid, Thread, Tid};
    use crate::why::Analyzer;
    use crate::why::tests::{TraceBuilder, futex};

    const WINDOW_MILLIS: u64 = 2_000;

    /// Thread 2 waits for a lock that thread 1 holds, in windows of two seconds.
    struct Service {
        trace: TraceBuilder,
        analyzer: Analyzer,
        detector: Detector,
    }

    impl Service {
        fn with_threshold(millis: u64) -> Self {
            let analyzer = TraceBuilder::analyzer(Default::default());
            Self {
                trace: TraceBuilder::new(2),
                analyzer,
                detector: Detector::new(Nanos::millis(millis)),
            }
        }

        /// Whether a window with these waits, in milliseconds, is an incident.
        fn window(&mut self, waits: &[u64]) -> bool {
            for &wait in waits {
                self.trace.wait(2, futex(0x2000, Layout::Mutex, Some(1))).pass(wait).wake(2, 1);
            }
            self.trace.pass(WINDOW_MILLIS - waits.iter().sum::<u64>());
            self.analyzer.add(&std::mem::take(&mut self.trace.events));
            let report = self.analyzer.take_window(self.trace.now());
            assert_eq!(report.findings.is_empty(), waits.is_empty());
            let is_foreseen = self.detector.finds_new_trouble(&report);
            assert_eq!(self.detector.learn(&report).len(), usize::from(is_foreseen));
            is_foreseen
        }

        fn incidents_in(&mut self, windows: usize, waits: &[u64]) -> usize {
            (0..windows).filter(|_| self.window(waits)).count()
        }
    }

    #[test]
    fn one_long_wait_or_many_short_ones_are_trouble() {
        assert!(!Service::with_threshold(100).window(&[90]));
        assert!(Service::with_threshold(100).window(&[110]));
        assert!(!Service::with_threshold(100).window(&[10; 14]));
        assert!(Service::with_threshold(100).window(&[10; 16]));
    }

    #[test]
    fn a_cause_is_one_incident_until_it_has_been_gone_for_a_while() {
        let mut service = Service::with_threshold(100);
        assert_eq!(service.incidents_in(100, &[300]), 1);
        assert_eq!(service.incidents_in(100, &[60]) + service.incidents_in(1, &[200]), 0);
        assert_eq!(service.incidents_in(10, &[]) + service.incidents_in(1, &[300]), 0);
        assert_eq!(service.incidents_in(16, &[]) + service.incidents_in(1, &[300]), 1);
    }

    #[test]
    fn a_lasting_cause_is_news_again_if_it_gets_much_worse() {
        let mut service = Service::with_threshold(100);
        assert_eq!(service.incidents_in(5, &[120]), 1);
        assert_eq!(service.incidents_in(5, &[300]), 0);
        assert_eq!(service.incidents_in(5, &[1_500]), 1);
    }

    #[test]
    fn slow_worsening_is_news_at_each_fourfold() {
        let mut service = Service::with_threshold(100);
        assert_eq!((11..=190).filter(|step| service.window(&[10 * step])).count(), 2);
    }

    #[test]
    fn a_hang_is_news_after_a_spike_of_the_same_cause() {
        let mut service = Service::with_threshold(100);
        assert_eq!(service.incidents_in(1, &[1_400]) + service.incidents_in(2, &[]), 1);
        assert_eq!(service.incidents_in(50, &[1_990]), 1);
    }

    #[test]
    fn the_same_cause_in_another_cgroup_is_another_incident() {
        let mut service = Service::with_threshold(100);
        let incidents = ["/shop", "/bank", "/shop"].map(|path| {
            let cgroup = Some(Arc::new(Cgroup { path: path.into(), quota: None }));
            service.trace.describe(Thread {
                tid: Tid(2),
                pid: Some(Pid(1)),
                cgroup,
                ..Thread::default()
            });
            service.incidents_in(3, &[300])
        });
        assert_eq!(incidents, [1, 1, 0]);
    }

    #[test]
    fn a_threshold_may_be_longer_than_a_window() {
        let mut service = Service::with_threshold(5_000);
        assert_eq!(service.incidents_in(50, &[900]), 0);
        assert_eq!(service.incidents_in(2, &[1_990]), 0);
        assert_eq!(service.incidents_in(50, &[1_990]), 1);
    }

    #[test]
    fn a_rest_does_not_end_an_incident() {
        let mut service = Service::with_threshold(100);
        assert!(service.window(&[300]));
        service.trace.pass(60_000);
        service.analyzer.start_window(service.trace.now());
        service.detector.skip(Nanos::millis(60_000));
        assert_eq!(service.incidents_in(1, &[]) + service.incidents_in(1, &[300]), 0);
    }
}
