//! One line on a terminal that says that a capture is under way.

use std::io::{IsTerminal, Write, stderr};

use crate::model::Nanos;

pub struct Progress {
    enabled: bool,
    /// The whole seconds on the line, if one is shown.
    shown: Option<u64>,
}

impl Progress {
    pub fn new(wanted: bool) -> Self {
        Self { enabled: wanted && stderr().is_terminal(), shown: None }
    }

    pub fn show(&mut self, elapsed: Nanos, duration: Option<Nanos>) {
        let seconds = elapsed.as_secs_f64() as u64;
        if self.enabled && self.shown.replace(seconds) != Some(seconds) {
            let of = duration.map_or_else(String::new, |duration| format!(" of {duration}"));
            let _ = write!(stderr(), "\rTracing: {seconds} s{of}. Ctrl-C ends it early.\x1b[K");
        }
    }

    pub fn clear(&mut self) {
        if self.shown.take().is_some() {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
