//! The past of a thread, a CPU or a lock, in bounded memory.

use std::collections::VecDeque;

use super::lookup_budget::scatter;
use crate::model::{Nanos, Timestamp, Window};

const EXACT_SPANS: usize = 96;
/// Thinning many spans at once finds the tiers in the cache.
const THINNED_AT_ONCE: usize = 16;
/// A history is brief while it has no more spans than this.
const BRIEF_SPANS: usize = 16;
/// So many of those are never merged.
const BRIEF_EXACT_SPANS: usize = 6;
const SPANS_PER_TIER: usize = 32;
/// The grid of each tier, as a power of two: from 66 µs to 4.3 s.
const GRIDS: [u32; 9] = [16, 18, 20, 22, 24, 26, 28, 30, 32];

/// Windows with their values, the oldest first.
type Spans<T> = VecDeque<(Window, T)>;

/// The latest spans are exact. An older one is kept only if it holds a point of a grid that grows
/// coarser with age, and is then stretched to the grid. So the answer about any stretch of time
/// is without bias, and its error is a small part of its age.
#[derive(Debug)]
pub struct History<T> {
    exact: Spans<T>,
    /// The older spans, on ever coarser grids.
    tiers: Vec<Spans<T>>,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        Self { exact: Spans::new(), tiers: Vec::new() }
    }
}

impl<T> History<T> {
    /// The window must not begin before the last one's end.
    #[inline]
    pub fn push(&mut self, window: Window, value: T) {
        if self.exact.len() == EXACT_SPANS {
            self.thin();
        }
        if window.start < window.end {
            self.exact.push_back((window, value));
        }
    }

    /// If a brief history is full, this is the start of the spans that it keeps exact.
    pub fn outgrows_briefness_from(&self) -> Option<Timestamp> {
        (self.exact.len() >= BRIEF_SPANS)
            .then(|| self.exact[BRIEF_SPANS - BRIEF_EXACT_SPANS].0.start)
    }

    /// Makes room in a brief history. Of the older spans, the two neighbours that are shortest for their
    /// age become one. That gets the value of either, by a lot that goes by their lengths.
    pub fn merge_two(&mut self, now: Timestamp) {
        let both =
            |first: usize| Window::new(self.exact[first].0.start, self.exact[first + 1].0.end);
        let coarseness = |first: &usize| both(*first).length().share_of(now - both(*first).start);
        let older = 0..self.exact.len().saturating_sub(BRIEF_EXACT_SPANS + 1);
        let Some(first) = older.min_by(|a, b| coarseness(a).total_cmp(&coarseness(b))) else {
            return;
        };
        let window = both(first);
        let lot = Nanos(scatter(now.0) % window.length().0);
        let loser = if lot < self.exact[first].0.length() { first + 1 } else { first };
        self.exact.remove(loser);
        self.exact[first].0 = window;
    }

    #[cold]
    fn thin(&mut self) {
        for (mut window, mut value) in self.exact.drain(..THINNED_AT_ONCE) {
            for (depth, grid) in GRIDS.into_iter().enumerate() {
                let snap = |time: Timestamp| Timestamp(time.0 >> grid << grid);
                window = Window::new(snap(window.start), snap(window.end));
                if window.start >= window.end {
                    break;
                }
                if depth == self.tiers.len() {
                    self.tiers.push(Spans::new());
                }
                let tier = &mut self.tiers[depth];
                let oldest = if tier.len() == SPANS_PER_TIER { tier.pop_front() } else { None };
                tier.push_back((window, value));
                let Some(oldest) = oldest else { break };
                // What this tier has no room for moves on to the next.
                (window, value) = oldest;
            }
        }
    }

    /// What is known of a window, clipped to it, newest first.
    pub fn during(&self, window: Window) -> impl Iterator<Item = (Window, &T)> {
        let tiers = std::iter::once(&self.exact).chain(&self.tiers);
        tiers
            .flat_map(move |spans| {
                spans.range(..spans.partition_point(|(span, _)| span.start < window.end)).rev()
            })
            .take_while(move |(span, _)| span.end > window.start)
            .map(move |(span, value)| (span.clip(window), value))
    }

    /// The exact spans that begin at a time or later.
    pub fn since_mut(&mut self, time: Timestamp) -> impl Iterator<Item = &mut T> {
        let newest_first = self.exact.iter_mut().rev();
        newest_first.take_while(move |(span, _)| span.start >= time).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minute of 30 µs at work and 70 µs at rest.
    fn busy_minute() -> (History<bool>, Timestamp) {
        let (mut history, mut now) = (History::default(), Timestamp(0));
        for (works, micros) in [(true, 30), (false, 70)].into_iter().cycle().take(1_200_000) {
            history.push(Window::new(now, now + Nanos::micros(micros)), works);
            now = now + Nanos::micros(micros);
        }
        (history, now)
    }

    fn time(history: &History<bool>, window: Window, works: bool) -> Nanos {
        history
            .during(window)
            .filter(|(_, did)| **did == works)
            .map(|(span, _)| span.length())
            .sum()
    }

    #[test]
    fn the_recent_past_is_exact() {
        let (history, now) = busy_minute();
        let window = Window::new(now - Nanos::micros(1_085), now - Nanos::micros(10));
        assert_eq!(time(&history, window, true), Nanos::micros(315));
        assert_eq!(time(&history, window, false), Nanos::micros(760));
    }

    #[test]
    fn brief_histories_cover_all_the_past_without_bias() {
        let work_in_one = |seed: u64| {
            let (mut history, start) = (History::default(), Timestamp(seed * 1_000_003));
            let mut now = start;
            for (works, millis) in [(true, 3), (false, 7)].into_iter().cycle().take(200) {
                if history.outgrows_briefness_from().is_some() {
                    history.merge_two(now);
                }
                history.push(Window::new(now, now + Nanos::millis(millis)), works);
                now = now + Nanos::millis(millis);
            }
            assert_eq!(history.during(Window::ALWAYS).count(), BRIEF_SPANS);
            let [work, rest] = [true, false].map(|works| time(&history, Window::ALWAYS, works));
            assert_eq!(work + rest, now - start);
            work.share_of(now - start)
        };
        let mean = (0..500).map(work_in_one).sum::<f64>() / 500.0;
        assert!((0.26..0.34).contains(&mean), "{mean}");
    }

    #[test]
    fn the_distant_past_keeps_its_proportions_in_few_spans() {
        let (history, now) = busy_minute();
        assert!(history.during(Window::ALWAYS).count() <= 384);
        for millis in [100, 3_000, 60_000] {
            let window = Window::new(now - Nanos::millis(millis), now);
            let [work, rest] =
                [true, false].map(|works| time(&history, window, works).share_of(window.length()));
            assert!(
                (0.15..0.45).contains(&work) && (0.9..=1.0).contains(&(work + rest)),
                "{millis} ms: {work} {rest}"
            );
        }
    }
}
