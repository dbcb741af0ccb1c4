//! The past of a thread, a CPU or a lock, in bounded memory.

use std::collections::VecDeque;

use crate::model::{Timestamp, Window};

const EXACT_SPANS: usize = 96;
/// Thinning many spans at once finds the tiers in the cache.
const THINNED_AT_ONCE: usize = 16;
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
    use crate::model::Nanos;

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
