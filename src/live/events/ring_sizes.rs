//! Decides how large each CPU's ring of events is.
//!
//! One CPU of a large machine switches as fast as one of a small machine, so a ring shrinks only a
//! little with the number of CPUs. Virtual machines often have room for hundreds of CPUs that never
//! come online. Those get small rings, and take nothing from the others.

use std::collections::BTreeSet;

use crate::live::bpf::abi::types;
use crate::live::host;
use crate::model::Cpu;

/// A ring of this size holds about 30,000 switches with their wakeups and calls.
pub const FULL_RING_BYTES: usize = 4 << 20;

const ONLINE: Budget = Budget { total_bytes: 64 << 20, min_ring_bytes: 1 << 20 };
const OFFLINE: Budget = Budget { total_bytes: 16 << 20, min_ring_bytes: 128 << 10 };

/// The memory that the rings of some CPUs share.
struct Budget {
    total_bytes: usize,
    min_ring_bytes: usize,
}

impl Budget {
    /// The size of each ring, which is a power of two.
    fn ring_cells(&self, cpus: usize) -> u32 {
        let share = self.total_bytes / cpus.next_power_of_two();
        let bytes = share.clamp(self.min_ring_bytes, FULL_RING_BYTES);
        (bytes / size_of::<types::event>()) as u32
    }
}

/// The number of cells in the ring of each possible CPU.
pub fn ring_cells(possible_cpus: usize) -> Vec<u32> {
    share_out(possible_cpus, &host::online_cpus())
}

/// If no CPU is known to be online, any may be.
fn share_out(possible_cpus: usize, online: &BTreeSet<Cpu>) -> Vec<u32> {
    let is_online = |&cpu: &usize| online.is_empty() || online.contains(&Cpu(cpu as u16));
    let online_cpus = (0..possible_cpus).filter(is_online).count();
    let online_cells = ONLINE.ring_cells(online_cpus);
    let offline_cells = OFFLINE.ring_cells(possible_cpus - online_cpus).min(online_cells);
    let cells_of = |cpu| if is_online(&cpu) { online_cells } else { offline_cells };
    (0..possible_cpus).map(cells_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring_kib(possible_cpus: usize, online: &str) -> Vec<usize> {
        let cells = share_out(possible_cpus, &host::parse_cpu_list(online));
        cells.into_iter().map(|cells| cells as usize * size_of::<types::event>() / 1024).collect()
    }

    #[test]
    fn cpus_that_are_offline_take_nothing_from_the_others() {
        assert_eq!(ring_kib(64, "0-1,3\n")[..5], [4096, 4096, 256, 4096, 256]);
        assert_eq!(ring_kib(4, "0"), [4096; 4]);
    }

    #[test]
    fn the_rings_of_a_large_machine_stay_large() {
        assert_eq!(ring_kib(16, "0-15"), [4096; 16]);
        assert_eq!(ring_kib(24, "0-23"), [2048; 24]);
        assert_eq!(ring_kib(384, "0-383"), [1024; 384]);
    }
}
