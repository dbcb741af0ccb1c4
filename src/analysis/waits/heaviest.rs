//! Time by key, in bounded memory.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::samples::{Sampled, Samples};
use crate::model::Nanos;

/// Near `LIMIT` keys the lighter half is forgotten. Its time stays in the total, so a share is
/// never overstated.
#[derive(Clone, Debug)]
pub struct Heaviest<K, const LIMIT: usize = 256> {
    times: FxHashMap<K, Sampled>,
    total: Nanos,
}

/// A key, with the on-CPU samples that back it.
#[derive(Debug)]
pub struct Backed<'a, K> {
    pub key: &'a K,
    pub samples: Samples,
}

impl<'a, K> Backed<'a, K> {
    pub fn part<P>(&self, of: impl FnOnce(&'a K) -> &'a P) -> Backed<'a, P> {
        Backed { key: of(self.key), samples: self.samples }
    }
}

// Deriving these would ask the same of `K`.
impl<K> Copy for Backed<'_, K> {}

impl<K> Clone for Backed<'_, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, const LIMIT: usize> Default for Heaviest<K, LIMIT> {
    fn default() -> Self {
        Self { times: FxHashMap::default(), total: Nanos::ZERO }
    }
}

impl<K: Eq + Hash, const LIMIT: usize> Heaviest<K, LIMIT> {
    pub fn add(&mut self, key: K, time: impl Into<Sampled>) {
        let Sampled { time, samples } = time.into();
        // A table that is any fuller doubles.
        if self.times.len() >= LIMIT / 8 * 7 && !self.times.contains_key(&key) {
            let mut all: Vec<_> = self.times.drain().collect();
            all.sort_by_key(|entry| Reverse(entry.1.time));
            self.times.extend(all.into_iter().take(LIMIT / 2));
        }
        let sum = self.times.entry(key).or_default();
        *sum = Sampled { time: sum.time + time, samples: sum.samples + samples };
        self.total += time;
    }

    pub fn total(&self) -> Nanos {
        self.total
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, Nanos)> + Clone {
        self.times.iter().map(|(key, sum)| (key, sum.time))
    }

    pub fn backed(&self) -> impl Iterator<Item = (Backed<'_, K>, Nanos)> + Clone {
        self.times.iter().map(|(key, sum)| (Backed { key, samples: sum.samples }, sum.time))
    }

    pub fn heaviest(&self) -> Option<(&K, Nanos)> {
        self.iter().max_by_key(|entry| entry.1)
    }

    pub fn merge(&mut self, other: Self) {
        let total = self.total + other.total;
        other.times.into_iter().for_each(|(key, time)| self.add(key, time));
        self.total = total;
    }
}

/// Groups timed items by a key: each group's time and items, the heaviest first.
pub fn grouped<T, K: Ord>(
    items: impl IntoIterator<Item = (T, Nanos)>,
    key: impl Fn(&T) -> K,
) -> Vec<(Nanos, Vec<(T, Nanos)>)> {
    let mut groups = std::collections::BTreeMap::<K, (Nanos, Vec<_>)>::new();
    for (item, time) in items {
        let group = groups.entry(key(&item)).or_default();
        group.0 += time;
        group.1.push((item, time));
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.iter_mut().for_each(|group| group.1.sort_by_key(|item| Reverse(item.1)));
    groups.sort_by_key(|group| Reverse(group.0));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_key_outlasts_a_flood_of_light_ones() {
        let mut times = Heaviest::<u32, 16>::default();
        for light in 1..=1000 {
            times.add(0, Nanos(2));
            times.add(light, Nanos(1));
        }
        assert!(times.iter().count() <= 16);
        assert_eq!((times.heaviest(), times.total()), (Some((&0, Nanos(2000))), Nanos(3000)));
    }
}
