//! The times at which a language runtime stopped a process's threads, mostly to collect garbage.

use std::sync::Arc;

use super::thread::ThreadKey;
use crate::model::{self, Nanos, Pid, Timestamp, Window};
use crate::why::stats::History;

#[derive(Clone, Debug)]
pub struct Pause {
    pub pid: Pid,
    /// The thread that collects, or that was slow to stop. A runtime's own threads are not named.
    pub thread: Option<ThreadKey>,
    /// While the pause is under way, this ends at [`Timestamp::MAX`].
    pub window: Window,
    /// The oldest generation that is collected, if the runtime tells.
    pub generation: Option<u8>,
    /// What the runtime has told of it afterwards, if that is how it is known.
    pub told: Option<Arc<model::Pause>>,
}

/// The pauses of one process.
#[derive(Debug, Default)]
pub struct PauseHistory {
    past: History<()>,
    last_end: Timestamp,
    pub under_way: Option<Pause>,
}

impl PauseHistory {
    /// Ends the pause that this thread began, and returns it.
    pub fn end(&mut self, thread: &ThreadKey, now: Timestamp) -> Option<Pause> {
        let mut pause = self.under_way.take_if(|pause| pause.thread.as_ref() == Some(thread))?;
        pause.window.end = now;
        self.add(pause.window);
        Some(pause)
    }

    /// The time of a pause that is told afterwards is not exact, so it may overlap the last.
    pub fn add(&mut self, window: Window) {
        let start = window.start.max(self.last_end);
        self.last_end = window.end.max(start);
        self.past.push(Window::new(start, self.last_end), ());
    }

    /// How much of a window was paused.
    pub fn time_in(&self, window: Window) -> Nanos {
        let open = self.under_way.iter().map(|pause| pause.window.clip(window));
        let past = self.past.during(window).map(|(span, ())| span);
        open.chain(past).map(Window::length).sum()
    }
}
