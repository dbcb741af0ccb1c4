//! Finds the site of each wait, and the crews of threads that share sites.
//!
//! Names do not tell which threads do the same job: all of PostgreSQL's processes have one name, and
//! even one `main`. But threads with the same job block in the same places. So sites at which one
//! thread has blocked belong to one crew, and so do all threads that block at any of them.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::site::{Manner, SiteId, WaitSite, hash_of};
use crate::known_frames::{KernelCause, place_of, telling_kernel_frames};
use crate::model::{Activity, Nanos, Site, Stack};

/// Past this many sites, further waits count as if they had no stack. Past twice as many, they have no site.
const MAX_SITES: usize = 4096;
/// A thread remembers this many of its sites.
const SITES_PER_THREAD: usize = 16;
/// A crew remembers this many of its on-CPU samples.
const SAMPLES_PER_CREW: usize = 64;

#[derive(Debug, Default)]
pub struct Crew {
    pub sites: Vec<SiteId>,
    pub samples: VecDeque<Arc<Stack>>,
    /// Clients queue for it, so it has work wherever it waits.
    pub has_backlog: bool,
}

/// What a thread's earlier wait has shown a hash of its registers to mean.
#[derive(Clone, Copy, Debug)]
struct Precedent {
    registers: Site,
    manner: Manner,
    length: Nanos,
    site: SiteId,
    has_stack: bool,
}

/// The sites of one thread.
#[derive(Debug, Default)]
pub struct ThreadSites {
    precedents: Vec<Precedent>,
    /// Any of its sites that has a stack.
    pub anchor: Option<SiteId>,
}

impl ThreadSites {
    pub(super) fn has(&self, site: SiteId) -> bool {
        self.precedents.iter().any(|precedent| precedent.site == site)
    }

    /// An interpreter blocks with the same registers from many places. The length is the only hint.
    fn guess(&self, wait: &Sighting) -> Option<SiteId> {
        let alike = self.precedents.iter().filter(|precedent| wait.is_like(precedent));
        let octave = |length: Nanos| length.0.leading_zeros();
        Some(
            alike
                .min_by_key(|precedent| octave(precedent.length).abs_diff(octave(wait.length)))?
                .site,
        )
    }

    fn remember(&mut self, wait: &Sighting, site: SiteId) {
        self.precedents
            .retain(|known| !wait.is_like(known) || (known.has_stack && known.site != site));
        if self.precedents.len() == SITES_PER_THREAD {
            self.precedents.remove(0);
        }
        let Sighting { registers, manner, length, stack, .. } = *wait;
        self.precedents.push(Precedent {
            registers,
            manner,
            length,
            site,
            has_stack: stack.is_some(),
        });
    }
}

/// What one wait shows of its site.
pub(super) struct Sighting<'a> {
    /// The thread's name, without its number.
    pub family: &'a str,
    pub registers: Site,
    pub manner: Manner,
    pub length: Nanos,
    pub stack: Option<&'a Arc<Stack>>,
}

impl Sighting<'_> {
    fn is_like(&self, precedent: &Precedent) -> bool {
        precedent.registers == self.registers && precedent.manner == self.manner
    }
}

#[derive(Debug, Default)]
pub struct SiteTable {
    sites: FxHashMap<SiteId, WaitSite>,
    by_hash: FxHashMap<u64, SiteId>,
    last_id: Option<SiteId>,
    /// Each is under the id of its first site.
    crews: FxHashMap<SiteId, Crew>,
    /// For each hash of a process, a name and an entry function, a site of such a thread.
    by_origin: FxHashMap<u64, SiteId>,
    /// The sites of which something new is known.
    pub unsettled: Vec<SiteId>,
}

impl SiteTable {
    /// Returns `None` for no id, and for a site that has been forgotten.
    pub fn get(&self, id: impl Into<Option<SiteId>>) -> Option<&WaitSite> {
        self.sites.get(&id.into()?)
    }

