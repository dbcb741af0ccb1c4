//! The scheduling policies of peeka's own threads.

use nix::errno::Errno;

use crate::model::Tid;

/// Above most programs' threads, and below the kernel's interrupt threads.
const REAL_TIME_PRIORITY: libc::c_int = 49;

#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub enum Policy {
    Usual = libc::SCHED_OTHER,
    Idle = libc::SCHED_IDLE,
    RealTime = libc::SCHED_FIFO,
    /// What the thread starts is scheduled as usual.
    RealTimeAlone = libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK,
}

impl Policy {
    /// The thread keeps its nice value.
    pub fn set(self, thread: Tid) -> nix::Result<()> {
        let is_real_time = matches!(self, Self::RealTime | Self::RealTimeAlone);
        let sched_priority = if is_real_time { REAL_TIME_PRIORITY } else { 0 };
        let parameters = libc::sched_param { sched_priority };
        // SAFETY: the parameters are valid for the call.
        Errno::result(unsafe { libc::sched_setscheduler(thread.0, self as i32, &parameters) })
            .map(drop)
    }

    /// Whether the calling thread has it.
    pub fn is_ours(self) -> bool {
        // SAFETY: it touches no memory, and 0 is the calling thread.
        unsafe { libc::sched_getscheduler(0) == self as i32 }
    }
}
