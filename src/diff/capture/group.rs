//! The account of the threads that have one name, with the noise of each part.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::{Blocks, block_length};
use super::tally::{StemTimes, Tally, stem_of};
use crate::diff::profile::Amount;
use crate::known_frames::Brief;
use crate::model::{Distribution, Nanos, Stack, Tid};
use crate::why::report::{AccountPart, PartReason, Report};

/// With fewer busy periods, their number says little of the load.
const FEWEST_PERIODS: u64 = 20;
/// If none of a group's threads is idle for this share of the time, its busy periods merge.
const SATURATED: f64 = 0.8;

#[derive(Debug)]
pub struct Part {
    pub account: AccountPart,
    pub amount: Amount,
}

/// `why` tells groups of one name apart by their code, which takes stacks that one side may lack.
/// So here they are one.
#[derive(Debug, Default)]
pub struct Group {
    /// Such as `worker-*`. It is printable.
    pub name: String,
    pub tids: FxHashSet<Tid>,
    pub periods: u64,
    /// This much of its working time is in groups that were saturated.
    saturated_time: Nanos,
    pub parts: Vec<Part>,
    pub delays: Distribution,
    pub cpu_samples: Vec<(Option<Arc<Stack>>, Amount)>,
}

impl Group {
    /// The number of its busy periods, if that measures its load.
    pub fn load(&self) -> Option<u64> {
        (self.periods >= FEWEST_PERIODS && !self.is_saturated()).then_some(self.periods)
    }

    pub fn is_saturated(&self) -> bool {
        self.saturated_time.0 as f64 > self.working() / 2.0
    }

    pub fn working(&self) -> f64 {
        self.parts.iter().fold(0.0, |sum, part| sum + part.amount.total)
    }

    /// Leaves what any trace of the scheduler tells. There, throttling is a wait for a CPU.
    pub fn keep_running_and_delay(&mut self) {
        for part in &mut self.parts {
            part.account.reason = match part.account.reason {
                PartReason::Stolen => PartReason::Running,
                PartReason::Quota => PartReason::Cpu,
                reason => reason,
            };
        }
        let is_kept = |reason| matches!(reason, PartReason::Running | PartReason::Cpu);
        self.parts.retain(|part| is_kept(part.account.reason));
        self.periods = 0;
    }

    pub fn parts_for(&self, reason: PartReason) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.account.reason == reason)
    }

    pub fn time_for(&self, reason: PartReason) -> Amount {
        let mut sum = Amount::default();
        self.parts_for(reason).for_each(|part| sum += &part.amount);
        sum
    }
}

/// Returns the groups by the stems of their names.
pub fn groups(report: &Report, tally: &Tally, sample_interval: Nanos) -> BTreeMap<String, Group> {
    let mut groups = BTreeMap::<String, Group>::new();
    let mut stem_by_tid = FxHashMap::default();
    for account in &report.groups {
        let stem = stem_of(&account.name);
        stem_by_tid.extend(account.tids.iter().map(|&tid| (tid, stem.clone())));
        let group = groups.entry(stem).or_default();
        if group.name.is_empty() {
            group.name.clone_from(&account.name);
        }
        group.tids.extend(&account.tids);
        group.periods += account.periods.count;
        if account.saturated >= SATURATED {
            group.saturated_time += account.working;
        }
        for part in &account.parts {
            let amount = Amount::sampled(part.time.0 as f64, 0.0);
            group.parts.push(Part { account: part.clone(), amount });
        }
    }

    // A group may have threads of several names.
    let mut group_by_own_stem = BTreeMap::new();
    for row in &report.threads {
        if let Some(group) = stem_by_tid.get(&row.thread.tid) {
            group_by_own_stem.entry(stem_of(&row.thread.comm)).or_insert(group);
        }
    }
    let mut times_by_group = BTreeMap::<&String, Vec<&StemTimes>>::new();
    for (own_stem, group) in group_by_own_stem {
        times_by_group.entry(group).or_default().extend(tally.by_stem.get(&own_stem));
    }
    for (stem, group) in &mut groups {
        let times = times_by_group.remove(stem).unwrap_or_default();
        add_blocks(group, &times, report.window.length(), sample_interval);
    }
    groups
}

/// A part keeps its exact time, and is given the course of the times that are most like it.
fn add_blocks(group: &mut Group, times: &[&StemTimes], window: Nanos, sample_interval: Nanos) {
    let exact = |blocks: &Blocks| blocks.amount(window, Nanos::ZERO);
    let mut by_reason = BTreeMap::<PartReason, Amount>::new();
    let mut by_place = FxHashMap::<Vec<&str>, Amount>::default();
    for times in times {
        *by_reason.entry(PartReason::Running).or_default() += &exact(&times.running);
        *by_reason.entry(PartReason::Cpu).or_default() += &exact(&times.queued);
        *by_reason.entry(PartReason::Quota).or_default() += &exact(&times.throttled);
        for (stack, blocks) in &times.blocked {
            *by_place.entry(Brief::of(&stack.frames).calls).or_default() += &exact(blocks);
        }
        for (stack, blocks) in &times.cpu_samples {
            group.cpu_samples.push((stack.clone(), blocks.amount(window, sample_interval)));
        }
        group.delays.merge(&times.delays);
    }
    for Part { account, amount } in &mut group.parts {
        let place = account.stack.as_ref().map(|stack| Brief::of(&stack.frames).calls);
        let course = by_reason.get(&account.reason).or_else(|| by_place.get(&place?));
        match course.filter(|course| course.total > 0.0) {
            Some(course) => *amount = course.scaled(amount.total / course.total),
            // Nothing tells that it is more than a hiccup, unless it outlasts a block.
            None => {
                let block = block_length(window).0 as f64;
                *amount = Amount::sampled(amount.total, amount.total.min(block));
            }
        }
    }
}
