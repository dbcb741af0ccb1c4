//! Works out single pauses from how a JVM's totals grow between two looks.
//!
//! Sums and counts are exact. If several pauses of one collector fall between two looks, the last has
//! its own length, and the others share the rest.

use super::safepoints::{CollectorTotals, Totals};
use crate::model::{Nanos, Pause, Pid, Timestamp};

/// Less than this between two looks, outside of collections, is no pause worth telling.
const NEGLIGIBLE: Nanos = Nanos::micros(200);
/// More pauses than this between two looks are told as so many longer ones.
const MAX_PAUSES_AT_ONCE: u64 = 256;
const UNNAMED_OPERATION: &str = "safepoint";

pub struct PauseFinder {
    pid: Pid,
    /// The totals when a safepoint was last seen to have ended.
    settled: Totals,
    /// The number of safepoints that have been told, or passed over.
    counted: u64,
    last_look: Timestamp,
    /// The first look that found the pause that is under way.
    stopped_since: Option<Timestamp>,
    /// Time that was told before the JVM had added it to its total.
    told_early: Nanos,
}

impl Totals {
    fn running_collector(&self) -> Option<&CollectorTotals> {
        self.collectors.iter().find(|collector| collector.is_running)
    }

    fn shows_a_stop(&self) -> bool {
        self.is_stopped == Some(true) || self.running_collector().is_some()
    }
}

impl PauseFinder {
    pub fn new(pid: Pid, totals: Totals, now: Timestamp) -> Self {
        Self {
            pid,
            counted: totals.safepoints.saturating_sub(totals.shows_a_stop().into()),
            last_look: now,
            stopped_since: totals.shows_a_stop().then_some(now),
            told_early: Nanos::ZERO,
            settled: totals,
        }
    }

    /// The pauses that have ended since the last look, the earliest first.
    pub fn look(&mut self, totals: Totals, now: Timestamp) -> Vec<Pause> {
        let last_look = std::mem::replace(&mut self.last_look, now);
        if totals.time == self.settled.time {
            if totals.safepoints > self.counted {
                self.stopped_since.get_or_insert(now);
            }
            return Vec::new();
        }
        let ended = totals.safepoints.saturating_sub(totals.shows_a_stop().into());
        let count = ended.saturating_sub(self.counted);
        let mut pauses = self.ended_pauses(&totals, count);

        let mut end = totals.last_end.filter(|end| (last_look..=now).contains(end)).unwrap_or(now);
        for pause in pauses.iter_mut().rev() {
            pause.end = end;
            end = end - pause.length;
        }
        self.counted = ended;
        self.stopped_since = totals.shows_a_stop().then_some(now);
        self.settled = totals;
        pauses
    }

    /// The pause that is still under way, as far as it has been seen.
    pub fn open_pause(&self, totals: &Totals) -> Option<Pause> {
        let length = self.last_look - self.stopped_since?;
        let mut pause = match totals.running_collector() {
            Some(collector) => self.pause(&collector.name, true, length),
            None => self.pause(
                totals.last_operation.as_deref().unwrap_or(UNNAMED_OPERATION),
                false,
                length,
            ),
        };
        if totals.running_collector().is_none() && totals.time_to_stop == self.settled.time_to_stop
        {
            pause.time_to_stop = length;
        }
        (length >= NEGLIGIBLE).then_some(pause)
    }

    fn ended_pauses(&mut self, totals: &Totals, count: u64) -> Vec<Pause> {
        let mut pauses = Vec::new();
        let mut collections: u64 = 0;
        for (before, after) in self.settled.collectors.iter().zip(&totals.collectors) {
            let count = after.count.saturating_sub(before.count);
            collections = collections.saturating_add(count);
            let lengths = divide(after.time - before.time, count, after.last_length);
            pauses.extend(lengths.into_iter().map(|length| self.pause(&after.name, true, length)));
        }

        let time = totals.time - self.settled.time;
        let time_to_stop = totals.time_to_stop - self.settled.time_to_stop;
        let known = pauses.iter().map(|pause| pause.length).chain([self.told_early]);
        let known = Nanos(known.fold(0, |sum, part| part.0.saturating_add(sum)));
        self.told_early = known - time;
        let mut rest = time - known;

        let others = count.saturating_sub(collections).max(pauses.is_empty().into());
        let is_notable = rest >= NEGLIGIBLE || (pauses.is_empty() && time_to_stop >= NEGLIGIBLE);
        if others > 0 && is_notable {
            let is_last = others == 1 && pauses.is_empty() && !totals.shows_a_stop();
            let name = totals.last_operation.as_deref().filter(|_| is_last);
            let name = name.unwrap_or(UNNAMED_OPERATION);
            let lengths = divide(std::mem::take(&mut rest), others, None);
            pauses.extend(lengths.into_iter().map(|length| self.pause(name, false, length)));
        }
        // What is left was spent around the collections.
        let shares = divide(time_to_stop, pauses.len() as u64, None);
        for (pause, share) in pauses.iter_mut().zip(shares) {
            pause.time_to_stop = share;
            pause.length = Nanos(
                pause.length.0.saturating_add(share.0).saturating_add(std::mem::take(&mut rest).0),
            );
        }
        pauses
    }

