//! Gives each lock one address for a whole capture, though collectors move locks and monitors are
//! used again.

use rustc_hash::{FxHashMap, FxHashSet};

use super::note::{Awaited, Note};
use crate::model::{Address, Site, Tid};
use crate::runtimes::threads::Waiter;

/// Past this many, all is forgotten.
const REMEMBERED: usize = 1 << 16;
/// What sets apart two things that have lain at one address. No true address has these bits.
const GENERATION: u64 = 1 << 48;
const MAX_GENERATIONS: usize = 64;
/// So many are kept of a blocker's waiters, and of a thread's sites.
const MAX_WAITERS: usize = 16;
const MAX_HABITS: usize = 8;

/// Where something lies at one time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    awaited: Awaited,
    address: u64,
    class: u32,
}

struct Sighting {
    place: Place,
    /// The number of collections before it was last waited for.
    epoch: u32,
    /// The threads that have waited for it since that collection.
    waiters: Vec<Waiter>,
}

/// The blockers of one class that one thread has waited for, and where. The latest comes last.
type Habits = Vec<(Site, Address)>;

#[derive(Default)]
pub struct Identities {
    by_place: FxHashMap<Place, Address>,
    last_seen: FxHashMap<Address, Sighting>,
    /// By the thread and the class.
    habits: FxHashMap<(Tid, u32), Habits>,
    /// Two locks must not share an identity.
    taken: FxHashSet<Address>,
}

impl Identities {
    /// `waits_elsewhere` tells whether the thread with some futex now waits for another object of
    /// the note's class.
    pub fn of(
        &mut self,
        note: &Note,
        waiter: Waiter,
        waits_elsewhere: impl FnMut(Address) -> bool,
    ) -> Address {
        if self.last_seen.len().max(self.habits.len()) >= REMEMBERED {
            *self = Self::default();
        }
        let place = Place { awaited: note.awaited, address: note.address, class: note.class };
        let known = self.by_place.get(&place).copied();
        let identity = known.or_else(|| self.moved_here(note, waiter, waits_elsewhere));
        let identity = identity.unwrap_or_else(|| self.new_identity(place));
        self.by_place.insert(place, identity);

        let unseen = || Sighting { place, epoch: note.epoch, waiters: Vec::new() };
        let last = self.last_seen.entry(identity).or_insert_with(unseen);
        if last.place != place {
            self.by_place.remove(&last.place);
        }
        if last.epoch != note.epoch {
            *last = unseen();
        }
        if note.awaited == Awaited::Blocker {
            let is_new = last.waiters.iter().all(|known| known.tid != waiter.tid);
            if is_new && last.waiters.len() < MAX_WAITERS {
                last.waiters.push(waiter);
            }
            let habits = self.habits.entry((waiter.tid, note.class)).or_default();
            habits.retain(|&(site, _)| site != waiter.site);
            habits.drain(..habits.len().saturating_sub(MAX_HABITS - 1));
            habits.push((waiter.site, identity));
        }
        identity
    }

    /// A thread that waits for an unknown object is taken to wait for its usual one, if a collection
    /// has come between and that one has not been seen since. Its earlier waiters must not belie that.
    fn moved_here(
        &self,
        note: &Note,
        waiter: Waiter,
        waits_elsewhere: impl FnMut(Address) -> bool,
    ) -> Option<Address> {
        let habits = self.habits.get(&(waiter.tid, note.class));
        let identity = usual_at(habits.filter(|_| note.awaited == Awaited::Blocker)?, waiter.site)?;
        let last = self.last_seen.get(&identity).filter(|last| last.epoch != note.epoch)?;
        let others = last.waiters.iter().filter(|other| other.tid != waiter.tid);
        (!others.map(|other| other.futex).any(waits_elsewhere)).then_some(identity)
    }

    fn new_identity(&mut self, place: Place) -> Address {
        // A monitor's own address is kept for its lock.
        let address =
            if place.awaited == Awaited::Notice { place.address | 1 } else { place.address };
        let generations = std::iter::successors(Some(address), |at| at.checked_add(GENERATION));
        let free =
            generations.take(MAX_GENERATIONS).map(Address).find(|at| !self.taken.contains(at));
        let identity = free.unwrap_or(Address(address));
        self.taken.insert(identity);
        identity
    }
}

/// A place in the code changes its site when it is compiled. So at a new site, the usual blocker is
/// the only one that the thread has had.
fn usual_at(habits: &Habits, site: Site) -> Option<Address> {
    let at_site = habits.iter().find(|&&(own, _)| own == site);
    let &(_, latest) = habits.last()?;
    let only = habits.iter().all(|&(_, blocker)| blocker == latest).then_some(latest);
    at_site.map(|&(_, blocker)| blocker).or(only)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread waits at a site for the blocker at an address, after so many collections.
    fn wait(
        identities: &mut Identities,
        [thread, site, address, epoch]: [u16; 4],
        is_belied: bool,
    ) -> u64 {
        let waiter =
            Waiter { tid: Tid(thread.into()), site: Site(site), futex: Address(thread.into()) };
        let note = Note {
            awaited: Awaited::Blocker,
            address: address.into(),
            class: 7,
            owner: 0,
            epoch: epoch.into(),
        };
        let Address(identity) = identities.of(&note, waiter, |_| is_belied);
        identity
    }

    fn identities<const N: usize>(waits: [[u16; 4]; N], is_belied: bool) -> [u64; N] {
        let mut identities = Identities::default();
        waits.map(|each| wait(&mut identities, each, is_belied))
    }

    #[test]
    fn locks_are_followed_across_collections() {
        let two_locks =
            [[1, 1, 100, 0], [1, 2, 200, 0], [1, 1, 300, 1], [1, 2, 400, 1], [2, 1, 300, 1]];
        assert_eq!(identities(two_locks, false), [100, 200, 100, 200, 100]);
        assert_eq!(identities([[1, 1, 100, 0], [1, 2, 300, 1]], false), [100, 100]);
    }

    #[test]
    fn other_locks_stay_apart() {
        let without_collection = [[1, 1, 100, 0], [1, 1, 200, 0]];
        assert_eq!(identities(without_collection, false), [100, 200]);
        let of_other_thread = [[1, 1, 100, 0], [2, 1, 200, 1]];
        assert_eq!(identities(of_other_thread, false), [100, 200]);
        let at_third_site = [[1, 1, 100, 0], [1, 2, 200, 0], [1, 3, 300, 1]];
        assert_eq!(identities(at_third_site, false), [100, 200, 300]);
        let with_waiter_left_behind = [[1, 1, 100, 0], [2, 1, 100, 0], [1, 1, 200, 1]];
        assert_eq!(identities(with_waiter_left_behind, true), [100, 100, 200]);
        let in_place_of_moved = [[1, 1, 100, 0], [1, 1, 200, 1], [2, 1, 100, 2]];
        assert_eq!(identities(in_place_of_moved, false), [100, 100, 100 + GENERATION]);
    }
}
