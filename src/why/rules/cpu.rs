//! Threads that want a CPU and do not get one.

use rustc_hash::FxHashSet;
use serde_json::json;

use super::facts::{Facts, LONG_WAIT, SIGNIFICANT_SHARE, Waiter};
use super::held_locks::{locks_that_matter, victims_among};
use super::rule::{Headline, Rule, effect, waiters};
use super::{gil, herd, inversion, lock, stolen};
use crate::model::{Activity, Cpu, Nanos, Serial, Tid};
use crate::why::classify::WaitReason;
use crate::why::report::words::{self, labelled, line};
use crate::why::report::{EvidenceLine, Finding, FindingKey, Loss, ThreadShare};
use crate::why::stats::group_by;
use crate::why::summarize::shares;

pub const RULE: Rule =
    Rule { kind: "cpu", meaning: "Threads wait for a CPU that others use", find };

/// Any busy machine causes some delay. It is a finding from this share of a thread's time.
const STARVED_SHARE: f64 = 0.1;
/// A delay this long is more than a CPU takes to leave idle, or a parent to block after a fork.
const NOTICEABLE_DELAY: Nanos = Nanos::millis(1);
/// A culprit causes at least this share of the delay.
const CULPRIT_SHARE: f64 = 0.1;
/// A culprit that is starved too causes this many times as much delay as it suffers.
const CULPRIT_RATIO: f64 = 1.5;
/// A thread counts as one that sleeps if it is blocked for this share of its time.
const SLEEPER_SHARE: f64 = 0.05;
/// A share from which some threads, taken together, are said to be the cause.
const MOST: f64 = 0.5;
/// With more delays than this for each wait on a lock, the lock does not explain them.
const DELAYS_PER_LOCK_WAIT: u64 = 4;

/// There is one finding for each CPU that victims are pinned to, and one for all other victims.
fn find(facts: &Facts) -> Vec<Finding> {
    let by_cpu = group_by(starved_threads(facts), Waiter::time, |waiter| pinned_cpu(facts, waiter));
    let queued =
        by_cpu.into_iter().map(|starved| herd::add_to(facts, finding(facts, starved.items)));
    queued.chain(stolen::findings(facts, &RULE)).collect()
}

fn starved_threads<'a>(facts: &Facts<'a>) -> Vec<Waiter<'a>> {
    let mut waiters = facts.waiters_for(WaitReason::RunQueue);
    let hurt_together = facts.hurt_together(WaitReason::RunQueue, STARVED_SHARE, |waiter| {
        let is_noticeable = waiter.waits.lengths.max() >= Some(NOTICEABLE_DELAY);
        if is_noticeable { delay_of(facts, waiter) } else { Nanos::ZERO }
    });
    waiters.retain(|waiter| {
        hurt_together.contains(&waiter.thread.serial) || is_starved(facts, waiter)
    });
    waiters
}

fn is_starved(facts: &Facts, waiter: &Waiter) -> bool {
    let (delays, lost) = (&waiter.waits.lengths, delay_of(facts, waiter));
    let time = facts.time_of(waiter.thread);
    // A thread that runs little is hurt by less, if it waits longer than it runs.
    let starts_slowly = lost >= time[Activity::Running] && delays.mean() >= Some(NOTICEABLE_DELAY);
    let share = if starts_slowly { SIGNIFICANT_SHARE } else { STARVED_SHARE };
    facts.is_at_least(share, lost, time.total())
        || delays.max().is_some_and(|worst| worst.min(lost) >= LONG_WAIT)
}

/// A thread's delay without what peeka itself took, which is no fault of the target's.
fn delay_of(facts: &Facts, waiter: &Waiter) -> Nanos {
    let ran = &waiter.totals.ran_instead;
    let peeka = ran.iter().filter(|ran| facts.scope.is_own(&ran.key.thread));
    let peekas_share = peeka.map(|ran| ran.time).sum::<Nanos>().share_of(ran.total());
    waiter.time().scaled(1.0 - peekas_share)
}

fn pinned_cpu(facts: &Facts, waiter: &Waiter) -> Option<Cpu> {
    let is_pinned = facts.timeline.latest(waiter.thread).allowed_cpus == Some(1);
    waiter.totals.queued_on.heaviest().filter(|_| is_pinned).map(|cpu| *cpu.key)
}

fn finding(facts: &Facts, starved: Vec<Waiter>) -> Finding {
    let pinned_to = pinned_cpu(facts, &starved[0]);
    let guilty = culprits_among(facts, &starved);
    let (mut starved_culprits, mut victims): (Vec<_>, Vec<_>) =
        starved.into_iter().partition(|waiter| guilty.contains(&waiter.thread.serial));
    if victims.is_empty() {
        std::mem::swap(&mut starved_culprits, &mut victims);
    }
    let ran = ran_instead(facts, &victims);
    let culprits: Vec<_> = ran.iter().filter(|ran| guilty.contains(&ran.serial)).cloned().collect();
    let loss = facts.loss_of(&victims, Activity::Runnable);

    let mut evidence = waiters(&loss);
    let instead_of_culprits = culprits.is_empty().then(|| without_culprit(&loss, &ran));
    evidence
        .extend(labelled("ran", instead_of_culprits.into_iter().chain(words::ran_instead(&ran))));
    evidence.extend(priority_or_affinity(&loss, pinned_to));
    let culprits_delay: Nanos = starved_culprits.iter().map(Waiter::time).sum();
    if culprits_delay >= loss.cost {
        let text = format!("those who ran waited {culprits_delay} for a CPU themselves");
        evidence.extend(labelled("besides", [line(text)]));
    }

    let cpu = pinned_to.map(|cpu| cpu.to_string()).unwrap_or_default();
    let suffered = if pinned_to.is_some() { "waited for it" } else { "waited for a CPU" };
    let headline =
        Headline { identity: cpu.clone(), subject: cpu, effect: effect(&loss, suffered, "delay") };
    let mut possible_causes = crowded_locks(facts, &loss, &ran);
    possible_causes.extend(inversions_of_worst_hit(facts, &loss));
    Finding {
        culprits,
        details: json!({"ran": ran, "cpu": pinned_to}),
        possible_causes,
        ..RULE.finding(headline, loss, evidence)
    }
}

