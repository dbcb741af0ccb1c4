//! Sums up deeds as the threads and stacks that a report shows.

use std::sync::Arc;

use super::actor::{Via, Who};
use super::causes::Deed;
use super::heaviest::{Backed, grouped};
use super::primitives::Primitive;
use super::samples::{Sampled, Samples};
use super::world::World;
use crate::analysis::profile::{Brief, is_runtime};
use crate::model::{Activity, Call, Nanos, Priority, Serial, Stack, Thread};

/// What a thread is blocked in.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub call: Option<Call>,
    /// A lock or signal, by name.
    pub on: Option<(Primitive, String)>,
}

/// One kind of thing that threads did.
#[derive(Clone, Debug, Default)]
pub struct Conduct {
    pub activity: Activity,
    pub block: Block,
    /// The usual one.
    pub stack: Option<Arc<Stack>>,
    pub time: Nanos,
}

/// A thread's part in a cost.
#[derive(Clone, Debug)]
pub struct Party {
    pub thread: Arc<Thread>,
    pub serial: Serial,
    pub priority: Option<Priority>,
    pub time: Nanos,
    /// Of the cost.
    pub share: f64,
    /// What it did for most of `time`.
    pub conduct: Conduct,
}

impl Party {
    pub(super) fn who(&self) -> Who {
        Who(Arc::clone(&self.thread), self.serial)
    }
}

/// One stack stands for the others from this share of their time.
const USUAL: f64 = 1.0 / 3.0;

/// A deed, with its samples and its time.
pub type Tally<'a> = (Backed<'a, Deed>, Nanos);

/// A stack with what backs it, and its weight.
type Candidate<'a, B> = ((&'a Arc<Stack>, B), Nanos);

/// The stack with the most time, counting as one those that read the same in brief. If none
/// stands out, the callers that most of the time has in common.
pub fn usual_stack<'a>(
    stacks: impl IntoIterator<Item = (&'a Option<Arc<Stack>>, Nanos)>,
) -> Option<Arc<Stack>> {
    let known = stacks.into_iter().filter_map(|(stack, time)| Some(((stack.as_ref()?, ()), time)));
    usual_among(known, |_| true)
}

