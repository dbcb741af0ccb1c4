//! Threads that sleep for a set time in the middle of their work.

use super::facts::Facts;
use super::faults::{Line, SATURATED};
use super::rule::{Headline, Rule, effect, waiters};
use crate::known_frames::Intent;
use crate::model::Nanos;
use crate::why::report::{Finding, PartReason};
use crate::why::summarize::Demand;
use crate::why::timeline::WaitSite;

pub const RULE: Rule =
    Rule { kind: "sleep", meaning: "Threads sleep in the middle of their work", find };

/// If a typical busy period lasts this long, slow sleeps are the rule and not the exception.
const PACED_ROUND: Nanos = Nanos::millis(25);

/// There is one finding for each function that sleeps.
fn find(facts: &Facts) -> Vec<Finding> {
    let faults = facts.faults(PartReason::Sleep, Line::function);
    let is_unwanted =
        |line: &Line| facts.has_intent(line, Intent::Retries) || !may_set_pace(facts, line);
    let unwanted = faults.iter().filter(|lines| lines.iter().any(is_unwanted));
    unwanted.map(|lines| finding(facts, lines)).collect()
}

/// Whether the sleeps may only set the pace of a job for which nobody waits.
fn may_set_pace(facts: &Facts, line: &Line) -> bool {
    let (group, account) = (line.group, &line.group.account);
    let sleeps_in_each_round = account.periods.p50.is_none_or(|p50| p50 >= PACED_ROUND);
    let mut homes = group.homes.iter().filter_map(|&home| facts.timeline.sites.get(home));
    let wakes_by_itself = group.demand != Demand::Clients && homes.any(WaitSite::is_timer);
    let is_ticker = wakes_by_itself && account.threads == 1 && sleeps_in_each_round;

    // A worker that never comes home, while the others cope, may be feeding a stream.
    let divisions = group.threads.iter().zip(&group.divisions);
    let mut sleepers = divisions.filter(|(thread, _)| line.part.by_thread.contains_key(thread));
    let is_stream =
        account.saturated < SATURATED && sleepers.all(|(_, time)| time.idle == Nanos::ZERO);
    is_ticker || is_stream
}

fn finding(facts: &Facts, lines: &[Line]) -> Finding {
    let loss = facts.loss_in(lines);
    let headline = Headline::in_function(lines[0].function(), effect(&loss, "slept", "sleep"));
    let evidence = waiters(&loss);
    RULE.finding(headline, loss, evidence)
}