/// Everything that had the CPU while these threads wanted it, the idle task too.
fn ran_instead(facts: &Facts, waiters: &[Waiter]) -> Vec<ThreadShare> {
    let whole = waiters.iter().map(|waiter| waiter.totals.ran_instead.total()).sum();
    shares(
        facts.timeline,
        waiters.iter().flat_map(|waiter| waiter.totals.ran_instead.iter()),
        whole,
    )
}

fn culprits_among(facts: &Facts, starved: &[Waiter]) -> FxHashSet<Serial> {
    let sleeps = |waiter: &Waiter| {
        let time = facts.time_of(waiter.thread);
        time.blocked().share_of(time.total()) >= SLEEPER_SHARE
    };
    let a_victim_sleeps =
        starved.iter().any(|waiter| facts.scope.shows(waiter.thread) && sleeps(waiter));
    // Equals that compete are all victims. One of them is a culprit only if it differs from the rest.
    let is_to_blame = |ran: &ThreadShare| {
        let Some(own) = starved.iter().find(|waiter| waiter.thread.serial == ran.serial) else {
            return true;
        };
        let causes_more = ran.time >= own.totals.ran_instead.total().scaled(CULPRIT_RATIO);
        let is_asked_about = facts.scope.tids.contains(&own.thread.tid);
        !is_asked_about && (causes_more || (a_victim_sleeps && !sleeps(own)))
    };
    let mut culprits = ran_instead(facts, starved);
    culprits
        .retain(|ran| ran.thread.tid.is_thread() && ran.share >= CULPRIT_SHARE && is_to_blame(ran));
    if share_where(&culprits, |_| true) < MOST {
        culprits.clear();
    }
    culprits.iter().map(|culprit| culprit.serial).collect()
}

fn share_where(threads: &[ThreadShare], counts: impl Fn(&ThreadShare) -> bool) -> f64 {
    threads.iter().filter(|thread| counts(thread)).map(|thread| thread.share).sum()
}

fn serials(threads: &[ThreadShare]) -> FxHashSet<Serial> {
    threads.iter().map(|thread| thread.serial).collect()
}

/// Says what to make of a delay for which no thread is to blame.
fn without_culprit(loss: &Loss, ran: &[ThreadShare]) -> EvidenceLine {
    let victims = serials(&loss.victims);
    line(if share_where(ran, |ran| ran.thread.tid == Tid::IDLE) >= MOST {
        "no other thread: the time went to leaving idle, to interrupts or to the hypervisor"
    } else if share_where(ran, |ran| victims.contains(&ran.serial)) >= MOST {
        "no single culprit: they compete with each other, for too few CPUs"
    } else {
        "no single culprit"
    })
}

fn priority_or_affinity(loss: &Loss, pinned_to: Option<Cpu>) -> Vec<EvidenceLine> {
    match &loss.victims[..] {
        [victim] => labelled("priority", [line(words::name_with_details(victim))]),
        _ => labelled(
            "affinity",
            pinned_to.map(|cpu| line(format!("the waiters may run only on CPU {cpu}"))),
        ),
    }
}

/// The waiters of a hot lock wake and preempt each other, and more CPUs would not help them. If the
/// victims are such a crowd, this returns the keys of its locks.
fn crowded_locks(facts: &Facts, loss: &Loss, ran: &[ThreadShare]) -> Vec<FindingKey> {
    let victims = serials(&loss.victims);
    let mut crowd = FxHashSet::default();
    let mut lock_waits = 0;
    let mut keys = Vec::new();
    for lock in locks_that_matter(facts) {
        let waiters = serials(&victims_among(&lock.summary.waiters));
        if !waiters.is_disjoint(&victims) {
            crowd.extend(waiters);
            lock_waits += lock.summary.waits;
            keys.extend([lock::RULE.key(&lock.stable_name), gil::RULE.key(&lock.stable_name)]);
        }
    }
    let by_crowd =
        share_where(ran, |ran| crowd.contains(&ran.serial) || ran.thread.tid == Tid::IDLE);
    let by_all = share_where(ran, |ran| !facts.scope.is_own(&ran.thread));
    let is_crowd = victims.is_subset(&crowd)
        && by_crowd >= MOST * by_all
        && Some(lock_waits * DELAYS_PER_LOCK_WAIT) >= loss.waits;
    if is_crowd { keys } else { Vec::new() }
}

/// The keys of the inversions in which the worst hit thread is the starved holder.
fn inversions_of_worst_hit(facts: &Facts, loss: &Loss) -> Vec<FindingKey> {
    let worst_hit = loss.victims[0].serial;
    locks_that_matter(facts)
        .filter(|lock| {
            inversion::starved_holders(&lock.summary).any(|holder| holder.serial == worst_hit)
        })
        .map(|lock| inversion::RULE.key(&lock.stable_name))
        .collect()
}