/// The same for `time` on the CPU. A sample's weight does not depend on the length of its run, and
/// a stray one names nothing.
fn usual_running_stack(runs: &[Tally<'_>], time: Nanos) -> Option<Arc<Stack>> {
    let all: Samples = runs.iter().map(|(deed, _)| deed.samples).sum();
    let known = runs.iter().filter_map(|&(Backed { key, samples }, runs)| {
        let backing = Sampled { time: runs, samples };
        Some(((key.stack.as_ref()?, backing), time.scaled(samples.share_of(all))))
    });
    usual_among(known, |like| {
        let backings = like.iter().map(|((_, backing), _)| backing);
        backings.clone().map(|backing| backing.samples).sum::<Samples>().are_enough()
            || backings.map(|backing| backing.time).sum::<Nanos>().share_of(time) >= USUAL
    })
}

fn usual_among<'a, B: Copy>(
    stacks: impl Iterator<Item = Candidate<'a, B>>,
    is_backed: impl Fn(&[Candidate<'a, B>]) -> bool,
) -> Option<Arc<Stack>> {
    let groups =
        grouped(stacks, |&(stack, _): &(&'a Arc<Stack>, B)| Brief::of(&stack.frames).calls);
    let (whole, (time, heaviest)) = (groups.iter().map(|group| group.0).sum(), groups.first()?);
    if time.share_of(whole) >= USUAL && is_backed(heaviest) {
        return Some(Arc::clone(heaviest[0].0.0));
    }
    common_callers(groups.into_iter().flat_map(|group| group.1).collect(), whole, is_backed)
}

fn common_callers<'a, B: Copy>(
    mut stacks: Vec<Candidate<'a, B>>,
    whole: Nanos,
    is_backed: impl Fn(&[Candidate<'a, B>]) -> bool,
) -> Option<Arc<Stack>> {
    let mut depth = 0;
    loop {
        let callee = |&(stack, _): &(&'a Arc<Stack>, B)| {
            stack.frames.iter().rev().nth(depth).map(|frame| &*frame.name)
        };
        let (time, most) = grouped(stacks.iter().copied(), callee).swap_remove(0);
        if time.share_of(whole) <= 0.5 || callee(&most[0].0).is_none() || !is_backed(&most) {
            break;
        }
        (stacks, depth) = (most, depth + 1);
    }
    let (stack, _) = stacks[0].0;
    let frames = stack.frames[stack.frames.len() - depth..].to_vec();
    frames.iter().any(|frame| !is_runtime(frame)).then(|| Arc::new(Stack { frames, ..**stack }))
}

impl World {
    /// The thread under its latest name.
    pub fn latest(&self, who: &Who) -> Arc<Thread> {
        let now = self.who(who.0.tid);
        if now == *who { now.0 } else { Arc::clone(&who.0) }
    }

    pub fn party(&self, who: &Who, time: Nanos, whole: Nanos, conduct: Conduct) -> Party {
        let tracked = self.tracked(who.0.tid).filter(|tracked| tracked.serial == who.1);
        let priority = tracked.and_then(|tracked| tracked.data.priority);
        Party {
            thread: self.latest(who),
            serial: who.1,
            priority,
            time,
            share: time.share_of(whole).min(1.0),
            conduct,
        }
    }

    /// By thread, the heaviest first.
    pub fn parties<'a>(
        &self,
        deeds: impl IntoIterator<Item = Tally<'a>>,
        whole: Nanos,
    ) -> Vec<Party> {
        let party = |(time, own): (Nanos, Vec<Tally>)| {
            let conduct = self.conducts(own.iter().copied()).swap_remove(0);
            self.party(&own[0].0.key.who, time, whole, conduct)
        };
        grouped(deeds, |deed| deed.key.who.id()).into_iter().map(party).collect()
    }

    /// By kind, whoever did it, the heaviest first.
    pub fn conducts<'a>(&self, deeds: impl IntoIterator<Item = Tally<'a>>) -> Vec<Conduct> {
        let conduct = |(time, like): (Nanos, Vec<Tally>)| {
            let Deed { activity, via, .. } = *like[0].0.key;
            let stack = match activity {
                Activity::Running => usual_running_stack(&like, time),
                _ => usual_stack(like.iter().map(|(deed, time)| (&deed.key.stack, *time))),
            };
            Conduct { activity, block: self.block_in(via), stack, time }
        };
        grouped(deeds, |deed| (deed.key.activity, deed.key.via)).into_iter().map(conduct).collect()
    }

    pub fn block_in(&self, via: Via) -> Block {
        let lock = via.lock.and_then(|id| self.locks.get(id));
        Block { call: via.call, on: lock.map(|lock| (lock.primitive(), lock.short_name())) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::profile::fixtures::Script;

    fn usual(stacks: &[(&str, u64)]) -> String {
        let mut script = Script::default();
        let stacks: Vec<_> =
            stacks.iter().map(|&(text, time)| (Some(script.stack(text)), Nanos(time))).collect();
        let usual = usual_stack(stacks.iter().map(|(stack, time)| (stack, *time))).unwrap();
        Brief::of(&usual.frames).calls.join(" < ")
    }

    #[test]
    fn a_stack_with_little_of_the_time_does_not_stand_for_the_rest() {
        let mut stacks = [
            ("log < main", 3),
            ("a < query < main", 2),
            ("b < query < main", 2),
            ("c < query < main", 2),
            ("d < query < main", 2),
        ];
        assert_eq!(usual(&stacks), "query < main");
        stacks[0].1 = 4;
        assert_eq!(usual(&stacks), "log < main");
    }
}
