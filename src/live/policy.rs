//! The scheduling policies of peeka's own threads.

use nix::errno::Errno;

use crate::model::Tid;

/// Above most programs' threads, and below the kernel's interrupt threads.
const REAL_TIME_PRIORITY: libc::c_int = 49;

#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub enum Policy {
    RealTime = libc::SCHED_FIFO,
    /// What the thread starts is scheduled as usual.
    RealTimeAlone = libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK,
}

impl Policy {
    /// The thread keeps its nice value.
    pub fn set(self, thread: Tid) -> nix::Result<()> {
        let parameters = libc::sched_param { sched_priority: REAL_TIME_PRIORITY };
        // SAFETY: the parameters are valid for the call.
        Errno::result(unsafe { libc::sched_setscheduler(thread.0, self as i32, &parameters) })
            .map(drop)
    }
}
