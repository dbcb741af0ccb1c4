//! Where a task is, and what it does there.

use std::sync::Arc;

use crate::known_frames::{is_assisting_collector, is_serving_request, own_function};
use crate::model::{Stack, TaskState};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// The function that its tasks were started with.
    pub entry: Arc<str>,
    pub state: TaskState,
    pub stack: Option<Arc<Stack>>,
}

impl Site {
    pub fn is_in_request(&self) -> bool {
        self.stack.as_deref().is_some_and(is_serving_request)
    }

    /// A task that assists the collector may be preempted meanwhile.
    pub fn is_held_up_by_collector(&self) -> bool {
        self.state == TaskState::Collector
            || self.stack.as_deref().is_some_and(is_assisting_collector)
    }

    pub fn own_function(&self) -> Option<&str> {
        own_function(self.stack.as_deref()?)
    }

    /// An order that is the same in every run.
    pub fn order(&self) -> impl Ord + use<> {
        (Arc::clone(&self.entry), self.state, self.stack.as_ref().map(|stack| stack.id))
    }
}
