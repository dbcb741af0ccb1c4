//! A thread that others depend on, or the target's only worker, computes instead of answering.

use super::facts::{Facts, key_of};
use super::faults::{LEAST_COST, Line, MOST, own_function};
use super::rule::{Headline, Rule, effect};
use crate::model::{Activity, Nanos};
use crate::why::attribute::Part;
use crate::why::report::words::{self, labelled};
use crate::why::report::{Finding, Loss, PartReason, Related, ThreadShare};
use crate::why::summarize::{Demand, ThreadGroup};
use crate::why::timeline::ThreadKey;

pub const RULE: Rule =
    Rule { kind: "busy", meaning: "A thread that others depend on computes all the time", find };

/// A thread computes all the time if it runs or wants to for this share of the window.
const ALL_THE_TIME: f64 = 0.9;
/// A group is at work if it has this many busy periods, and they take this share of the window.
const ACTIVE_PERIODS: u64 = 10;
const ACTIVE_SHARE: f64 = 0.01;
/// A thread that waits for a CPU for this share of its time might keep up if it had one to itself.
const STARVED_SHARE: f64 = 0.25;
/// Long computations stand out if a typical period is shorter than this.
const QUICK_PERIOD: Nanos = Nanos::millis(10);

fn find(facts: &Facts) -> Vec<Finding> {
    let groups = facts.groups.iter().filter(|group| is_depended_on(facts, group));
    groups
        .filter_map(|group| {
            finding(facts, all_the_time(facts, group).or_else(|| now_and_then(facts, group))?)
        })
        .collect()
}

fn is_depended_on(facts: &Facts, group: &ThreadGroup) -> bool {
    let others = || facts.groups.iter().filter(|other| !std::ptr::eq(*other, group));
    let is_at_work = |other: &ThreadGroup| {
        let account = &other.account;
        let has_periods =
            account.periods.count >= ACTIVE_PERIODS || other.demand == Demand::Unknown;
        has_periods
            && !facts.is_background(other)
            && facts.is_at_least(ACTIVE_SHARE, account.working, Nanos::ZERO)
    };
    // A server's process that never gets home is still one of its kind.
    let is_like = |other: &ThreadGroup| {
        other.demand == Demand::Clients
            && other.account.name == group.account.name
            && other.threads[0].pid != group.threads[0].pid
    };
    match group.demand {
        Demand::Clients | Demand::Threads => true,
        Demand::Runtime => false,
        Demand::Timer | Demand::Unknown => {
            facts.is_event_loop(group)
                || others().any(is_like)
                || (facts.scope.names_threads() && !others().any(is_at_work))
        }
    }
}

fn all_the_time(facts: &Facts, group: &ThreadGroup) -> Option<Loss> {
    let window = facts.window.length();
    let computes = |thread: &&ThreadKey| {
        let time = facts.time_of(thread);
        let (running, wanting) = (time[Activity::Running], time[Activity::Runnable]);
        running >= LEAST_COST
            && running.share_of(window) >= MOST
            && (running + wanting).share_of(window) >= ALL_THE_TIME
    };
    let threads = group.threads.iter().filter(computes);
    let victims: Vec<_> =
        threads.filter_map(|thread| facts.running_where(thread, |_| true)).collect();
    (!victims.is_empty()).then(|| facts.loss_by_time(victims))
}

/// An event loop's long iterations are its stalls.
fn now_and_then(facts: &Facts, group: &ThreadGroup) -> Option<Loss> {
    let periods = group.account.periods;
    let is_usually_quick = periods.count >= ACTIVE_PERIODS && periods.p50 < Some(QUICK_PERIOD);
    let part = group.parts.iter().find(|part| {
        part.shown.reason == PartReason::Running && part.parts.contains(&Part::LongRun)
    })?;
    let lines = [Line { group, part }];
    let is_fault = is_usually_quick
        && part.shown.stack.is_some()
        && !facts.is_event_loop(group)
        && !facts.is_background(group)
        && facts.makes_periods_slow(&lines);
    is_fault.then(|| Loss { worst: periods.worst, ..facts.loss_in(&lines) })
}

fn finding(facts: &Facts, loss: Loss) -> Option<Finding> {
    let function = own_function(loss.victims.first()?.mostly.stack.as_ref()?).to_owned();
    let mut effect = effect(&loss, "computed for", "");
    if let Some(worst) = loss.worst {
        effect += &format!("; up to {worst} at a stretch");
    }
    let evidence = labelled("running", words::places(&loss.victims));
    let causes = &["lock", "inversion", "gil", "gc", "quota", "spin", "memory"];
    let is_starved = |victim: &&ThreadShare| {
        let time = facts.time_of(&key_of(victim));
        time[Activity::Runnable].share_of(time.total()) >= STARVED_SHARE
    };
    let starved = Related::to(&["cpu"], loss.victims.iter().filter(is_starved));
    Some(Finding {
        culprits: loss.victims.clone(),
        causes: vec![Related::to(causes, &loss.victims), starved],
        ..RULE.finding(Headline::in_function(&function, effect), loss, evidence)
    })
}
