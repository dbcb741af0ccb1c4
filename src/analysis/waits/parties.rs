//! Sums up deeds as the threads and stacks that a report shows.

use std::sync::Arc;

use super::actor::{Via, Who};
use super::causes::Deed;
use super::heaviest::grouped;
use super::primitives::Primitive;
use super::world::World;
use crate::analysis::profile::Brief;
use crate::model::{Activity, Call, Nanos, Priority, Stack, Thread};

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
    /// The one with the most time.
    pub stack: Option<Arc<Stack>>,
    pub time: Nanos,
}

/// A thread's part in a cost.
#[derive(Clone, Debug)]
pub struct Party {
    pub thread: Arc<Thread>,
    pub priority: Option<Priority>,
    pub time: Nanos,
    /// Of the cost.
    pub share: f64,
    /// What it did for most of `time`.
    pub conduct: Conduct,
}

/// The stack with the most time, counting as one those that read the same in brief.
pub fn usual_stack<'a>(
    stacks: impl IntoIterator<Item = (&'a Option<Arc<Stack>>, Nanos)>,
) -> Option<Arc<Stack>> {
    let known = stacks.into_iter().filter_map(|(stack, time)| Some((stack.as_ref()?, time)));
    let groups = grouped(known, |stack: &&'a Arc<Stack>| Brief::of(&stack.frames).calls);
    Some(Arc::clone(groups.first()?.1[0].0))
}

impl World {
    /// The thread under its latest name.
    pub fn latest(&self, who: &Who) -> Arc<Thread> {
        let now = self.who(who.0.tid);
        if now == *who { now.0 } else { Arc::clone(&who.0) }
    }

    pub fn party(&self, who: &Who, time: Nanos, whole: Nanos, conduct: Conduct) -> Party {
        let priority = self.tracked(who.0.tid).and_then(|tracked| tracked.data.priority);
        Party {
            thread: self.latest(who),
            priority,
            time,
            share: time.share_of(whole).min(1.0),
            conduct,
        }
    }

    /// By thread, the heaviest first.
    pub fn parties<'a>(
        &self,
        deeds: impl IntoIterator<Item = (&'a Deed, Nanos)>,
        whole: Nanos,
    ) -> Vec<Party> {
        let party = |(time, own): (Nanos, Vec<(&Deed, Nanos)>)| {
            let conduct = self.conducts(own.iter().copied()).swap_remove(0);
            self.party(&own[0].0.who, time, whole, conduct)
        };
        grouped(deeds, |deed| deed.who.id()).into_iter().map(party).collect()
    }

    /// By kind, whoever did it, the heaviest first.
    pub fn conducts<'a>(&self, deeds: impl IntoIterator<Item = (&'a Deed, Nanos)>) -> Vec<Conduct> {
        let conduct = |(time, like): (Nanos, Vec<(&Deed, Nanos)>)| {
            let stack = usual_stack(like.iter().map(|(deed, time)| (&deed.stack, *time)));
            Conduct {
                activity: like[0].0.activity,
                block: self.block_in(like[0].0.via),
                stack,
                time,
            }
        };
        grouped(deeds, |deed| (deed.activity, deed.via)).into_iter().map(conduct).collect()
    }

    pub fn block_in(&self, via: Via) -> Block {
        let lock = via.lock.and_then(|id| self.locks.get(id));
        Block { call: via.call, on: lock.map(|lock| (lock.primitive(), lock.short_name())) }
    }
}
