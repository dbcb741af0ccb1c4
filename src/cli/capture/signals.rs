//! The signals that peeka answers, and sleeps that they cut short.

use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};

use crate::model::Nanos;

pub struct Signals {
    stop: Arc<AtomicBool>,
    alarm: UnixStream,
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (alarm, bell) = UnixStream::pair()?;
        let mut stopping = vec![SIGINT, SIGTERM];
        // Under nohup, peeka and its command are meant to outlive the terminal.
        if !is_ignored(SIGHUP)? {
            stopping.push(SIGHUP);
        }
        for &signal in &stopping {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        // SIGUSR1 asks a flight recorder to save, and SIGUSR2 asks that of perf. Neither must
        // kill a capture.
        for signal in stopping.into_iter().chain([SIGCHLD, SIGUSR1, SIGUSR2]) {
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        Ok(Self { stop, alarm })
    }

    /// Whether SIGINT, SIGTERM or SIGHUP has come.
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

/// SIGUSR1, which asks the flight recorder for a file.
pub struct SaveRequest {
    is_pending: Arc<AtomicBool>,
}

impl SaveRequest {
    pub fn install() -> io::Result<Self> {
        let is_pending = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGUSR1, Arc::clone(&is_pending))?;
        Ok(Self { is_pending })
    }

    /// Whether it has come since the last call.
    pub fn take(&self) -> bool {
        self.is_pending.swap(false, Ordering::Relaxed)
    }
}

fn is_ignored(signal: libc::c_int) -> io::Result<bool> {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: Without a new action the call changes nothing, and only fills in `action`.
    Errno::result(unsafe { libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) })?;
    // SAFETY: All zeros is a valid sigaction, and so is what the call wrote.
    let action = unsafe { action.assume_init() };
    Ok(action.sa_sigaction == libc::SIG_IGN)
}