    pub fn get_mut(&mut self, id: SiteId) -> Option<&mut WaitSite> {
        self.sites.get_mut(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &WaitSite> {
        self.sites.values()
    }

    pub fn crew_of(&self, site: impl Into<Option<SiteId>>) -> Option<&Crew> {
        self.crews.get(&self.get(site)?.crew)
    }

    pub fn crews_mut(&mut self) -> impl Iterator<Item = (SiteId, &mut Crew)> {
        self.crews.iter_mut().map(|(&first, crew)| (first, crew))
    }

    pub(super) fn find(&mut self, thread: &mut ThreadSites, wait: &Sighting) -> Option<SiteId> {
        let guess = thread.guess(wait).filter(|site| self.sites.contains_key(site));
        if wait.stack.is_none() && guess.is_some() {
            return guess;
        }
        let with_stack = wait.stack.and_then(|stack| self.intern(wait, Some(stack)));
        let site = with_stack.or(guess).or_else(|| self.intern(wait, None))?;
        thread.remember(wait, site);
        if with_stack.is_some() {
            let anchor = thread.anchor.filter(|anchor| self.sites.contains_key(anchor));
            self.unite(*thread.anchor.insert(anchor.unwrap_or(site)), site);
        }
        Some(site)
    }

    fn intern(&mut self, wait: &Sighting, stack: Option<&Arc<Stack>>) -> Option<SiteId> {
        let mut manner = wait.manner;
        manner.cause = manner.cause.or(stack.and_then(|stack| KernelCause::of(stack)));
        // One call may wait for many things in the kernel, but it sleeps for only one.
        let in_kernel = stack.filter(|_| manner.activity == Activity::Uninterruptible);
        let kernel_function = in_kernel.and_then(|stack| telling_kernel_frames(stack).first());
        let place = stack.map(|stack| place_of(stack));
        let hash = hash_of(&(wait.family, manner, place, kernel_function.map(|frame| &frame.name)));
        if let Some(&known) = self.by_hash.get(&hash) {
            return Some(known);
        }
        if self.sites.len() >= if stack.is_some() { MAX_SITES } else { 2 * MAX_SITES } {
            return None;
        }
        let id = *self.last_id.insert(SiteId::after(self.last_id));
        self.by_hash.insert(hash, id);
        self.sites.insert(id, WaitSite::new(id, manner, stack));
        self.crews.insert(id, Crew { sites: vec![id], ..Crew::default() });
        self.unsettled.push(id);
        Some(id)
    }

    /// Threads of one origin are one crew, even if some are stuck where the others never block.
    pub(super) fn add_origin(&mut self, origin: u64, site: SiteId) {
        if self.by_origin.len() < MAX_SITES || self.by_origin.contains_key(&origin) {
            let known = *self.by_origin.entry(origin).or_insert(site);
            self.unite(known, site);
        }
    }

    fn unite(&mut self, one: SiteId, other: SiteId) {
        let (Some(one), Some(other)) = (self.get(one), self.get(other)) else { return };
        let (kept, absorbed) = (one.crew.min(other.crew), one.crew.max(other.crew));
        if kept == absorbed {
            return;
        }
        let sites = self.crews.remove(&absorbed).unwrap_or_default().sites;
        for id in &sites {
            self.sites.entry(*id).and_modify(|site| site.crew = kept);
        }
        self.unsettled.extend(sites.first());
        self.crews.entry(kept).or_default().sites.extend(sites);
    }

    pub(super) fn add_sample(&mut self, thread: &ThreadSites, stack: &Arc<Stack>) {
        let first = self.get(thread.anchor).map(|site| site.crew);
        if let Some(crew) = first.and_then(|first| self.crews.get_mut(&first)) {
            crew.samples.truncate(SAMPLES_PER_CREW - 1);
            crew.samples.push_front(Arc::clone(stack));
        }
    }

    /// Makes room for another window's sites. Homes are kept, as a busy thread may not get there.
    pub(super) fn forget_unused_if_crowded(&mut self) {
        if self.sites.len() > MAX_SITES / 2 {
            let is_very_crowded =
                self.sites.values().filter(|site| site.purpose.is_idle()).count() > MAX_SITES / 4;
            self.sites.retain(|_, site| {
                site.is_used_in_window || (site.purpose.is_idle() && !is_very_crowded)
            });
            let kept: FxHashSet<SiteId> = self.sites.keys().copied().collect();
            self.by_hash.retain(|_, id| kept.contains(id));
            self.crews.retain(|_, crew| {
                crew.sites.retain(|id| kept.contains(id));
                !crew.sites.is_empty()
            });
            self.by_origin.clear();
        }
        self.sites.values_mut().for_each(|site| site.is_used_in_window = false);
    }
}
