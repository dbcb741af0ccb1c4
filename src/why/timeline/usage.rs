//! Counts how a futex is used, from which the classifier tells whether it is a lock at all.

use rustc_hash::FxHashMap;

use crate::model::{Nanos, Tid, Timestamp};

/// This many of each lock's waiters are remembered.
const KEPT_WAITERS: usize = 64;
/// What the word of glibc's, Rust's and Go's mutexes holds while someone waits.
const CONTENDED: u32 = 2;

/// Wakes by one thread that follow each other this closely are one call's,
const WAKES_OF_ONE_CALL: Nanos = Nanos::micros(100);
/// and this many make it a broadcast.
const BROADCAST_WAKES: u64 = 4;

/// The calls that woke many waiters at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Broadcasts {
    pub count: u64,
    pub wakes: u64,
    /// The thread that made the latest.
    pub waker: Option<Tid>,
}

/// The wakes of the call that was seen last.
#[derive(Clone, Copy, Debug, Default)]
struct WakingCall {
    waker: Tid,
    latest: Timestamp,
    wakes: u64,
}

#[derive(Debug, Default)]
pub struct Usage {
    pub broadcasts: Broadcasts,
    last_call: WakingCall,
    pub wakes: u64,
    /// The wakes by the waiter that was woken last, as if that had held something meanwhile.
    pub wakes_by_last_woken: u64,
    pub timeouts: u64,
    /// Each waiter, with the value that it last expected the word to hold.
    waiters: FxHashMap<Tid, u32>,
    /// The waits that expected another value than a contended mutex has.
    other_waits: u64,
    /// The waiter that was woken last, with the value that it had expected.
    last_woken: Option<(Tid, u32)>,
    last_expected: u32,
}

impl Usage {
    pub fn waiter_count(&self) -> u64 {
        self.waiters.len() as u64
    }

    pub fn has_several_waiters(&self) -> bool {
        self.waiter_count() > 1
    }

    pub fn always_expects_contended(&self) -> bool {
        self.other_waits == 0
    }

    pub(super) fn last_expected(&self) -> u32 {
        self.last_expected
    }

    /// Notes a waiter for a lock that has no futex.
    pub(super) fn add_waiter(&mut self, tid: Tid) {
        if self.waiters.len() < KEPT_WAITERS {
            self.waiters.entry(tid).or_default();
        }
    }

    pub(super) fn add_futex_wait(&mut self, tid: Tid, expected: u32) {
        if self.waiters.len() < KEPT_WAITERS || self.waiters.contains_key(&tid) {
            self.waiters.insert(tid, expected);
        }
        self.last_expected = expected;
        self.other_waits += u64::from(expected != CONTENDED);
    }

    fn count_broadcast(&mut self, waker: Tid, now: Timestamp) {
        let call = self.last_call;
        let goes_on = call.waker == waker && now - call.latest <= WAKES_OF_ONE_CALL;
        let wakes = if goes_on { call.wakes + 1 } else { 1 };
        self.last_call = WakingCall { waker, latest: now, wakes };
        if wakes == BROADCAST_WAKES {
            self.broadcasts.count += 1;
            self.broadcasts.wakes += BROADCAST_WAKES;
            self.broadcasts.waker = Some(waker);
        } else if wakes > BROADCAST_WAKES {
            self.broadcasts.wakes += 1;
        }
    }

    pub(super) fn add_wake(&mut self, waiter: Tid, waker: Tid, now: Timestamp) {
        self.wakes += 1;
        self.count_broadcast(waker, now);
        let expected = self.waiters.get(&waiter).copied().unwrap_or(self.last_expected);
        let Some((last_woken, expected_by_it)) = self.last_woken.replace((waiter, expected)) else {
            return;
        };
        // A barrier's word counts its rounds, and all who wait belong to the latest. The thread that
        // was woken in the round before has then held nothing. It is only the last to arrive.
        let ends_a_round = expected > expected_by_it && expected == self.last_expected;
        if waker == last_woken && !ends_a_round {
            self.wakes_by_last_woken += 1;
        }
    }
}
