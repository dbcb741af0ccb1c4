//! Runs threads in the CPUs' spare time, for as long as that is enough.
//!
//! Under SCHED_IDLE a thread's CPU still counts as free for any other that wakes. But a busy machine
//! starves it, and then it cannot raise itself. So a guard at the usual priority waits for a timer,
//! which the feed keeps putting off.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::host::{now, own_tid};
use super::kernel::Kernel;
use super::policy::Policy;
use super::privilege::Capability;
use crate::model::{Nanos, Tid, Timestamp};

/// How late a poll may be.
const SLACK: Nanos = Nanos::millis(15);
/// How long the threads keep their usual priority once spare time was not enough.
const RESPITE: Nanos = Nanos::millis(1000);

/// The threads must outlive it.
pub struct SpareTime {
    shared: Arc<Shared>,
    guard: Option<JoinHandle<()>>,
    is_lowered: bool,
    respite_until: Timestamp,
}

struct Shared {
    threads: Vec<Tid>,
    timer: TimerFd,
    was_late: AtomicBool,
    is_over: AtomicBool,
}

impl SpareTime {
    /// Whether a lowered thread could be raised again, and the user has chosen no other policy.
    pub fn is_possible(kernel: &Kernel) -> bool {
        kernel.rescales_lag() && Policy::Usual.is_ours() && may_raise()
    }

    /// The thread that will call it comes last: once lowered, it may get no further.
    pub fn new(threads: Vec<Tid>) -> Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let shared =
            Arc::new(Shared { threads, timer, was_late: false.into(), is_over: false.into() });
        let guarded = Arc::clone(&shared);
        let guard =
            thread::Builder::new().name("peeka-guard".into()).spawn(move || guarded.guard())?;
        Ok(Self { shared, guard: Some(guard), is_lowered: false, respite_until: Timestamp(0) })
    }

    /// The next call is due after `pause`.
    pub fn renew(&mut self, pause: Nanos) {
        if self.shared.was_late.swap(false, Ordering::Relaxed) {
            self.suspend();
        } else if now() >= self.respite_until
            && self.shared.ring_after(pause + SLACK).is_ok()
            && !std::mem::replace(&mut self.is_lowered, true)
        {
            self.shared.set(Policy::Idle);
        }
    }

    pub fn suspend(&mut self) {
        self.respite_until = now() + RESPITE;
        if std::mem::take(&mut self.is_lowered) {
            self.shared.set(Policy::Usual);
            _ = self.shared.timer.unset();
        }
    }
}

impl Drop for SpareTime {
    fn drop(&mut self) {
        self.shared.set(Policy::Usual);
        self.shared.is_over.store(true, Ordering::Release);
        if let (Ok(()), Some(guard)) = (self.shared.ring_after(Nanos(1)), self.guard.take()) {
            _ = guard.join();
        }
    }
}

impl Shared {
    /// It takes no lock, as a starved thread may hold any.
    fn guard(&self) {
        while self.timer.wait().is_ok() && !self.is_over.load(Ordering::Acquire) {
            self.was_late.store(true, Ordering::Relaxed);
            self.set(Policy::Usual);
        }
    }

    /// It rings on, since the first ring may come before the threads are lowered.
    fn ring_after(&self, time: Nanos) -> nix::Result<()> {
        let [first, again] = [time, SLACK].map(|time| Duration::from(time).into());
        self.timer.set(Expiration::IntervalDelayed(first, again), TimerSetTimeFlags::empty())
    }

    fn set(&self, policy: Policy) {
        // `may_raise` has tried both changes.
        self.threads.iter().for_each(|&thread| _ = policy.set(thread));
    }
}

/// A security module may refuse it despite the capability, so it is tried on a spare thread.
fn may_raise() -> bool {
    let try_it = || {
        let ((introduce, tid), (_running, stop)) = (mpsc::channel(), mpsc::channel::<()>());
        let wait = move || introduce.send(own_tid()).map(|()| stop.recv());
        thread::Builder::new().spawn(wait).ok()?;
        let tid = tid.recv().ok()?;
        Policy::Idle.set(tid).and_then(|()| Policy::Usual.set(tid)).ok()
    };
    Capability::SysNice.is_held() && try_it().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_raises_a_thread_that_is_late_and_it_has_a_respite() {
        if !(Policy::Usual.is_ours() && may_raise()) {
            return eprintln!("skipped: it needs CAP_SYS_NICE");
        }
        let mut spare_time = SpareTime::new(vec![own_tid()]).unwrap();
        spare_time.renew(Nanos::millis(600_000));
        assert!(Policy::Idle.is_ours());

        spare_time.renew(Nanos::ZERO);
        let is_raised = (0..3000).any(|_| {
            thread::sleep(Duration::from_millis(10));
            Policy::Usual.is_ours()
        });
        assert!(is_raised);
        let noticed = now();
        (0..2).for_each(|_| spare_time.renew(Nanos::millis(600_000)));
        assert!(Policy::Usual.is_ours() || now() - noticed >= RESPITE);

        thread::sleep(RESPITE.into());
        spare_time.renew(Nanos::millis(600_000));
        assert!(Policy::Idle.is_ours());
    }
}
