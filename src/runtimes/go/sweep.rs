//! Puts readings together as the model's [`TaskSweep`].

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code::{Code, MAX_NAME_BYTES};
use super::reading::Reading;
use super::stack::Frames;
use super::waits::Awaited;
use crate::model::{Resource, TaskHolder, TaskSample, TaskState};

/// Of the goroutines that do the same in one place, this many are told apart.
const MAX_NAMED_ALIKE: usize = 32;

/// The link addresses of a stack's frames.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Calls {
    pub addresses: Vec<u64>,
    pub whole: bool,
}

/// How closely a goroutine is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// The sweep before has read it too.
    Watched,
    NewlyWatched,
    /// It stands for this many.
    OneOf(u32),
}

#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    entry: u64,
    state: TaskState,
    stack: Option<usize>,
    resource: Option<usize>,
}

#[derive(Default)]
struct Alike {
    named: usize,
    /// The index of the sample that stands for the others.
    crowd: Option<usize>,
}

/// A sweep whose stacks have no names yet.
#[derive(Default)]
pub struct Sweep {
    pub stacks: Vec<Calls>,
    pub resources: Vec<Resource>,
    pub samples: Vec<TaskSample>,
    stack_indexes: FxHashMap<Calls, usize>,
    resource_indexes: FxHashMap<Awaited, usize>,
    alike: FxHashMap<Likeness, Alike>,
}

impl Sweep {
    pub fn add(&mut self, code: &Code, reading: &Reading, coverage: Coverage) {
        let stands_for = match coverage {
            Coverage::Watched | Coverage::NewlyWatched => None,
            Coverage::OneOf(count) => Some(count),
        };
        let sample = TaskSample {
            id: Some(reading.goroutine.id),
            count: stands_for.unwrap_or(1),
            entry: Arc::clone(&reading.entry),
            state: reading.wait.state,
            stack: self.stack_index(&reading.frames),
            resource: reading.wait.awaited.as_ref().map(|each| self.resource_index(code, each)),
            since: (coverage == Coverage::Watched).then_some(reading.time),
        };
        let TaskSample { state, stack, resource, .. } = sample;
        let likeness = Likeness { entry: reading.goroutine.entry, state, stack, resource };
        let alike = self.alike.entry(likeness).or_default();
        if stands_for.is_none() && alike.named < MAX_NAMED_ALIKE {
            alike.named += 1;
            self.samples.push(sample);
        } else if let Some(index) = alike.crowd {
            let crowd = &mut self.samples[index];
            crowd.count += sample.count;
            crowd.since = crowd.since.max(sample.since);
        } else {
            alike.crowd = Some(self.samples.len());
            self.samples.push(TaskSample { id: None, ..sample });
        }
    }

    /// `is_identified` says that the holder is this very goroutine, and not just one like it.
    pub fn add_holder(
        &mut self,
        code: &Code,
        of: &Awaited,
        reading: &Reading,
        is_identified: bool,
    ) {
        let holder = TaskHolder {
            id: is_identified.then_some(reading.goroutine.id),
            entry: Arc::clone(&reading.entry),
            state: reading.wait.state,
            stack: self.stack_index(&reading.frames),
            resource: reading.wait.awaited.as_ref().map(|each| self.resource_index(code, each)),
        };
        let held = self.resource_index(code, of);
        self.resources[held].holders.push(holder);
    }

    /// `at` are the frames of an on-CPU sample, which is of this very goroutine if `is_identified`.
    pub fn add_running_holder(
        &mut self,
        code: &Code,
        of: &Awaited,
        running: &Reading,
        at: &Frames,
        is_identified: bool,
    ) {
        let holder = TaskHolder {
            id: is_identified.then_some(running.goroutine.id),
            entry: Arc::clone(&running.entry),
            state: TaskState::Running,
            stack: self.stack_index(at),
            resource: None,
        };
        let held = self.resource_index(code, of);
        self.resources[held].holders.push(holder);
    }

    fn stack_index(&mut self, frames: &Frames) -> Option<usize> {
        if frames.list.is_empty() {
            return None;
        }
        let addresses = frames.list.iter().map(|frame| frame.address).collect();
        let known = self.stack_indexes.entry(Calls { addresses, whole: frames.whole });
        Some(*known.or_insert_with_key(|calls| {
            self.stacks.push(calls.clone());
            self.stacks.len() - 1
        }))
    }

    fn resource_index(&mut self, code: &Code, awaited: &Awaited) -> usize {
        if let Some(&known) = self.resource_indexes.get(awaited) {
            return known;
        }
        let mut resource = Resource::default();
        match *awaited {
            Awaited::Lock { address } => {
                resource.address = address;
                let variable = code.program.variable_at(code.link_address(address));
                resource.name = variable.filter(|name| name.len() <= MAX_NAME_BYTES);
            }
            Awaited::Channel { address, capacity } => {
                resource.address = address;
                resource.capacity = Some(capacity);
            }
            Awaited::Pool { address } => resource.address = address,
            Awaited::Peer { ref name } => resource.name = Some(name.clone()),
        }
        self.resource_indexes.insert(awaited.clone(), self.resources.len());
        self.resources.push(resource);
        self.resources.len() - 1
    }
}
