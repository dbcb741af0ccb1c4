//! An event loop that stays away from its poll, so that all its clients wait.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::faults::{MOST, own_function};
use super::rule::{Headline, Rule, effect};
use crate::known_frames::is_in_event_loop;
use crate::model::{Call, Distribution, Nanos};
use crate::why::attribute::StallTotals;
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled, line_at};
use crate::why::report::{ActivitySummary, Finding, Loss, Related};
use crate::why::summarize::{ThreadGroup, activities, shares};
use crate::why::timeline::{LoopKey, SiteId};

pub const RULE: Rule =
    Rule { kind: "stall", meaning: "An event loop stays away from its poll", find };

/// One stall of this length is a finding. Shorter ones must add up.
const LONG_STALL: Nanos = Nanos::millis(60);
/// What the loop did gets a line from this share of the stalls.
const SHOWN_SHARE: f64 = 0.1;

/// There is one finding for all loops that poll at one site, as the workers of a server do.
fn find(facts: &Facts) -> Vec<Finding> {
    let mut by_site = BTreeMap::<Option<SiteId>, Vec<&StallTotals>>::new();
    for (&key, stalls) in
        facts.totals.stalls.iter().filter(|&(&key, stalls)| serves_many(facts, key, stalls))
    {
        let site = facts.timeline.loops.get(key).and_then(|event_loop| event_loop.site);
        by_site.entry(site).or_default().push(stalls);
    }
    by_site.values().filter_map(|loops| finding(facts, loops)).collect()
}

/// An epoll may also be how a session awaits its one client, or a call awaits its child.
fn serves_many(facts: &Facts, key: LoopKey, stalls: &StallTotals) -> bool {
    let Some(event_loop) = facts.timeline.loops.get(key) else { return false };
    match facts.timeline.sites.get(event_loop.site) {
        Some(site) => {
            let is_known = site.stack.as_deref().is_some_and(is_in_event_loop);
            site.purpose.is_idle()
                && !site.is_runtime_at_rest
                && (event_loop.watches_several_sockets || is_known)
        }
        // It has never had time to block.
        None => stalls.did.iter().filter_map(|did| did.key.stack.as_deref()).any(is_in_event_loop),
    }
}

impl Facts<'_> {
    /// Whether each of a group's threads serves many clients at once.
    pub(super) fn is_event_loop(&self, group: &ThreadGroup) -> bool {
        let has_polled = |thread| self.work.threads.get(thread).is_some_and(|work| work.has_polled);
        let is_a_loops = |home: &SiteId| self.timeline.loops.has_several_sockets_at(*home);
        group.threads.iter().any(has_polled) || group.homes.iter().any(is_a_loops)
    }
}

fn finding(facts: &Facts, loops: &[&StallTotals]) -> Option<Finding> {
    let mut lengths = Distribution::default();
    loops.iter().for_each(|stalls| lengths.merge(&stalls.lengths));
    if lengths.max()? < LONG_STALL && !facts.is_costly(lengths.total) {
        return None;
    }
    let blames = || loops.iter().flat_map(|stalls| stalls.did.iter());
    let victims = shares(facts.timeline, blames(), lengths.total);
    let loss = Loss { waits: Some(lengths.count), worst: lengths.max(), ..facts.loss(victims) };

    let did = activities(facts.timeline, blames());
    let share_of = |did: &ActivitySummary| did.time.share_of(lengths.total);
    let shown = did.iter().filter(|did| share_of(did) >= SHOWN_SHARE);
    let lines = shown.map(|did| {
        line_at(format!("{} {}", words::percent(share_of(did)), words::did(did)), &did.stack)
    });
    let evidence = labelled("in", lines);

    let main = did.first()?;
    let function = main.stack.as_deref().map_or("", own_function);
    let headline = Headline::in_function(function, effect(&loss, "stalled the loop for", "stall"));
    let causes = causes_of(main_reason(loops, lengths.total), main);
    let symptoms: &[&str] = if causes.is_empty() {
        &["sleep", "disk", "peer", "busy", "chain", "kernel", "pool"]
    } else {
        &[]
    };
    Some(Finding {
        causes: vec![Related::to(causes, &loss.victims)],
        symptoms: vec![Related::to(symptoms, &loss.victims)],
        ..RULE.finding(headline, loss, evidence)
    })
}

fn main_reason(loops: &[&StallTotals], whole: Nanos) -> Option<WaitReason> {
    let mut by_reason = FxHashMap::<_, Nanos>::default();
    for (reason, time) in loops.iter().flat_map(|stalls| &stalls.by_reason) {
        *by_reason.entry(*reason).or_default() += *time;
    }
    by_reason.into_iter().find(|(_, time)| time.share_of(whole) > MOST)?.0
}

/// The fault is the loop's own if it computes or makes a blocking call. Otherwise it is held up.
fn causes_of(reason: Option<WaitReason>, did: &ActivitySummary) -> &'static [&'static str] {
    match reason {
        Some(WaitReason::Lock(_)) => &["deadlock", "lock", "inversion", "gil"],
        Some(WaitReason::RuntimePause) => &["gc"],
        Some(WaitReason::RunQueue) => &["cpu"],
        Some(WaitReason::Throttled) => &["quota"],
        Some(WaitReason::Stopped) => &["stopped"],
        Some(WaitReason::Memory) => &["memory"],
        Some(WaitReason::Peer) if did.blocked_in.call == Some(Call::Write) => &["peer"],
        _ => &[],
    }
}
