//! The on-CPU samples behind a share of time.

use std::iter::Sum;
use std::ops::Add;

use crate::model::{Nanos, Timestamp};

/// Fewer samples tell only of the runs in which they fell.
const ENOUGH: usize = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Samples {
    /// A sample counts again for each thread that waited meanwhile, and for each wait that was
    /// passed over in favour of its own.
    weight: f32,
    /// The low bits of the first few samples' times, which tell them apart. An empty place holds 0.
    distinct: [u32; ENOUGH],
}

impl Samples {
    pub fn one(time: Timestamp) -> Self {
        let mut distinct = [0; ENOUGH];
        distinct[0] = time.0 as u32 | 1;
        Self { weight: 1.0, distinct }
    }

    pub fn are_enough(self) -> bool {
        !self.distinct.contains(&0)
    }

    pub fn share_of(self, all: Self) -> f64 {
        (self.weight / all.weight).into()
    }
}

impl Add for Samples {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.weight += other.weight;
        for new in other.distinct.into_iter().take_while(|&id| id != 0) {
            if let Some(place) = self.distinct.iter_mut().find(|id| [0, new].contains(id)) {
                *place = new;
            }
        }
        self
    }
}

impl Sum for Samples {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// Time, with the samples that fell in it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampledTime {
    pub time: Nanos,
    pub samples: Samples,
}

impl SampledTime {
    pub fn scaled(self, factor: f64) -> Self {
        let samples = Samples { weight: self.samples.weight * factor as f32, ..self.samples };
        Self { time: self.time.scaled(factor), samples }
    }
}

impl From<Nanos> for SampledTime {
    fn from(time: Nanos) -> Self {
        Self { time, samples: Samples::default() }
    }
}
