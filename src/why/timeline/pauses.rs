//! The times at which a language runtime stopped a process's threads, to collect garbage.

use super::thread::ThreadKey;
use crate::model::{Nanos, Pid, Timestamp, Window};
use crate::why::stats::History;

#[derive(Clone, Debug)]
pub struct Pause {
    pub pid: Pid,
    /// The thread that collects.
    pub thread: ThreadKey,
    /// While the pause is under way, this ends at [`Timestamp::MAX`].
    pub window: Window,
    /// The oldest generation that is collected, if the runtime tells.
    pub generation: Option<u8>,
}

/// The pauses of one process.
#[derive(Debug, Default)]
pub struct PauseHistory {
    past: History<()>,
    pub under_way: Option<Pause>,
}

impl PauseHistory {
    /// Ends the pause that this thread began, and returns it.
    pub fn end(&mut self, thread: &ThreadKey, now: Timestamp) -> Option<Pause> {
        let mut pause = self.under_way.take_if(|pause| pause.thread == *thread)?;
        pause.window.end = now;
        self.past.push(pause.window, ());
        Some(pause)
    }

    /// How much of a window was paused.
    pub fn time_in(&self, window: Window) -> Nanos {
        let open = self.under_way.iter().map(|pause| pause.window.clip(window));
        let past = self.past.during(window).map(|(span, ())| span);
        open.chain(past).map(Window::length).sum()
    }
}