    fn pause(&self, cause: &str, is_collection: bool, length: Nanos) -> Pause {
        Pause {
            pid: self.pid,
            end: self.last_look,
            length,
            time_to_stop: Nanos::ZERO,
            cause: cause.into(),
            is_collection,
        }
    }
}

/// Cuts a time into parts, of which the last may be known.
fn divide(total: Nanos, count: u64, last: Option<Nanos>) -> Vec<Nanos> {
    let count = count.min(MAX_PAUSES_AT_ONCE);
    let last = last.filter(|&last| count > 1 && last <= total);
    let others = count - u64::from(last.is_some());
    let each = (total - last.unwrap_or_default()).0.checked_div(others).unwrap_or_default();
    std::iter::repeat_n(Nanos(each), others as usize).chain(last).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays the part of a JVM. Its times are in milliseconds.
    struct Jvm {
        totals: Totals,
        now: Timestamp,
        finder: PauseFinder,
    }

    impl Jvm {
        fn new() -> Self {
            let young = CollectorTotals { name: "young".into(), ..CollectorTotals::default() };
            let totals = Totals { collectors: vec![young], ..Totals::default() };
            let now = Timestamp(0);
            Self { finder: PauseFinder::new(Pid(1), totals.clone(), now), totals, now }
        }

        fn stop(&mut self, time_to_stop: u64, collects: bool) {
            self.totals.safepoints += 1;
            self.totals.time_to_stop += Nanos::millis(time_to_stop);
            self.totals.collectors[0].is_running = collects;
        }

        fn resume(&mut self, work: u64) {
            self.totals.time += Nanos::millis(work);
            let young = &mut self.totals.collectors[0];
            if std::mem::take(&mut young.is_running) {
                young.count += 1;
                young.time += Nanos::millis(work);
                young.last_length = Some(Nanos::millis(work));
            }
        }

        fn pause(&mut self, time_to_stop: u64, work: u64, collects: bool) {
            self.stop(time_to_stop, collects);
            self.resume(work);
        }

        fn look(&mut self) -> Vec<String> {
            self.now = self.now + Nanos::millis(1000);
            self.finder.look(self.totals.clone(), self.now).iter().map(in_words).collect()
        }
    }

    fn in_words(pause: &Pause) -> String {
        let millis = |time: Nanos| time.0 / 1_000_000;
        format!("{} {}/{}", pause.cause, millis(pause.time_to_stop), millis(pause.length))
    }

    #[test]
    fn each_pause_is_told_once_it_has_ended() {
        let mut jvm = Jvm::new();
        jvm.stop(2, true);
        assert_eq!(jvm.look(), [""; 0]);
        jvm.resume(40);
        assert_eq!(jvm.look(), ["young 2/42"]);
        jvm.totals.last_operation = Some("ThreadDump".into());
        jvm.pause(300, 1, false);
        assert_eq!(jvm.look(), ["ThreadDump 300/301"]);
        assert_eq!(jvm.look(), [""; 0]);
    }

    #[test]
    fn pauses_between_two_looks_keep_their_count_and_sum() {
        let mut jvm = Jvm::new();
        for work in [1, 3, 5] {
            jvm.pause(0, work, true);
        }
        jvm.pause(0, 7, false);
        jvm.stop(0, true);
        jvm.totals.collectors[0].last_length = None;
        assert_eq!(jvm.look(), ["young 0/3", "young 0/3", "young 0/3", "safepoint 0/7"]);
        jvm.resume(9);
        jvm.pause(0, 1, true);
        assert_eq!(jvm.look(), ["young 0/9", "young 0/1"]);
    }

    #[test]
    fn a_pause_that_outlasts_the_capture_is_told_too() {
        let mut jvm = Jvm::new();
        jvm.stop(1, true);
        jvm.look();
        jvm.look();
        assert_eq!(in_words(&jvm.finder.open_pause(&jvm.totals).unwrap()), "young 0/1000");
        jvm.resume(2000);
        jvm.look();
        assert_eq!(jvm.finder.open_pause(&jvm.totals), None);
    }
}
