//! Counts how a futex is used, from which the classifier tells whether it is a lock at all.

use rustc_hash::FxHashMap;

use crate::model::Tid;

/// This many of each lock's waiters are remembered.
const KEPT_WAITERS: usize = 64;
/// What the word of glibc's, Rust's and Go's mutexes holds while someone waits.
const CONTENDED: u32 = 2;

#[derive(Debug, Default)]
pub struct Usage {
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

    pub(super) fn add_wake(&mut self, waiter: Tid, waker: Tid) {
        self.wakes += 1;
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
