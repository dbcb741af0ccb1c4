//! Chooses the goroutines that a sweep reads, when there are too many to read them all.
//!
//! A few handlers at work must not be lost among 100,000 idle connections. So a survey goes round
//! the list without reading stacks, and picks out the goroutines that move or that are unlike their
//! neighbours. Those are watched, and read in every sweep. Of the crowd that is left, each sweep
//! reads every nth, from a random start, and lets it stand for n. The choice is made before the
//! reading, so the sums are unbiased whatever the survey picks.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::goroutine::{Goroutine, Status};

/// All goroutines are watched up to this number. Past it, no more than this many that move are.
const MAX_WATCHED: usize = 512;
/// There is this much more room for those that are unlike their neighbours.
const ROOM_FOR_RARE: usize = 256;
/// A goroutine is rare if no more than this many in its part of the survey look like it.
const RARE_COUNT: usize = 32;
const SURVEYED_PER_SWEEP: usize = 2048;
const CROWD_SAMPLES: usize = 64;
/// Before the first sweep, the survey gets a start of this many parts.
const PARTS_AT_START: usize = 64;
/// A goroutine stays watched for this many sweeps after the survey should have come by again.
const GRACE_SWEEPS: u64 = 100;

#[derive(Default)]
pub struct Selection {
    sweeps: u64,
    /// By its place in the list, the sweep up to which a goroutine is watched.
    watched: BTreeMap<usize, u64>,
    /// A hash of each goroutine's fields at the last survey, or 0 before the first.
    fingerprints: Vec<u32>,
    next_surveyed: usize,
}

pub struct Choice {
    pub watched: Vec<usize>,
    pub crowd: Vec<usize>,
    /// The number of goroutines that each of `crowd` stands for.
    pub stride: usize,
}

impl Selection {
    /// How many parts of a list of this length to survey at once, so that the first sweeps already
    /// watch the right goroutines.
    pub fn parts_at_start(length: usize) -> usize {
        length.div_ceil(SURVEYED_PER_SWEEP).min(PARTS_AT_START)
    }

    /// The part of a list of this length that is to be surveyed now.
    pub fn next_survey(&mut self, length: usize) -> Range<usize> {
        if length <= MAX_WATCHED {
            return 0..0;
        }
        self.fingerprints.resize(length, 0);
        let start = self.next_surveyed;
        let end = length.min(start + SURVEYED_PER_SWEEP);
        self.next_surveyed = if end == length { 0 } else { end };
        start..end
    }

    pub fn add_survey(&mut self, goroutines: &[(usize, Goroutine)]) {
        let looks = |goroutine: &Goroutine| (goroutine.entry, goroutine.depth());
        let mut counts = FxHashMap::<_, usize>::default();
        for (_, goroutine) in goroutines {
            *counts.entry(looks(goroutine)).or_default() += 1;
        }
        let round = self.fingerprints.len().div_ceil(SURVEYED_PER_SWEEP) as u64;
        let until = self.sweeps + round + GRACE_SWEEPS;
        for (index, goroutine) in goroutines {
            let fingerprint = FxBuildHasher.hash_one(goroutine) as u32 | 1;
            let before = std::mem::replace(&mut self.fingerprints[*index], fingerprint);
            let has_moved = before != 0 && before != fingerprint;
            let room = match goroutine.status {
                Status::Unused if !has_moved => continue,
                Status::Unused => MAX_WATCHED,
                _ if counts[&looks(goroutine)] <= RARE_COUNT => MAX_WATCHED + ROOM_FOR_RARE,
                Status::Waiting if !has_moved => continue,
                _ => MAX_WATCHED,
            };
            if self.watched.len() < room || self.watched.contains_key(index) {
                self.watched.insert(*index, until);
            }
        }
    }

    pub fn choose(&mut self, length: usize, random: u64) -> Choice {
        self.sweeps += 1;
        if length <= MAX_WATCHED {
            return Choice { watched: (0..length).collect(), crowd: Vec::new(), stride: 1 };
        }
        self.watched.retain(|_, until| *until >= self.sweeps);
        // Goroutines are often started in pairs or fours, which an even stride would keep apart.
        let stride = length.div_ceil(CROWD_SAMPLES) | 1;
        let crowd = (random as usize % stride..length).step_by(stride);
        Choice {
            watched: self.watched.keys().copied().collect(),
            crowd: crowd.filter(|index| !self.watched.contains_key(index)).collect(),
            stride,
        }
    }
}
