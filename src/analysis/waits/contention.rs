//! The report on locks: each with its waiters, its holders, and whether any of those is to blame.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::books::LockBook;
use super::deadlock::Cycle;
use super::estimate::Estimate;
use super::locks::{Lock, LockId};
use super::parties::{Conduct, Party, Tally, usual_stack};
use super::primitives::Primitive;
use super::world::World;
use crate::analysis::profile::is_runtime;
use crate::model::{Address, Call, Distribution, Layer, Nanos, Pid, Serial, Stack, Thread};

/// A culprit causes at least this share of the waiting,
const CULPRIT_SHARE: f64 = 0.2;
/// and this many times as much as it suffers.
const CULPRIT_RATIO: u64 = 3;
/// Unless the culprits together cause this share, there are none.
const CULPRITS_SHARE: f64 = 0.6;

/// With its holder waiting for a connection for this share, a lock only says whose turn that is.
const IDLE_HOLDER: f64 = 0.8;

#[derive(Debug)]
pub struct Contended {
    pub id: LockId,
    pub name: String,
    pub address: Option<Address>,
    pub pid: Option<Pid>,
    pub primitive: Primitive,
    /// As against a signal that idle threads wait for.
    pub is_lock: bool,
    pub waits: Distribution,
    pub is_estimated: bool,
    pub waiters: Vec<Party>,
    pub holders: Vec<Party>,
    pub culprits: Vec<Party>,
    /// It was copied by a fork while this thread held it, so nobody is there to release it.
    pub inherited_from: Option<Arc<Thread>>,
    /// Some holders look like culprits, but so few waits were examined that it may be chance.
    pub is_undecided: bool,
    pub(super) examined: Estimate,
    /// What the holders did, all together.
    pub conducts: Vec<Conduct>,
    /// Who ran while a holder wanted the CPU, apart from the lock's own users.
    pub starvers: Vec<Party>,
}

#[derive(Debug)]
pub struct Deadlock {
    /// Each waits for its lock, which the next one holds.
    pub steps: Vec<(Party, Arc<Contended>)>,
}

/// The longest waited for first.
pub fn rank(world: &World, mut books: FxHashMap<LockId, LockBook>) -> Vec<Arc<Contended>> {
    let second_words = books.keys().filter_map(|&id| Some((id, world.locks.first_word_of(id)?)));
    for (second, first) in second_words.collect::<Vec<_>>() {
        let book = books.remove(&second).unwrap_or_default();
        books.entry(first).or_default().merge(book);
    }
    let known = books.iter().filter_map(|(&id, book)| Some((id, world.locks.get(id)?, book)));
    let shown = known.filter(|(_, lock, _)| !lock.is_beneath_custom);
    let mut locks: Vec<_> =
        shown.map(|(id, lock, book)| Arc::new(Contended::new(world, id, lock, book))).collect();
    locks.sort_by_key(|lock| (Reverse(lock.waits.total), lock.id));
    locks
}

