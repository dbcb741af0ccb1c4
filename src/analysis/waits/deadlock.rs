//! Finds threads that wait in a circle, each for a lock that the next one owns.

use super::actor::Who;
use super::locks::LockId;
use super::world::World;
use crate::model::{Nanos, Tid, Timestamp};

/// Owners are read at different instants, so only a circle that has lasted is real.
pub const AGE: Nanos = Nanos::millis(50);
const LONGEST_CYCLE: usize = 64;

/// Each thread with the lock that it wants, from the lowest tid on.
pub type Cycle = Vec<(Who, LockId)>;

pub fn cycle_through(world: &World, first: Tid, now: Timestamp) -> Option<Cycle> {
    let (mut cycle, mut tid) = (Cycle::new(), first);
    while cycle.len() < LONGEST_CYCLE {
        let wait = World::open_wait(world.tracker.get(tid)?, now)?;
        let id = wait
            .doing
            .via
            .lock
            .filter(|_| wait.ready == now && wait.blocked >= AGE && !wait.has_timeout)?;
        cycle.push((world.who(tid), id));
        tid = world.owner_of(world.locks.get(id).filter(|lock| lock.is_lock())?)?.0;
        if tid == first {
            let lowest = (0..cycle.len()).min_by_key(|&index| cycle[index].0.id())?;
            cycle.rotate_left(lowest);
            return Some(cycle);
        }
    }
    None
}

/// Those that hold now, and those that held until something broke in.
pub fn cycles(world: &World, now: Timestamp) -> Vec<Cycle> {
    let mut cycles = world.broken_cycles.clone();
    for tracked in world.tracker.threads() {
        let cycle = cycle_through(world, tracked.thread.tid, now);
        cycles.extend(cycle.filter(|cycle| !cycles.contains(cycle)));
    }
    cycles.sort_by_key(|cycle| cycle[0].0.id());
    cycles
}
