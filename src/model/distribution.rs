//! A distribution of times: exact count, sum and extremes, and a log-linear histogram.

use hdrhistogram::Histogram;

use super::{Nanos, Timestamp};

/// The narrowest bucket is 2^6 ns wide.
const UNIT_BITS: u32 = 6;
/// Each power of two has 2^4 buckets: hdrhistogram's layout at one significant digit.
const SUB_BITS: u32 = 4;

/// A range of times that is at most a sixteenth as wide as its start, or 64 ns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bucket(pub u16);

impl Bucket {
    pub fn of(time: Nanos) -> Self {
        let units = time.0 >> UNIT_BITS;
        let shift = (units | 1 << SUB_BITS).ilog2() - SUB_BITS;
        Self(((shift << SUB_BITS) + (units >> shift) as u32) as u16)
    }

    pub fn start(self) -> Nanos {
        let shift = (self.0 >> SUB_BITS).saturating_sub(1);
        Nanos(u64::from(self.0 - (shift << SUB_BITS)) << shift << UNIT_BITS)
    }
}

/// The longest time in a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Longest {
    pub length: Nanos,
    pub end: Timestamp,
}

impl Longest {
    pub fn start(self) -> Timestamp {
        self.end - self.length
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution {
    pub count: u64,
    pub total: Nanos,
    /// Of equals, the earliest.
    pub longest: Option<Longest>,
    /// Only those in use, in order: most threads use few.
    buckets: Vec<(Bucket, u64)>,
}

impl Distribution {
    pub fn record(&mut self, length: Nanos, end: Timestamp) {
        self.count += 1;
        self.total += length;
        self.offer_longest(Longest { length, end });
        self.add_to_bucket(Bucket::of(length), 1);
    }

    pub fn offer_longest(&mut self, offer: Longest) {
        if self.longest.is_none_or(|best| (offer.length, best.end) > (best.length, offer.end)) {
            self.longest = Some(offer);
        }
    }

    pub fn add_to_bucket(&mut self, bucket: Bucket, count: u64) {
        let search = || self.buckets.binary_search_by_key(&bucket, |entry| entry.0);
        match self.guess(bucket).map_or_else(search, Ok) {
            Ok(index) => self.buckets[index].1 += count,
            Err(index) => self.buckets.insert(index, (bucket, count)),
        }
    }

    /// Finds a bucket whose neighbours are in use, as those of a busy one are. A binary search
    /// touches more cache lines, and took a quarter of the time of a replay.
    fn guess(&self, bucket: Bucket) -> Option<usize> {
        let (lowest, _) = *self.buckets.first()?;
        let probe = usize::from(bucket.0.checked_sub(lowest.0)?).min(self.buckets.len() - 1);
        let (probed, _) = self.buckets[probe];
        let index = probe.checked_sub(probed.0.checked_sub(bucket.0)?.into())?;
        let (found, _) = self.buckets[index];
        (found == bucket).then_some(index)
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total += other.total;
        if let Some(longest) = other.longest {
            self.offer_longest(longest);
        }
        for &(bucket, count) in &other.buckets {
            self.add_to_bucket(bucket, count);
        }
    }

    /// What was added after `earlier`, with this one's longest.
    pub fn since(&self, earlier: &Self) -> Self {
        let count = self.count.saturating_sub(earlier.count);
        let gain = |&(bucket, count): &(Bucket, u64)| {
            let found = earlier.buckets.binary_search_by_key(&bucket, |entry| entry.0);
            let before = found.map_or(0, |index| earlier.buckets[index].1);
            (count > before).then(|| (bucket, count - before))
        };
        Self {
            count,
            total: self.total - earlier.total,
            longest: self.longest.filter(|_| count > 0),
            buckets: self.buckets.iter().filter_map(gain).collect(),
        }
    }

    pub fn buckets(&self) -> &[(Bucket, u64)] {
        &self.buckets
    }

    pub fn max(&self) -> Option<Nanos> {
        self.longest.map(|longest| longest.length)
    }

    pub fn mean(&self) -> Option<Nanos> {
        self.total.0.checked_div(self.count).map(Nanos)
    }

    /// The middle of each quantile's bucket, so within 3.2% or 32 ns; in the last, the maximum.
    pub fn quantiles<const N: usize>(&self, quantiles: [f64; N]) -> [Option<Nanos>; N] {
        let Some(&(last, _)) = self.buckets.last() else {
            return [None; N];
        };
        let highest = last.start().0.max(2 << UNIT_BITS);
        let mut histogram = Histogram::<u64>::new_with_bounds(1 << UNIT_BITS, highest, 1)
            .expect("the upper bound is at least twice the lower");
        for &(bucket, count) in &self.buckets {
            histogram.saturating_record_n(bucket.start().0, count);
        }
        quantiles.map(|quantile| {
            let middle = Nanos(histogram.median_equivalent(histogram.value_at_quantile(quantile)));
            self.max().filter(|&max| Bucket::of(max) <= Bucket::of(middle)).or(Some(middle))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_the_range_as_hdrhistogram_does() {
        let layout = Histogram::<u64>::new_with_bounds(1 << UNIT_BITS, u64::MAX, 1).unwrap();
        for index in 1..=Bucket::of(Nanos::MAX).0 {
            let start = Bucket(index).start();
            assert_eq!(Bucket::of(start), Bucket(index));
            assert_eq!(Bucket::of(start - Nanos(1)), Bucket(index - 1));
            assert_eq!(layout.lowest_equivalent(start.0), start.0);
        }
    }

    #[test]
    fn quantiles_are_close_and_never_pass_the_maximum() {
        let mut times = Distribution::default();
        assert_eq!(times.quantiles([0.5]), [None]);
        for micros in 1..=1000 {
            times.record(Nanos::micros(micros), Timestamp(micros));
        }
        let [p50, p999] = times.quantiles([0.5, 0.999]).map(Option::unwrap);
        assert!(p50.0.abs_diff(500_000) < 16_000, "{p50}");
        assert_eq!(p999, Nanos::millis(1));
    }
}
