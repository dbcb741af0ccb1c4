//! A lock as `locks` lists it: its waits, joined with what was read from the running process.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::known_frames::{FutexCaller, LockKind};
use crate::model::{Acquisitions, Address, CountedLock, HeldSign, LockPlace, LockReadings};
use crate::model::{CountedKind, Layout, Nanos, Precision};
use crate::why::report::LockSummary;

#[derive(Debug, Serialize)]
pub struct LockRow {
    #[serde(flatten)]
    pub summary: Arc<LockSummary>,
    /// The share of the time for which some thread held it, from 0 to 1.
    pub held_share: Option<f64>,
    pub acquisitions: Option<u64>,
    #[serde(rename = "acquisitions_estimated")]
    is_estimated: Option<bool>,
    #[serde(rename = "acquisitions_precision")]
    pub precision: Option<Precision>,
}

/// The locks that were waited for keep their order. The others follow, the most acquired first.
pub fn lock_rows(awaited: &[Arc<LockSummary>], readings: &LockReadings) -> Vec<LockRow> {
    let mut index_by_place = FxHashMap::default();
    for (index, lock) in readings.counted.iter().enumerate() {
        index_by_place.extend(lock.places.iter().map(|&place| (place, index)));
    }
    let mut uncontended: Vec<Option<&CountedLock>> = readings.counted.iter().map(Some).collect();

    let mut rows = Vec::new();
    for summary in awaited {
        let index = places_of(summary).find_map(|place| index_by_place.get(&place));
        let counted = index.and_then(|&index| uncontended[index].take());
        let of_counted = counted.and_then(|lock| share_of_counted(lock, readings));
        let held_share = of_counted.or_else(|| share_of_awaited(summary, readings));
        rows.push(row(Arc::clone(summary), held_share, counted.map(|lock| lock.acquisitions)));
    }
    let first_uncontended = rows.len();
    for lock in uncontended.into_iter().flatten() {
        let Acquisitions { count, precision } = lock.acquisitions;
        let own = Acquisitions { count: count.saturating_sub(lock.of_earlier_locks), precision };
        let summary = without_waits(lock, lock.name.clone());
        rows.push(row(summary, share_of_counted(lock, readings), Some(own)));
        if lock.of_earlier_locks > 0 {
            let summary = without_waits(lock, format!("earlier locks at {}", lock.name));
            rows.push(row(
                summary,
                None,
                Some(Acquisitions { count: lock.of_earlier_locks, precision }),
            ));
        }
    }
    rows[first_uncontended..]
        .sort_by_cached_key(|row| (Reverse(row.acquisitions), row.summary.name.clone()));
    rows
}

fn row(
    summary: Arc<LockSummary>,
    held_share: Option<f64>,
    counted: Option<Acquisitions>,
) -> LockRow {
    LockRow {
        held_share: held_share.filter(|_| !summary.is_idle),
        summary,
        acquisitions: counted.map(|counted| counted.count),
        is_estimated: counted.map(|counted| counted.precision != Precision::Exact),
        precision: counted.map(|counted| counted.precision),
    }
}

/// An rwlock may have been waited for only on its second futex, so the first follows.
fn places_of(lock: &LockSummary) -> impl Iterator<Item = LockPlace> {
    let awaited = lock.pid.zip(lock.address).map(|(pid, address)| LockPlace { pid, address });
    let first_futex =
        |place: LockPlace| LockPlace { address: Address(place.address.0 & !7), ..place };
    awaited.into_iter().chain(awaited.filter(|_| lock.kind == LockKind::RwLock).map(first_futex))
}

fn share_of_counted(lock: &CountedLock, readings: &LockReadings) -> Option<f64> {
    lock.places.iter().find_map(|&place| readings.held_shares.get(&(place, lock.sign)).copied())
}

fn share_of_awaited(lock: &LockSummary, readings: &LockReadings) -> Option<f64> {
    let stack = lock.waiters.iter().find_map(|waiter| waiter.mostly.stack.as_deref());
    let signs = held_signs(lock.kind, stack.map(FutexCaller::of).unwrap_or_default());
    let place = places_of(lock).next()?;
    signs.iter().find_map(|&sign| readings.held_shares.get(&(place, sign)).copied())
}

/// The ways in which the memory of such a lock may show that it is held.
fn held_signs(kind: LockKind, caller: FutexCaller) -> &'static [HeldSign] {
    match (kind, caller) {
        (LockKind::Mutex | LockKind::Stdio, _) => &[HeldSign::MutexWord],
        (LockKind::RwLock, FutexCaller::Glibc) => &[HeldSign::GlibcRwLock],
        (LockKind::RwLock, FutexCaller::Musl) => &[HeldSign::MuslRwLock],
        (LockKind::Gil, _) => &[HeldSign::GlobalLockFlag],
        (LockKind::Semaphore, _) => &[HeldSign::NoPermit],
        _ if kind == kind_of(CountedKind::RuntimeLock) => {
            &[HeldSign::LockedBit, HeldSign::NoPermit]
        }
        _ => &[],
    }
}

fn kind_of(counted: CountedKind) -> LockKind {
    let layout = match counted {
        CountedKind::Mutex => Layout::Mutex,
        CountedKind::RwLock => Layout::RwLock,
        CountedKind::RuntimeLock => Layout::RuntimeLock,
    };
    LockKind::of_layout(layout, FutexCaller::Unknown).expect("a layout holds if no caller is known")
}

fn without_waits(lock: &CountedLock, name: String) -> Arc<LockSummary> {
    let place = lock.places.first();
    Arc::new(LockSummary {
        name,
        address: place.map(|place| place.address),
        pid: place.map(|place| place.pid),
        kind: kind_of(lock.kind),
        is_idle: false,
        is_awaited_within_work: false,
        waits: 0,
        waiting: Nanos::ZERO,
        p50: None,
        p99: None,
        worst: None,
        is_estimated: false,
        waiters: Vec::new(),
        holders: Vec::new(),
        inherited_from: None,
        absent_owner: None,
        culprits: Vec::new(),
        is_undecided: false,
        holders_did: Vec::new(),
        acquired_in: None,
    })
}
