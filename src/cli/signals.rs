//! Sleeps that a signal cuts short.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::poll::{PollFd, PollFlags, ppoll};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

use crate::model::Nanos;

pub struct Signals {
    stop: Arc<AtomicBool>,
    alarm: UnixStream,
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (alarm, bell) = UnixStream::pair()?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        for signal in [SIGINT, SIGTERM, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        Ok(Self { stop, alarm })
    }

    /// Whether SIGINT or SIGTERM has come.
    pub fn asked_to_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Returns early at those, and when a child ends.
    pub fn sleep(&mut self, time: Nanos) {
        let timeout = std::time::Duration::from(time).into();
        if ppoll(&mut [PollFd::new(self.alarm.as_fd(), PollFlags::POLLIN)], Some(timeout), None)
            == Ok(1)
        {
            // A byte that is left only cuts the next sleep short.
            let _ = self.alarm.read(&mut [0; 64]);
        }
    }
}
