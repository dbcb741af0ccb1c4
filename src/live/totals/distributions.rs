//! Reads the rows of bpf/distributions.h.

use anyhow::Result;
use libbpf_rs::{MapCore, MapFlags, MapHandle};
use rustc_hash::FxHashMap;

use crate::live::bpf::abi::{self, PeekaSkel, types};
use crate::model::{Bucket, Distribution, Longest, Nanos, Timestamp};

/// Gives what each row has gained since it was last taken.
pub struct Distributions {
    rows: MapHandle,
    carries: MapHandle,
    carried: FxHashMap<usize, Vec<(Bucket, u64)>>,
    taken: FxHashMap<usize, Distribution>,
}

impl Distributions {
    pub fn new(skeleton: &PeekaSkel<'_>) -> Result<Self> {
        Ok(Self {
            rows: MapHandle::try_from(&skeleton.maps.distributions)?,
            carries: MapHandle::try_from(&skeleton.maps.carries)?,
            carried: FxHashMap::default(),
            taken: FxHashMap::default(),
        })
    }

    /// Empties the queue of carries, and tells whether it held any.
    pub fn collect_carries(&mut self) -> Result<bool> {
        let mut any = false;
        while let Some(bytes) = self.carries.lookup_and_delete(&[])? {
            let carry: types::carry = abi::copy_from(&bytes);
            let (bucket, count) = (Bucket(carry.bucket as u16), u64::from(carry.count));
            let carried = self.carried.entry(carry.row as usize).or_default();
            match carried.iter_mut().find(|entry| entry.0 == bucket) {
                Some(entry) => entry.1 += count,
                None => carried.push((bucket, count)),
            }
            any = true;
        }
        Ok(any)
    }

    /// With `again`, remembers the row so that the next call gives only what is new.
    pub fn take(&mut self, index: usize, again: bool) -> Result<Distribution> {
        // A counter that wraps meanwhile must not be seen without its carry, nor the reverse.
        let mut row = self.read(index)?;
        while self.collect_carries()? {
            row = self.read(index)?;
        }

        let mut all = Distribution::default();
        (all.count, all.total) = (row.count, Nanos(row.total));
        all.longest = Some(Longest { length: Nanos(row.longest), end: Timestamp(row.longest_end) });
        for (bucket, &count) in row.buckets.iter().enumerate().filter(|entry| *entry.1 > 0) {
            all.add_to_bucket(Bucket(bucket as u16), count.into());
        }
        for &(bucket, count) in self.carried.get(&index).into_iter().flatten() {
            all.add_to_bucket(bucket, count);
        }
        let gained = all.since(&self.taken.remove(&index).unwrap_or_default());
        if again {
            self.taken.insert(index, all);
        }
        Ok(gained)
    }

    /// Makes the row ready for another task.
    pub fn clear(&mut self, index: usize) -> Result<()> {
        self.carried.remove(&index);
        self.taken.remove(&index);
        let zeros = [0; size_of::<types::distribution>()];
        Ok(self.rows.update(&(index as u32).to_ne_bytes(), &zeros, MapFlags::ANY)?)
    }

    fn read(&self, index: usize) -> Result<types::distribution> {
        let mut bytes = [0; size_of::<types::distribution>()];
        self.rows.lookup_into(&(index as u32).to_ne_bytes(), &mut bytes, MapFlags::ANY)?;
        Ok(abi::copy_from(&bytes))
    }
}
