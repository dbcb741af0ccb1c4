//! Reads locks at random times, which tells the share of the time for which each is held.

use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::live::host::{self, remote};
use crate::live::pacing::priority;
use crate::model::{HeldSign, LockPlace, Nanos, Tid, Timestamp, Window};

/// Pauses are random, so that they keep step with no periodic work. This is their mean.
const MEAN_PAUSE: Nanos = Nanos::millis(4);
/// More signs than this take turns, which bounds the cost.
const READS_PER_ROUND: usize = 32;
pub const MAX_WATCHED: usize = 1024;
/// With fewer reads, a share of one half is uncertain by more than nine points.
const FEWEST_READS: u32 = 30;
/// A lock that became known later than this share of the window may have been free until then.
const LATEST_START: f64 = 0.5;

/// These bits of a mutex's word say that it has waiters, or that its owner has died.
const MUTEX_FLAGS: u32 = 0xc000_0000;
const TID_LIMIT: u32 = 1 << 22;
const PERMIT_LIMIT: i32 = 1 << 16;
/// A lock in one byte has a second bit, for its waiters.
const LARGEST_LOCK_BYTE: u8 = 3;
const GLOBAL_LOCK_FLAG_OFFSET: u64 = 16;
/// glibc's rwlock begins with a word of three flags and the number of readers.
const RWLOCK_FIRST_FUTEX: u64 = 8;
const RWLOCK_WRITE_LOCKED: u32 = 2;
const RWLOCK_READER_SHIFT: u32 = 3;

/// Something to read at a lock.
pub type Watch = (LockPlace, HeldSign);

struct Tally {
    watch: Watch,
    since: Timestamp,
    reads: u32,
    held: u32,
    /// The memory is gone, or holds something else by now.
    is_over: bool,
}

#[derive(Default)]
pub struct Tallies {
    list: Vec<Tally>,
    known: FxHashSet<Watch>,
}

/// Reads what it is sent, until `None` comes or all senders are gone.
pub fn sample(watches: &Receiver<Option<Watch>>) -> Tallies {
    // A reader that has to wait for its CPU would see a lock mostly while its users sleep.
    priority::make_thread_punctual();
    let mut tallies = Tallies::default();
    let random = RandomState::new();
    let mut next = 0;
    for round in 0u64.. {
        loop {
            let message = if tallies.list.is_empty() {
                watches.recv().or(Err(TryRecvError::Disconnected))
            } else {
                watches.try_recv()
            };
            match message {
                Ok(Some(watch)) => tallies.add(watch),
                Err(TryRecvError::Empty) => break,
                Ok(None) | Err(TryRecvError::Disconnected) => return tallies,
            }
        }
        std::thread::sleep(Duration::from_nanos(random.hash_one(round) % (2 * MEAN_PAUSE.0)));
        for _ in 0..READS_PER_ROUND.min(tallies.list.len()) {
            next = (next + 1) % tallies.list.len();
            tallies.list[next].read();
        }
    }
    tallies
}

impl Tallies {
    fn add(&mut self, watch: Watch) {
        if self.list.len() < MAX_WATCHED && self.known.insert(watch) {
            self.list.push(Tally { watch, since: host::now(), reads: 0, held: 0, is_over: false });
        }
    }

    /// Leaves out the shares that too few reads or too little of the window stand behind.
    pub fn shares(&self, window: Window) -> FxHashMap<Watch, f64> {
        let latest_start = window.start + window.length().scaled(LATEST_START);
        let is_known = |tally: &&Tally| tally.reads >= FEWEST_READS && tally.since <= latest_start;
        let share = |tally: &Tally| (tally.watch, f64::from(tally.held) / f64::from(tally.reads));
        self.list.iter().filter(is_known).map(share).collect()
    }
}

impl Tally {
    fn read(&mut self) {
        if self.is_over {
            return;
        }
        let (place, sign) = self.watch;
        let mut bytes = [0; 4];
        let read = remote::read(Tid(place.pid.0), address_of(sign, place.address.0), &mut bytes);
        match read.and_then(|()| is_held(sign, u32::from_le_bytes(bytes))) {
            Some(is_held) => {
                self.reads += 1;
                self.held += u32::from(is_held);
            }
            None => self.is_over = true,
        }
    }
}

/// Where the word with the sign is, for a lock with a futex at this address.
fn address_of(sign: HeldSign, futex: u64) -> u64 {
    match sign {
        HeldSign::MutexWord | HeldSign::NoPermit | HeldSign::LockedBit | HeldSign::MuslRwLock => {
            futex
        }
        HeldSign::GlobalLockFlag => futex.wrapping_add(GLOBAL_LOCK_FLAG_OFFSET),
        // Its second futex shares eight aligned bytes with the first.
        HeldSign::GlibcRwLock => (futex & !7).wrapping_sub(RWLOCK_FIRST_FUTEX),
    }
}

/// Returns `None` for a word that no such lock has.
fn is_held(sign: HeldSign, word: u32) -> Option<bool> {
    match sign {
        HeldSign::MutexWord => {
            let owner = word & !MUTEX_FLAGS;
            (owner < TID_LIMIT).then_some(owner != 0)
        }
        HeldSign::NoPermit => {
            // musl marks an empty semaphore that has waiters with a negative number.
            let permits = word.cast_signed();
            let is_awaited = permits == -1 || permits == i32::MIN;
            (is_awaited || (0..PERMIT_LIMIT).contains(&permits)).then_some(permits <= 0)
        }
        HeldSign::LockedBit => {
            let [byte, ..] = word.to_le_bytes();
            (byte <= LARGEST_LOCK_BYTE).then_some(byte & 1 != 0)
        }
        HeldSign::MuslRwLock => Some(word != 0),
        HeldSign::GlobalLockFlag => (word <= 1).then_some(word == 1),
        HeldSign::GlibcRwLock => {
            let readers = word >> RWLOCK_READER_SHIFT;
            (readers < TID_LIMIT).then_some(readers > 0 || word & RWLOCK_WRITE_LOCKED != 0)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;
    use crate::model::{Address, Pid};

    #[test]
    fn reading_ends_when_the_memory_holds_something_else() {
        let word = AtomicU32::new(0);
        let place = LockPlace { pid: Pid::own(), address: Address(word.as_ptr() as u64) };
        let watch = (place, HeldSign::MutexWord);
        let mut tallies = Tallies::default();
        tallies.add(watch);
        let freed = 0x5a5a_1230;
        for (value, reads) in [(0, 30), (2, 10), (freed, 1), (1, 50)] {
            word.store(value, Ordering::SeqCst);
            (0..reads).for_each(|_| tallies.list[0].read());
        }
        let (now, second) = (host::now(), Nanos::millis(1_000));
        assert_eq!(tallies.shares(Window::new(now, now + second))[&watch], 0.25);
        assert!(tallies.shares(Window::new(now - Nanos::millis(60_000), now)).is_empty());
    }
}
