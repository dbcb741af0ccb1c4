//! The stacks of the working time, and the functions that run for longer or less long.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::analysed::{add_stack, group_label};
use super::group::Group;
use super::matched::Matched;
use crate::diff::blame::blame;
use crate::diff::noise::Bar;
use crate::diff::pair::{Pair, PairedStack};
use crate::diff::profile::Stacks;
use crate::diff::report::{Change, Unit};
use crate::why::report::{PartReason, words};

/// Which time a pair of stacks holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Time {
    OnCpu,
    Working,
}

/// Each stack has its group's label for a root. BEFORE is scaled.
pub fn pair_of(groups: &[Matched], time: Time) -> Result<Pair> {
    let mut before = Stacks::default();
    let mut after = Stacks::default();
    let mut factors = FxHashMap::default();
    for group in groups {
        add_group(&mut before, group.name(), group.before, time)?;
        add_group(&mut after, group.name(), group.after, time)?;
        factors.insert(group_label(group.name()), group.factor);
    }
    let mut pair = Pair::of(&before, &after);
    for stack in &mut pair.stacks {
        let root = &pair.functions.get(stack.root()).name;
        stack.scale_before(factors.get(&**root).copied().unwrap_or(1.0));
    }
    Ok(pair)
}

fn add_group(stacks: &mut Stacks, name: &str, group: &Group, time: Time) -> Result<()> {
    for (stack, amount) in &group.cpu_samples {
        add_stack(stacks, name, stack.as_deref(), "[no stack]", amount)?;
    }
    if time == Time::OnCpu {
        return Ok(());
    }
    for part in &group.parts {
        let stack = match part.account.reason {
            PartReason::Running | PartReason::Stolen if !group.cpu_samples.is_empty() => continue,
            PartReason::Running | PartReason::Cpu | PartReason::Quota => None,
            _ => part.account.stack.as_deref(),
        };
        let placeholder = format!("[{}]", words::reason_name(part.account.reason));
        add_stack(stacks, name, stack, &placeholder, &part.amount)?;
    }
    Ok(())
}

/// The functions that account for a change in a group's time on the CPU.
pub fn function_changes(on_cpu: &Pair, group: &Matched, bar: Bar) -> Vec<Change> {
    let root = on_cpu.functions.find(&group_label(group.name()));
    let stacks: Vec<&PairedStack> =
        on_cpu.stacks.iter().filter(|stack| Some(stack.root()) == root).collect();
    let blamed = blame(on_cpu, stacks, &group.raise(bar));
    let mut changes: Vec<Change> =
        blamed.iter().map(|blamed| blamed.change(on_cpu, Unit::Nanoseconds)).collect();
    for change in &mut changes {
        change.key += &format!(":{}", group.stem);
        change.summary = format!("{} running {}", group.name(), change.summary);
    }
    changes
}
