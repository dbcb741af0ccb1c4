//! Tells the sites at which a group of tasks waits for work from those in the middle of it.

use rustc_hash::FxHashSet;

use super::resource::{ResourceKey, ResourceKind};
use super::site::Site;
use super::totals::{GroupTotals, ProcessTotals, SiteTotals};
use crate::known_frames::{application_depth, is_tending_connection, place_of};
use crate::model::{Nanos, TaskState};

/// A group has no home if this many of its tasks began in the window, and they lived briefly.
const MANY_BIRTHS: u64 = 8;
const BRIEF_LIFE: Nanos = Nanos::millis(1_000);
/// Tasks get through a site if this many waits were seen to begin there.
const SOME_BEGINNINGS: u64 = 3;
/// One sender waits for a slow taker if a taker is seen at work for this share of its waiting.
const TAKER_SHARE: f64 = 0.8;
/// Senders queue up if on average this many of them wait, whenever any does.
const SEVERAL_SENDERS: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Idle,
    Working,
    Undecided,
}

/// One site of a group, with what is waited for there.
#[derive(Clone, Copy)]
pub struct SiteUse<'a> {
    pub site: &'a Site,
    pub awaits: Option<&'a ResourceKey>,
    pub totals: &'a SiteTotals,
}

impl SiteUse<'_> {
    pub fn makes_progress(&self) -> bool {
        self.totals.beginnings >= SOME_BEGINNINGS
    }
}

/// What the sites of one group tell together.
pub struct Judge<'a> {
    process: &'a ProcessTotals,
    /// The sites of tasks that others wait for.
    holding: &'a FxHashSet<&'a Site>,
    /// The places at which it waits for a client's next request.
    client_places: FxHashSet<u64>,
    /// The least distance of any of its sites that could be its home.
    home_distance: Option<usize>,
    is_short_lived: bool,
}

impl<'a> Judge<'a> {
    pub fn new(
        process: &'a ProcessTotals,
        holding: &'a FxHashSet<&'a Site>,
        group: &GroupTotals,
        uses: &[SiteUse],
    ) -> Self {
        let sites = uses.iter().map(|each| each.site);
        let free = sites.filter(|site| !site.is_in_request() && !holding.contains(site));
        let for_clients = free.clone().filter(|site| site.state == TaskState::Client);
        let lives: Nanos = uses.iter().map(|each| each.totals.time).sum();
        Self {
            process,
            holding,
            client_places: for_clients
                .filter_map(|site| site.stack.as_deref())
                .map(place_of)
                .collect(),
            home_distance: free.filter_map(distance_from_entry).min(),
            is_short_lived: group.births >= MANY_BIRTHS
                && lives < BRIEF_LIFE.scaled(group.births as f64),
        }
    }

    /// Whether the group's tasks answer clients.
    pub fn serves_clients(&self) -> bool {
        !self.client_places.is_empty()
    }

    pub fn purpose_of(&self, used: &SiteUse) -> Purpose {
        use TaskState::*;
        let site = used.site;
        if matches!(site.state, Running | Runnable | Mutex | RwLock | Slot | Collector) {
            return Purpose::Working;
        }
        let Some(stack) = &site.stack else { return Purpose::Undecided };
        let awaits_others = matches!(site.state, Receive | Condition | Join | Other);
        match site.state {
            Connect | Answer | Write => Purpose::Working,
            _ if is_tending_connection(stack) => Purpose::Idle,
            _ if self.holding.contains(site) => Purpose::Working,
            // A handler that streams events looks like one that hangs.
            _ if site.is_in_request() && awaits_others && used.totals.beginnings == 0 => {
                Purpose::Undecided
            }
            _ if site.is_in_request() => Purpose::Working,
            // A proxy copies in both directions with the same code.
            Client | Read if self.client_places.contains(&place_of(stack)) => Purpose::Idle,
            _ if self.serves_clients() => Purpose::Working,
            Send if self.is_held_back(used) => Purpose::Working,
            Send => Purpose::Undecided,
            _ if self.is_short_lived && awaits_others => Purpose::Undecided,
            _ if self.is_short_lived => Purpose::Working,
            // It may await an answer, or else the next message of a stream.
            Read if self.home_distance.is_none() => Purpose::Undecided,
            _ if distance_from_entry(site) == self.home_distance => Purpose::Idle,
            _ => Purpose::Working,
        }
    }

    /// A task that keeps a queue of tokens full waits to send too, and so does one that has leaked.
    fn is_held_back(&self, sender: &SiteUse) -> bool {
        let Some(queue) = sender.awaits.and_then(|key| self.process.resources.get(key)) else {
            return false;
        };
        let waiting_at_once = sender.totals.time.share_of(sender.totals.presence.time);
        let takers = queue.holders.iter().filter(|taker| !taker.key.site.is_in_request());
        let taken: Nanos = takers.map(|taker| taker.time).sum();
        (sender.makes_progress() && waiting_at_once >= SEVERAL_SENDERS)
            || taken.share_of(queue.waiters.total()) >= TAKER_SHARE
    }
}

/// The sites of those that hold a lock or empty a queue, while others wait for that.
pub fn holding_sites(process: &ProcessTotals) -> FxHashSet<&Site> {
    let held = process.resources.iter().filter(|(key, _)| key.kind != ResourceKind::Peer);
    held.flat_map(|(_, totals)| totals.holders.iter()).map(|holder| &holder.key.site).collect()
}

/// A task's home is the wait nearest to its entry. A wait for a queue or a condition counts as a
/// call and a half nearer than it is, as that is how work mostly comes. `None` if it is no home.
fn distance_from_entry(site: &Site) -> Option<usize> {
    let in_half_calls = 2 * application_depth(site.stack.as_deref()?);
    match site.state {
        TaskState::Receive | TaskState::Condition => Some(in_half_calls),
        TaskState::Sleep | TaskState::Join | TaskState::SystemCall | TaskState::Other => {
            Some(in_half_calls + 3)
        }
        _ => None,
    }
}
