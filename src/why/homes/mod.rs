//! Decides which waits are for work, and which are in the middle of it.
//!
//! The primitive does not tell. A condvar is a parked pool or an exhausted one, a read is the next
//! request or a slow database, and a sleep is a ticker or a retry. So the decision is made for each
//! site, which is a place in the code, in three steps:
//!
//! 1. [`evident`] settles what the call or the socket gives away.
//! 2. [`nesting`] compares the other sites of one crew. The site where its threads wait for work is
//!    their home, and it lies outside the functions that do the work.
//! 3. [`backlog`] finds the crews that have work all the time, because clients queue for them.
//!
//! What is left stays undecided. A decision is made again as more is seen, and the totals are kept by
//! site, so the last decision holds for the whole window.

mod backlog;
mod evident;
mod nesting;

use self::evident::Evident;
use self::nesting::Candidate;
use super::timeline::{Purpose, SiteId, Timeline};
use crate::model::Nanos;

/// Of a crew's sites that are not evident, so many are compared. The most used come first.
const MAX_CANDIDATES: usize = 48;
/// So many of the sites at which it evidently works show where its work lies.
const MAX_WORK_SITES: usize = 32;

/// Decides again for the sites of which something new is known.
pub fn settle(timeline: &mut Timeline) {
    while let Some(id) = timeline.sites.unsettled.pop() {
        let Some(site) = timeline.sites.get(id) else { continue };
        let is_large =
            timeline.sites.crew_of(id).is_some_and(|crew| crew.sites.len() > MAX_CANDIDATES);
        // One more place of work changes nothing for the many others.
        if is_large && matches!(evident::judge(timeline, site), Evident::Work | Evident::Delay) {
            assign(timeline, vec![(id, Purpose::Working)]);
        } else {
            assign(timeline, decide_for_crew_of(timeline, id));
        }
    }
}

/// Decides for all sites, with everything that is known at the end of a window of this length.
pub fn settle_all(timeline: &mut Timeline, window: Nanos) {
    timeline.sites.unsettled.clear();
    let backlogged = backlog::crews_with_backlog(timeline, window);
    let mut members = Vec::new();
    for (first, crew) in timeline.sites.crews_mut() {
        crew.has_backlog = backlogged.contains(&first);
        members.extend(crew.sites.first().copied());
    }
    for site in members {
        assign(timeline, decide_for_crew_of(timeline, site));
    }
}

fn assign(timeline: &mut Timeline, purposes: Vec<(SiteId, Purpose)>) {
    for (id, purpose) in purposes {
        if let Some(site) = timeline.sites.get_mut(id) {
            site.purpose = purpose;
        }
    }
}

fn decide_for_crew_of(timeline: &Timeline, member: SiteId) -> Vec<(SiteId, Purpose)> {
    let Some(crew) = timeline.sites.crew_of(member) else { return Vec::new() };
    let mut purposes = Vec::new();
    let mut work_sites = Vec::new();
    let mut open = Vec::new();
    for site in crew.sites.iter().filter_map(|&id| timeline.sites.get(id)) {
        let judgement = evident::judge(timeline, site);
        match judgement {
            Evident::Work | Evident::Delay => purposes.push((site.id, Purpose::Working)),
            Evident::Home => purposes.push((site.id, Purpose::Idle)),
            Evident::Nothing | Evident::Unknowable => purposes.push((site.id, Purpose::Undecided)),
        }
        match judgement {
            Evident::Work if work_sites.len() < MAX_WORK_SITES => work_sites.push(site),
            Evident::Home | Evident::Nothing => open.push((site, judgement == Evident::Home)),
            _ => {}
        }
    }
    open.sort_by_key(|&(site, is_home)| std::cmp::Reverse((is_home, site.usage.waits)));
    open.truncate(MAX_CANDIDATES);

    let work = nesting::Work::new(work_sites, crew.samples.iter().filter(|_| open.len() > 1));
    let candidates: Vec<_> = open
        .iter()
        .map(|&(site, is_home)| Candidate::new(timeline, site, is_home, &work))
        .collect();
    for (candidate, purpose) in candidates.iter().zip(nesting::purposes(&candidates)) {
        let has_work = crew.has_backlog && purpose != Purpose::Idle;
        purposes.push((candidate.site.id, if has_work { Purpose::Working } else { purpose }));
    }
    purposes
}
