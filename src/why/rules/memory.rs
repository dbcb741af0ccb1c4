//! Threads that wait for page faults, reclaim or swap.

use std::collections::BTreeMap;

use serde_json::json;

use super::facts::{Facts, Waiter};
use super::rule::{Headline, Rule, effect, waiters};
use crate::known_frames::KernelCause;
use crate::model::text::{counted, printable};
use crate::model::{Activity, Call, MemoryLimit, Nanos};
use crate::why::classify::WaitReason;
use crate::why::report::words::{labelled, line};
use crate::why::report::{Finding, Loss, PartReason, Related, ThreadShare};
use crate::why::stats::group_by;

pub const RULE: Rule =
    Rule { kind: "memory", meaning: "Threads wait for page faults, reclaim or swap", find };

/// A limit explains reads from the disk if a page comes back for one wait in this many.
const WAITS_PER_REFAULT: u64 = 4;
/// Reclaim and compressed swap also take CPU time. That is a fault from this share of a thread's life.
const RUNNING_SHARE: f64 = 0.2;

/// The victims under one limit, or under none.
#[derive(Default)]
struct Victims<'a> {
    limit: Option<&'a MemoryLimit>,
    waiting: Vec<Waiter<'a>>,
    running: Vec<ThreadShare>,
}

/// There is one finding for each cgroup whose limit is the cause, and one for all other victims.
fn find(facts: &Facts) -> Vec<Finding> {
    let mut by_cgroup = BTreeMap::<Option<&str>, Victims>::new();
    let mut under = |limit: Option<&'_ MemoryLimit>, waiter, running| {
        let limit = limit.and_then(|limit| facts.timeline.observed.memory_limits.get(&limit.pid));
        let victims = by_cgroup.entry(limit.map(|limit| &*limit.cgroup)).or_default();
        victims.limit = limit;
        victims.waiting.extend::<Option<Waiter>>(waiter);
        victims.running.extend::<Option<ThreadShare>>(running);
    };
    for waiter in facts.held_up_by(WaitReason::Memory, PartReason::Memory) {
        under(limit_behind(facts, &waiter), Some(waiter), None);
    }
    // A cache that is too small makes ordinary reads go to the disk too.
    for waiter in facts
        .held_up_by(WaitReason::Disk, PartReason::Disk)
        .into_iter()
        .filter(|waiter| reads(facts, waiter))
    {
        if let Some(limit) = limit_behind(facts, &waiter).filter(|limit| limit.refaults.is_some()) {
            under(Some(limit), Some(waiter), None);
        }
    }
    for thread in facts.times.keys() {
        let reclaims = |cause| {
            matches!(cause, KernelCause::Reclaim | KernelCause::MemoryHigh | KernelCause::Swap)
        };
        let running =
            facts.running_where(thread, |stack| KernelCause::of(stack).is_some_and(reclaims));
        if let Some(running) =
            running.filter(|running| facts.is_at_least(RUNNING_SHARE, running.time, Nanos::ZERO))
        {
            under(
                thread.pid.and_then(|pid| facts.timeline.observed.memory_limits.get(&pid)),
                None,
                Some(running),
            );
        }
    }
    by_cgroup.into_values().map(|victims| finding(facts, victims)).collect()
}

fn reads(facts: &Facts, waiter: &Waiter) -> bool {
    let lines = facts.lines_of(PartReason::Disk, &[*waiter]);
    lines
        .first()
        .and_then(|line| facts.site_of(line))
        .is_some_and(|site| site.manner.call == Some(Call::Read))
}

/// A cgroup that reads new data is at its limit too. The limit is to blame if evicted pages come back,
/// or if the thread waits for the eviction itself.
fn limit_behind<'a>(facts: &Facts<'a>, waiter: &Waiter) -> Option<&'a MemoryLimit> {
    let limit = facts.timeline.observed.memory_limits.get(&waiter.thread.pid?)?;
    let evicts = matches!(
        main_cause(facts, &[*waiter]),
        Some(KernelCause::Reclaim | KernelCause::MemoryHigh)
    );
    let comes_back =
        |refaults: u64| refaults.saturating_mul(WAITS_PER_REFAULT) >= waiter.waits.lengths.count;
    (evicts || limit.refaults.is_none_or(comes_back)).then_some(limit)
}

fn main_cause(facts: &Facts, waiters: &[Waiter]) -> Option<KernelCause> {
    facts.site_of(facts.lines_of(PartReason::Memory, waiters).first()?)?.manner.cause
}

fn finding(facts: &Facts, victims: Victims) -> Finding {
    let Victims { limit, waiting, running } = victims;
    let on_cpu = running.first().and_then(|first| KernelCause::of(first.mostly.stack.as_ref()?));
    let cause = main_cause(facts, &waiting).or(on_cpu);
    let blocked = facts.loss_of(&waiting, Activity::Io);
    let loss = Loss {
        waits: blocked.waits.filter(|&count| count > 0),
        worst: blocked.worst,
        ..facts.loss_by_time(one_for_each_thread(blocked.victims.into_iter().chain(running)))
    };

    let suffered = match cause {
        Some(KernelCause::MemoryHigh) => "throttled above memory.high for",
        Some(KernelCause::Reclaim) => "reclaimed memory for",
        Some(KernelCause::Swap) => "waited for swap",
        Some(_) => "waited in page faults",
        None => "read evicted pages for",
    };
    let headline = Headline {
        identity: limit.map(|limit| limit.cgroup.clone()).unwrap_or_default(),
        subject: limit
            .map(|limit| format!("{} (limit {})", printable(&limit.cgroup), limit.limit))
            .unwrap_or_default(),
        effect: effect(&loss, suffered, "wait"),
    };
    let mut evidence = waiters(&loss);
    evidence.extend(labelled("limit", limit.map(limit_in_words).map(line)));
    let limit = limit.map(|limit| {
        json!({"cgroup": limit.cgroup, "setting": limit.setting, "limit_bytes": limit.limit, "hits": limit.hits, "refaults": limit.refaults})
    });
    Finding {
        details: json!({"cause": cause, "limit": limit}),
        symptoms: vec![Related::to(&["disk", "kernel", "busy", "chain"], &loss.victims)],
        ..RULE.finding(headline, loss, evidence)
    }
}

/// A thread keeps the stack under which it lost most.
fn one_for_each_thread(shares: impl Iterator<Item = ThreadShare>) -> Vec<ThreadShare> {
    let by_thread = group_by(shares, |share| share.time, |share| share.serial);
    by_thread.iter().map(|own| ThreadShare { time: own.time, ..own.heaviest().clone() }).collect()
}

fn limit_in_words(limit: &MemoryLimit) -> String {
    let refaults = match limit.refaults {
        Some(count) => format!("{} read back in", counted(count, "evicted page")),
        None => "this kernel does not count the pages that come back".into(),
    };
    format!("{} was hit {}; {refaults}", printable(&limit.setting), counted(limit.hits, "time"))
}
