//! Time by key, in bounded memory.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::samples::{SampledTime, Samples};
use crate::model::Nanos;

/// Near `LIMIT` keys, the half with the least time is forgotten. That time stays in the total, so
/// a share is never overstated.
#[derive(Clone, Debug)]
pub struct TopK<K, const LIMIT: usize = 256> {
    times: FxHashMap<K, SampledTime>,
    total: Nanos,
}

/// One key with its time, and the on-CPU samples that fell in that time.
#[derive(Debug)]
pub struct Tally<'a, K> {
    pub key: &'a K,
    pub time: Nanos,
    pub samples: Samples,
}

impl<'a, K> Tally<'a, K> {
    /// The same time under a part of the key.
    pub fn narrowed<P>(self, part_of: impl FnOnce(&'a K) -> &'a P) -> Tally<'a, P> {
        Tally { key: part_of(self.key), time: self.time, samples: self.samples }
    }
}

// Deriving these would ask the same of `K`.
impl<K> Copy for Tally<'_, K> {}

impl<K> Clone for Tally<'_, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, const LIMIT: usize> Default for TopK<K, LIMIT> {
    fn default() -> Self {
        Self { times: FxHashMap::default(), total: Nanos::ZERO }
    }
}

impl<K: Eq + Hash, const LIMIT: usize> TopK<K, LIMIT> {
    pub fn add(&mut self, key: K, time: impl Into<SampledTime>) {
        let added = time.into();
        // A hash table that is any fuller doubles its size.
        if self.times.len() >= LIMIT / 8 * 7 && !self.times.contains_key(&key) {
            let mut all: Vec<_> = self.times.drain().collect();
            all.sort_by_key(|(_, sum)| Reverse(sum.time));
            self.times.extend(all.into_iter().take(LIMIT / 2));
        }
        let sum = self.times.entry(key).or_default();
        sum.time += added.time;
        sum.samples = sum.samples + added.samples;
        self.total += added.time;
    }

    pub fn total(&self) -> Nanos {
        self.total
    }

    pub fn iter(&self) -> impl Iterator<Item = Tally<'_, K>> + Clone {
        self.times.iter().map(|(key, sum)| Tally { key, time: sum.time, samples: sum.samples })
    }

    pub fn heaviest(&self) -> Option<Tally<'_, K>> {
        self.iter().max_by_key(|tally| tally.time)
    }

    pub fn merge(&mut self, other: Self) {
        let total = self.total + other.total;
        for (key, time) in other.times {
            self.add(key, time);
        }
        self.total = total;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_key_outlasts_a_flood_of_light_ones() {
        let mut times = TopK::<u32, 16>::default();
        for light in 1..=1000 {
            times.add(0, Nanos(2));
            times.add(light, Nanos(1));
        }
        assert!(times.iter().count() <= 16);
        let heaviest = times.heaviest().unwrap();
        assert_eq!((*heaviest.key, heaviest.time, times.total()), (0, Nanos(2000), Nanos(3000)));
    }
}
