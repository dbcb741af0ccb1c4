//! Threads that use a CPU only to wait: they spin, or yield over and over.

use serde_json::json;

use super::facts::Facts;
use super::faults::{MOST, own_function};
use super::rule::{Headline, Rule, effect};
use crate::known_frames::{spins, yields};
use crate::model::{Activity, Nanos};
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled};
use crate::why::report::{ActivitySummary, Finding, Related, ThreadShare};
use crate::why::stats::group_by;
use crate::why::summarize::{Demand, thread_share, usual_stack};
use crate::why::timeline::ThreadKey;

pub const RULE: Rule =
    Rule { kind: "spin", meaning: "Threads use a CPU only to wait, by spinning or yielding", find };

/// Spinning is a finding if it keeps one CPU busy for this share of the window.
const WASTED_SHARE: f64 = 0.2;
/// A thread that yields runs for less than this between its turns.
const SHORT_TURN: Nanos = Nanos::micros(500);
/// A thread that the spinners keep from a CPU is a victim if it loses this share of its time.
const DELAYED_SHARE: f64 = 0.05;

/// There is one finding for each function that spins.
fn find(facts: &Facts) -> Vec<Finding> {
    let groups = facts.groups.iter().filter(|group| group.demand != Demand::Runtime);
    let threads = groups.flat_map(|group| &group.threads);
    let spinners =
        threads.filter_map(|thread| yielding(facts, thread).or_else(|| spinning(facts, thread)));
    let by_function =
        group_by(spinners, |spinner| spinner.time, |spinner| function_of(spinner).to_owned());
    let wasteful = by_function.into_iter().filter(|it| {
        facts.is_costly(it.time) && facts.is_at_least(WASTED_SHARE, it.time, Nanos::ZERO)
    });
    wasteful.map(|spinners| finding(facts, spinners.items)).collect()
}

fn function_of(spinner: &ThreadShare) -> &str {
    spinner.mostly.stack.as_deref().map_or("", own_function)
}

fn spinning(facts: &Facts, thread: &ThreadKey) -> Option<ThreadShare> {
    facts.running_where(thread, |stack| spins(stack) || yields(stack))
}

/// A thread that nearly always leaves its CPU by yielding, and soon, does nothing else with it.
fn yielding(facts: &Facts, thread: &ThreadKey) -> Option<ThreadShare> {
    let delays = facts.totals.threads.get(thread)?.waits_for(WaitReason::RunQueue)?;
    let stack = usual_stack(delays.stacks.iter()).filter(|stack| yields(stack))?;
    let time = facts.time_of(thread)[Activity::Running];
    let mostly = ActivitySummary {
        activity: Activity::Running,
        stack: Some(stack),
        time,
        ..ActivitySummary::default()
    };
    (time.scaled(1.0 / delays.lengths.count as f64) < SHORT_TURN)
        .then(|| thread_share(facts.timeline, thread, time, time, mostly))
}

fn finding(facts: &Facts, spinners: Vec<ThreadShare>) -> Finding {
    let loss = facts.loss(spinners);
    let is_spinner =
        |thread: &ThreadKey| loss.victims.iter().any(|spinner| spinner.serial == thread.serial);
    let mut delayed = facts.waiters_for(WaitReason::RunQueue);
    delayed.retain(|waiter| {
        let ran = &waiter.totals.ran_instead;
        let by_spinners: Nanos =
            ran.iter().filter(|ran| is_spinner(&ran.key.thread)).map(|ran| ran.time).sum();
        !is_spinner(waiter.thread)
            && by_spinners.share_of(ran.total()) >= MOST
            && facts.is_at_least(DELAYED_SHARE, waiter.time(), facts.time_of(waiter.thread).total())
    });
    let delayed = facts.loss_of(&delayed, Activity::Runnable).victims;

    let is_yield = loss.victims[0].mostly.stack.as_deref().is_some_and(yields);
    let effect = effect(&loss, if is_yield { "yielded in a loop for" } else { "spun for" }, "");
    let headline = Headline::in_function(function_of(&loss.victims[0]), effect);
    let mut evidence = labelled("spinning", words::places(&loss.victims));
    evidence.extend(labelled("delayed", words::places(&delayed)));
    Finding {
        details: json!({"yields": is_yield, "delayed": delayed}),
        symptoms: vec![Related::to(&["cpu", "busy"], loss.victims.iter().chain(&delayed))],
        ..RULE.finding(headline, loss, evidence)
    }
}
