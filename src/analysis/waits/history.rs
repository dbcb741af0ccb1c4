//! The past of a thread, a CPU or a lock, in bounded memory.

use crate::model::{Timestamp, Window};

const EXACT_SPANS: usize = 96;
const SPANS_PER_TIER: usize = 32;
/// The first is exact. The grids of the others run from 66 µs to 4.3 s.
const TIERS: u32 = 10;

/// The latest spans are exact. An older one is kept only if it holds a point of a grid that grows
/// coarser with age, and is then stretched to the grid. So the answer about any stretch of time
/// is without bias, and its error is a small part of its age.
#[derive(Debug)]
pub struct History<T> {
    /// The newest first.
    tiers: Vec<Tier<T>>,
}

/// A ring, in which a new span takes the place of the oldest.
#[derive(Debug)]
struct Tier<T> {
    spans: Vec<(Window, T)>,
    oldest: usize,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        Self { tiers: Vec::new() }
    }
}

impl<T> History<T> {
    /// The window must not begin before the last one's end.
    pub fn push(&mut self, window: Window, value: T) {
        let mut span = (window, value);
        for tier in 0..TIERS {
            let (shift, room) =
                if tier == 0 { (0, EXACT_SPANS) } else { (14 + 2 * tier, SPANS_PER_TIER) };
            let snap = |time: Timestamp| Timestamp(time.0 >> shift << shift);
            span.0 = Window::new(snap(span.0.start), snap(span.0.end));
            if span.0.start >= span.0.end {
                return;
            }
            if self.tiers.len() == tier as usize {
                self.tiers.push(Tier { spans: Vec::new(), oldest: 0 });
            }
            let Tier { spans, oldest } = &mut self.tiers[tier as usize];
            if spans.len() < room {
                return spans.push(span);
            }
            std::mem::swap(&mut spans[*oldest], &mut span);
            *oldest = if *oldest + 1 < room { *oldest + 1 } else { 0 };
        }
    }

    /// What is known of a window, clipped to it, newest first.
    pub fn during(&self, window: Window) -> impl Iterator<Item = (Window, &T)> {
        let runs =
            self.tiers.iter().flat_map(|tier| <[_; 2]>::from(tier.spans.split_at(tier.oldest)));
        runs.flat_map(move |run| {
            run[..run.partition_point(|(span, _)| span.start < window.end)].iter().rev()
        })
        .take_while(move |(span, _)| span.end > window.start)
        .map(move |(span, value)| (span.clip(window), value))
    }

    /// The exact spans that begin at a time or later.
    pub fn since_mut(&mut self, time: Timestamp) -> impl Iterator<Item = &mut T> {
        let exact = self.tiers.first_mut().into_iter().flat_map(|tier| {
            let (newer, older) = tier.spans.split_at_mut(tier.oldest);
            older.iter_mut().chain(newer).rev()
        });
        exact.take_while(move |(span, _)| span.start >= time).map(|(_, value)| value)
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
        history.during(window).filter(|span| *span.1 == works).map(|span| span.0.length()).sum()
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
