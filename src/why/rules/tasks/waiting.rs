//! The working time that tasks lost to one lock, queue, pool or peer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use super::shares::{Timed, shares};
use crate::model::Nanos;
use crate::model::text::counted;
use crate::why::report::words;
use crate::why::report::{EvidenceLine, Finding, Loss, Severity};
use crate::why::rules::facts::{LONG_WAIT, SIGNIFICANT_SHARE};
use crate::why::rules::faults::LEAST_COST;
use crate::why::rules::rule::{Headline, Rule, waiters};
use crate::why::tasks::{JudgedSite, Purpose, ResourceKey, ResourceTotals, TaskAccount, TaskGroup};

/// Fewer sweeps than this may have met a short wait by chance.
const MIN_SWEEPS: u64 = 5;
/// Waiting matters from this share of the waiters' work.
pub const WORK_SHARE: f64 = 0.1;

pub struct Waiting<'a> {
    pub account: &'a TaskAccount<'a>,
    pub key: &'a ResourceKey,
    pub totals: &'a ResourceTotals,
    /// Where tasks wait for it in the middle of work. There is at least one.
    pub sites: Vec<&'a JudgedSite<'a>>,
    /// The groups that those tasks are in.
    pub groups: Vec<&'a TaskGroup<'a>>,
}

impl<'a> Waiting<'a> {
    pub fn all_in(account: &'a TaskAccount<'a>) -> Vec<Self> {
        let mut by_key = BTreeMap::new();
        for group in &account.groups {
            for site in group.sites.iter().filter(|site| site.purpose == Purpose::Working) {
                let Some(key) = site.used.awaits else { continue };
                let Some(totals) = account.process.resources.get(key) else { continue };
                let new = || Self { account, key, totals, sites: Vec::new(), groups: Vec::new() };
                let waiting = by_key.entry(key).or_insert_with(new);
                waiting.sites.push(site);
                if waiting.groups.last().is_none_or(|last| last.crowd != group.crowd) {
                    waiting.groups.push(group);
                }
            }
        }
        let mut all: Vec<Self> = by_key.into_values().collect();
        for waiting in &mut all {
            waiting.sites.sort_by_key(|site| Reverse(site.used.totals.time));
        }
        all
    }

    pub fn time(&self) -> Nanos {
        self.sites.iter().map(|site| site.used.totals.time).sum()
    }

    /// The working time of the waiters' groups.
    pub fn work(&self) -> Nanos {
        self.groups.iter().map(|group| group.time_for(Purpose::Working)).sum()
    }

    pub fn longest(&self) -> Nanos {
        self.sites.iter().map(|site| site.used.totals.longest).max().unwrap_or_default()
    }

    /// Whether it was met often enough, and for enough of the window, to be no chance.
    pub fn is_frequent(&self) -> bool {
        let sweeps = self.sites.iter().map(|site| site.used.totals.presence.sweeps).max();
        let share = self.time().share_of(self.account.process.observed);
        sweeps >= Some(MIN_SWEEPS) && share >= SIGNIFICANT_SHARE
    }

    /// Whether it takes much of the waiters' work, or one wait was seen to be long.
    pub fn matters(&self) -> bool {
        (self.is_frequent() && self.time().share_of(self.work()) >= WORK_SHARE)
            || (self.longest() >= LONG_WAIT && self.time() >= LEAST_COST)
    }

    /// The program's own function in which most of the waiting is.
    pub fn function(&self) -> &'a str {
        let site = self.sites[0].used.site;
        site.own_function().unwrap_or(&site.entry)
    }

    pub fn waiters(&self) -> Vec<Timed<'a>> {
        let all = self.totals.waiters.iter().map(|waiter| (waiter.key, waiter.time));
        in_order(all.filter(|(at, _)| self.sites.iter().any(|site| *site.used.site == at.site)))
    }

    pub fn holders(&self) -> Vec<Timed<'a>> {
        in_order(self.totals.holders.iter().map(|holder| (holder.key, holder.time)))
    }

    /// The finding, with the waiters and then `more` as its evidence. `purpose` is such as `for room`.
    pub fn finding(
        &self,
        rule: &Rule,
        identity: String,
        subject: String,
        purpose: &str,
        more: Vec<EvidenceLine>,
    ) -> Finding {
        let process = self.account.process;
        let cost = self.time();
        let victims = shares(&self.waiters(), cost);
        let loss =
            Loss { cost, share: cost.share_of(self.work()), waits: None, worst: None, victims };
        let noun = process.kind.noun();
        let is_counted = loss
            .victims
            .iter()
            .all(|victim| victim.thread.task.is_some_and(|task| task.id.is_some()));
        let who = if is_counted { counted(loss.victims.len(), noun) } else { format!("{noun}s") };
        let their = if is_counted && loss.victims.len() == 1 { "its" } else { "their" };
        let share = words::percent(loss.share);
        let mut effect =
            format!("{who} waited about {cost} {purpose} (sampled), {share} of {their} work");
        if self.longest() > Nanos::ZERO {
            effect += &format!("; worst at least {}", self.longest());
        }
        let mut evidence = waiters(&loss);
        evidence.extend(more);
        Finding {
            severity: self.severity(),
            details: json!({"pid": process.pid, "estimated": true}),
            ..rule.finding(Headline { identity, subject, effect }, loss, evidence)
        }
    }

    /// In a server, what delays no client ranks below what does.
    fn severity(&self) -> Severity {
        let mut all = self.account.groups.iter().flat_map(|group| &group.sites);
        let is_server = all.any(|site| site.delays_clients && site.purpose == Purpose::Working);
        let delays_others = self.sites.iter().any(|site| site.delays_clients || site.is_holding);
        if is_server && !delays_others { Severity::Background } else { Severity::Slowdown }
    }
}

/// A hash table's order may differ from run to run, and a report must not.
fn in_order<'a>(timed: impl Iterator<Item = Timed<'a>>) -> Vec<Timed<'a>> {
    let mut timed: Vec<Timed> = timed.collect();
    timed.sort_by_cached_key(|(at, _)| (&at.task, at.site.order(), &at.awaits));
    timed
}