impl Contended {
    fn new<'a>(world: &World, id: LockId, lock: &Lock, book: &'a LockBook) -> Self {
        let total = book.waits.total;
        let waiters = world.parties(book.waiters.backed(), total);
        let scaled =
            |(deed, time): Tally<'a>| (deed, time.scaled(total.share_of(book.examined.total)));
        let deeds = book.holders.backed().map(scaled);
        let whole = total.max(deeds.clone().map(|entry| entry.1).sum());
        let accepting = deeds.clone().filter(|(deed, _)| deed.key.via.call == Some(Call::Accept));
        let is_turn_at_work =
            accepting.map(|entry| entry.1).sum::<Nanos>().share_of(whole) >= IDLE_HOLDER;
        let is_lock = lock.is_lock() && !is_turn_at_work;
        let deeds = deeds.filter(|_| is_lock);
        let holders = world.parties(deeds.clone(), whole);

        let waited: FxHashMap<Serial, Nanos> =
            waiters.iter().map(|party| (party.serial, party.time)).collect();
        let is_culprit = |holder: &&Party| {
            let suffered = waited.get(&holder.serial).copied().unwrap_or_default();
            // Whoever computes with the GIL is the cause of the others' waiting, however it fares itself.
            let gains =
                lock.primitive() == Primitive::Gil || holder.time.0 / CULPRIT_RATIO >= suffered.0;
            holder.share >= CULPRIT_SHARE && gains
        };
        let mut culprits: Vec<Party> = holders.iter().filter(is_culprit).cloned().collect();
        let blamed = |culprits: &[Party]| culprits.iter().map(|party| party.share).sum::<f64>();
        let looks_caused = blamed(&culprits) >= CULPRITS_SHARE;
        let examined = book.examined.checked_against(total);
        culprits.retain(|culprit| examined.proves(culprit.share, CULPRIT_SHARE));
        let is_proven = examined.proves(blamed(&culprits), CULPRITS_SHARE);
        if !is_proven {
            culprits.clear();
        }
        let is_user = |serial| {
            waited.contains_key(&serial) || holders.iter().any(|holder| holder.serial == serial)
        };
        let starvers = book
            .starvers
            .backed()
            .map(scaled)
            .filter(|(deed, _)| deed.key.who.0.tid.is_thread() && !is_user(deed.key.who.1));

        let stack = usual_stack(book.waiters.iter().map(|(deed, time)| (&deed.stack, time)));
        let site = stack
            .as_deref()
            .filter(|_| lock.name.is_none())
            .and_then(|stack| site_of(stack, lock.primitive()));
        Self {
            id,
            name: site.map_or_else(
                || lock.short_name(),
                |site| format!("{} in {site}", lock.short_name()),
            ),
            address: lock.address,
            pid: lock.pid,
            primitive: lock.primitive(),
            is_lock,
            inherited_from: world.inherited_from(lock),
            waits: book.waits.clone(),
            is_estimated: book.is_estimated,
            is_undecided: looks_caused && !is_proven,
            examined,
            starvers: world.parties(starvers, whole),
            conducts: world.conducts(deeds),
            waiters,
            culprits,
            holders,
        }
    }
}

/// The function that takes a lock.
fn site_of(stack: &Stack, primitive: Primitive) -> Option<&str> {
    let is_locking = |name: &str| {
        [
            "schedule",
            "rwsem_",
            "mutex_lock",
            "down_read",
            "down_write",
            "rt_mutex",
            "rtlock",
            "rt_spin_lock",
        ]
        .iter()
        .any(|part| name.contains(part))
    };
    let mut frames = stack
        .frames
        .iter()
        .filter(|frame| (frame.layer == Layer::Kernel) == primitive.is_in_kernel());
    let site = frames.find(|frame| {
        !(is_runtime(frame) || (primitive.is_in_kernel() && is_locking(&frame.name)))
    });
    site.map(|frame| &*frame.name)
}

impl Lock {
    /// Its variable, or else its address.
    pub fn short_name(&self) -> String {
        let Some(name) = &self.name else { return self.address.unwrap_or_default().to_string() };
        // These are waited on by a word in their middle, which is no member of anything.
        let size = match self.primitive() {
            Primitive::RwLock => 16,
            Primitive::Condvar => 48,
            Primitive::Barrier => 8,
            _ => 0,
        };
        let whole = name
            .rsplit_once('+')
            .filter(|(_, offset)| offset.parse().is_ok_and(|offset: u64| offset < size));
        whole.map_or(&**name, |(variable, _)| variable).to_owned()
    }
}

impl Deadlock {
    /// `None` if one of the threads is not among those that the report is about.
    pub fn new(world: &World, cycle: &Cycle, locks: &[Arc<Contended>]) -> Option<Self> {
        let step = |(who, id): &(super::actor::Who, LockId)| {
            let id = world.locks.first_word_of(*id).unwrap_or(*id);
            let lock = locks.iter().find(|lock| lock.id == id && lock.is_lock)?;
            let waiter = lock.waiters.iter().find(|waiter| waiter.serial == who.1)?;
            Some((waiter.clone(), Arc::clone(lock)))
        };
        Some(Self { steps: cycle.iter().map(step).collect::<Option<_>>()? })
    }
}
